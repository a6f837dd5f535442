package pvesim

import (
	"fmt"
	"sync"
)

// HoldLock takes a storage's lock, as a tool outside the API would, and keeps it
// until release. It waits for the present holder. Any node will do for shared storage.
func (s *Sim) HoldLock(node, storage string) (release func()) {
	s.mu.Lock()
	defer s.unlock()
	return s.hold(&s.mustStore(node, storage).lock)
}

// HoldGuestLock takes a guest's lock file without a task, as a command at the
// node's shell would, and keeps it until release. It waits for the present holder.
func (s *Sim) HoldGuestLock(vmid int) (release func()) {
	s.mu.Lock()
	defer s.unlock()
	g := s.mustGuest(vmid)
	return s.hold(s.Node(g.node).lockFile(fmt.Sprintf(g.lockFile, vmid)))
}

// HoldMigrationLock takes a guest's migration lock until release, as a run of replication does.
// Migrations, rollbacks and deletions of snapshots wait for it. No task or config shows it.
func (s *Sim) HoldMigrationLock(vmid int) (release func()) {
	s.mu.Lock()
	defer s.unlock()
	return s.hold(s.Node(s.mustGuest(vmid).node).lockFile(migrationLock(vmid)))
}

// HoldUserConfigLock takes the cluster lock file-user_cfg until release. Writes to pools and
// ACLs wait for it, as do the end of every destroy and the end of a clone into a pool.
func (s *Sim) HoldUserConfigLock() (release func()) {
	s.mu.Lock()
	defer s.unlock()
	return s.hold(s.clusterLock(userConfigLock))
}

func (s *Sim) hold(l *flock) (release func()) {
	if ok, _ := (&proc{Sim: s}).acquire(l, false, forever); !ok {
		return func() {} // closed meanwhile
	}
	return s.once(l.release)
}

// gate is a step at which processes can be held. An empty subject holds them all.
type gate struct{ step, subject string }

// HoldAllocations stops each allocation on a storage, with the lock held, until
// release. An empty storage means all.
func (s *Sim) HoldAllocations(storage string) (release func()) {
	return s.closeGate(gate{"allocate", storage})
}

// HoldCopies stops each copy to a storage, after its first progress line, until
// release. An empty storage means all.
func (s *Sim) HoldCopies(storage string) (release func()) { return s.closeGate(gate{"copy", storage}) }

// HoldTasks stops each new task of a type before its first step, until release.
// A clone held there has been answered, but has not taken its ID. An empty type means all.
func (s *Sim) HoldTasks(taskType string) (release func()) { return s.closeGate(gate{"task", taskType}) }

// HoldWork stops each task of a type in its main step, with its locks held, until release.
// It applies to power, resize, config, destroy, snapshot, backup, network and HA tasks, and to imgcopy and download,
// which have then not yet put their file in place. A migration stops when its offline copies are done
// and its config is still on the source. An empty type means all.
func (s *Sim) HoldWork(taskType string) (release func()) { return s.closeGate(gate{"work", taskType}) }

// HoldHandovers stops each migration when its config has reached the target, until release.
// The config is still locked then, and the old disks are still on the source.
func (s *Sim) HoldHandovers() (release func()) { return s.closeGate(gate{step: "handover"}) }

func (s *Sim) closeGate(g gate) func() {
	s.mu.Lock()
	defer s.unlock()
	if s.faults.gates == nil {
		s.faults.gates = map[gate]int{}
	}
	s.faults.gates[g]++
	return s.once(func() {
		s.faults.gates[g]--
		s.faults.opened.fire()
	})
}

func (s *Sim) once(change func()) func() {
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.unlock()
		change()
	})
}

func (p *proc) passGate(g gate) error {
	_, err := p.await(&p.faults.opened, forever, func() bool {
		return p.faults.gates[g] == 0 && p.faults.gates[gate{step: g.step}] == 0
	})
	return err
}
