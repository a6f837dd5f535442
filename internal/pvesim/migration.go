package pvesim

import (
	"errors"
	"time"
)

// migration is the task that moves a guest to another node. It follows AbstractMigrate.pm,
// QemuMigrate.pm and LXC/Migrate.pm in Proxmox.
type migration struct {
	*proc
	kind     *kind
	vmid     int
	target   *Node
	storages storageMap

	online, restart, withLocalDisks, force bool

	guest    *guest
	stopped  bool              // a container was shut down for this, and is to be started again
	begun    []string          // the source volumes whose copy has begun
	arrived  map[string]string // the finished copies' volume IDs, by those of their sources
	problems bool
}

// run holds the lock file throughout. The exit status never names a failure's cause: only the log does.
func (m *migration) run(move func() error) error {
	began := time.Now()
	m.arrived = map[string]string{}
	err := m.editGuest(m.kind, m.vmid, func(g *guest) error {
		m.guest = g
		return move()
	})
	duration := time.Time{}.Add(time.Since(began)).Format(time.TimeOnly)
	switch {
	case err != nil:
		m.note("ERROR: migration aborted (duration %s): %v", duration, err)
		return die("migration aborted")
	case m.problems:
		m.note("ERROR: migration finished with problems (duration %s)", duration)
		return die("migration problems")
	}
	m.note("migration finished successfully (duration %s)", duration)
	return nil
}

// asSignal words a stop as the tasks that catch signals themselves do.
func asSignal(err error) error {
	if errors.Is(err, errInterrupted) {
		return die("interrupted by signal")
	}
	return err
}

// problem logs an error that the migration goes on after.
func (m *migration) problem(format string, args ...any) {
	m.note("ERROR: "+format, args...)
	m.problems = true
}

// onTarget is a command that the migration runs on the target through ssh.
func (m *migration) onTarget() *proc {
	return &proc{Sim: m.Sim, host: m.target, user: rootUser, task: m.task, stamped: true}
}

func (m *migration) live() bool { return m.kind == qemu && m.guest.running() }

func (m *migration) move() error {
	if err := m.prepare(); err != nil {
		return asSignal(err)
	}
	g := m.guest
	m.note("starting migration of %s %d to node '%s' (%s)", g.noun, g.id, m.target.name, m.target.ip())
	disks, err := m.copyOffline()
	if err != nil {
		err = asSignal(err)
		m.note("ERROR: %v", err)
		m.note("aborting phase 1 - cleanup resources")
		m.undo()
		return err
	}
	if m.live() {
		if err := m.copyLive(disks); err != nil {
			m.problem("online migrate failure - %v", asSignal(err))
			m.note("aborting phase 2 - cleanup resources")
			m.undo()
			return nil
		}
	}
	m.handOver()
	return nil
}

// copyOffline locks the config and sends the volumes that no running VM is writing to. It returns the others.
func (m *migration) copyOffline() (live []localVolume, err error) {
	if err := m.save(m.guest, "lock", "migrate"); err != nil {
		return nil, err
	}
	volumes, err := m.scan()
	if err != nil {
		return nil, err
	}
	for _, v := range volumes {
		if m.live() && v.use.attached && !v.generated() {
			live = append(live, v)
			continue
		}
		if m.kind == qemu && len(m.begun) == 0 {
			m.note("copying local disk images")
		}
		m.begun = append(m.begun, v.ID)
		volid, err := m.send(v)
		if err != nil {
			return nil, die("storage migration for '%s' to storage '%s' failed - %v", v.ID, v.to.ID, err)
		}
		m.arrived[v.ID] = volid
		m.note("volume '%s' is '%s' on the target", v.ID, volid)
	}
	return live, m.mainStep(0)
}

// copyLive mirrors a running VM's disks. The target allocates each under its storage's lock, and may change its format.
func (m *migration) copyLive(disks []localVolume) error {
	m.note("starting VM %d on remote node '%s'", m.vmid, m.target.name)
	remote := m.onTarget()
	for _, v := range disks {
		made, err := remote.allocate(v.to, disk{owner: m.vmid, content: v.Content, size: v.Size, format: v.Format})
		if err != nil {
			m.note("[%s] %v", m.target.name, err)
			return die("remote command failed with exit code 255")
		}
		m.begun, m.arrived[v.ID] = append(m.begun, v.ID), made.ID
		m.note("volume '%s' is '%s' on the target", v.ID, made.ID)
	}
	if len(disks) > 0 {
		m.note("starting storage migration")
	}
	for _, v := range disks {
		if err := m.convert(v.to, v.Size, v.use.drive); err != nil {
			return err
		}
	}
	m.note("starting online/live migration on unix:/run/qemu-server/%d.migrate", m.vmid)
	m.note("migration status: completed")
	return nil
}

// undo frees a VM's finished copies on the target. A container's stay there.
func (m *migration) undo() {
	if m.kind == qemu {
		m.unlockConfig(m.guest)
		remote := m.onTarget()
		remote.silent = true
		for _, source := range m.begun {
			if volid := m.arrived[source]; volid != "" && remote.free(volid) != nil {
				m.problem("command '%s pvesm free %s' failed: exit code 255", m.ssh(), volid)
			}
		}
		return
	}
	for _, volid := range m.begun {
		if copied := m.arrived[volid]; copied != "" {
			volid = copied
		}
		m.note("ERROR: found stale volume copy '%s' on node '%s'", volid, m.target.name)
	}
	m.note("start final cleanup")
	m.unlockConfig(m.guest)
	if m.stopped {
		m.note("start container on source node")
		if err := m.startGuest(m.guest, true); err != nil {
			m.note("ERROR: %v", err)
		}
	}
}

// handOver moves the config while it is still locked, frees the old volumes, and only then unlocks it.
func (m *migration) handOver() {
	g := m.guest
	if m.kind == lxc && len(m.begun) > 0 {
		m.note(`# %s pvesr set-state %d \''{}'\'`, m.ssh(), g.id)
	}
	if err := m.write(g, g.conf.renamed(m.arrived)); err != nil {
		m.problem("%v", err)
		return
	}
	for name, snap := range g.snapshots {
		g.snapshots[name] = snap.renamed(m.arrived)
	}
	g.node = m.target.name
	if m.passGate(gate{step: "handover"}) != nil || m.sleep(m.timings.Load().Handover) != nil {
		m.note("ERROR: received interrupt - delayed") // it is too late to stop
	}
	for _, volid := range m.begun {
		if err := m.free(volid); err != nil {
			m.problem("removing local copy of '%s' failed - %v", volid, asSignal(err))
		}
	}
	if m.kind == lxc {
		m.note("start final cleanup")
	}
	remote := m.onTarget()
	if err := remote.editGuest(m.kind, m.vmid, func(g *guest) error { return remote.save(g, "lock", "") }); err != nil {
		m.note("%v", err)
		m.problem("failed to clear migrate lock: exit code 255")
	}
	if m.stopped {
		m.note("start container on target node")
		if err := remote.runTask(func() (string, error) { return remote.forkStart(g) }); err != nil {
			m.problem("command '%s pct start %d' failed: exit code 255", m.ssh(), m.vmid)
		}
	}
}
