package pvesim

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
)

// Stats counts what the cluster has done since it started.
type Stats struct {
	// Requests counts authenticated API requests by route, such as RouteClone. A call
	// that one node relays to another counts once, and an unknown path as "METHOD ?".
	Requests map[string]int
	Rejected int // requests refused for their credential
	Pages    int // requests for the web UI

	Connections, OpenConnections int
	Handshakes, Resumed          int // completed TLS handshakes, and those that resumed a session

	Tasks, RunningTasks, FailedTasks        int
	AtWork                                  int // tasks in their main step, where HoldWork stops them
	LockTimeouts                            int // on storage locks
	ConfigLockTimeouts                      int // on guests' lock files
	ConfigLockWaiters                       int // waiting for a guest's lock file now
	ClusterLockTimeouts, ClusterLockWaiters int // on the cluster locks other than a storage's
	OverlappingReloads                      int // network reloads that began while another ran on the same node
	BusyWorkers, PeakWorkers                int // pvedaemon's, on all nodes together
}

// Total is the number of API requests, rejected ones included.
func (s Stats) Total() int {
	total := s.Rejected
	for _, n := range s.Requests {
		total += n
	}
	return total
}

// StorageStats describes one storage lock and the copies beside it.
type StorageStats struct {
	Locked               bool
	Waiters, PeakWaiters int // waiting for the lock; its holder does not count
	Copies, PeakCopies   int
	Allocating           int // 1 while the lock's holder allocates
	Allocations          int // completed
	LockTimeouts         int
}

// Stats returns the counters.
func (s *Sim) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := s.stats
	out.Requests = maps.Clone(out.Requests)
	return out
}

// Count is the number of requests for a route, such as RouteClone.
func (s *Sim) Count(route string) int {
	mustBeRoute(route)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats.Requests[route]
}

// mustBeRoute keeps a misspelt route from reading as one that was never called.
func mustBeRoute(key string) {
	method, path, _ := strings.Cut(key, " ")
	if r, _ := routes().find(method, path); r == nil || r.key != key {
		panic("pvesim: no route " + key)
	}
}

// Is reports whether the call is for a route, such as RouteClone.
func (c Call) Is(route string) bool { return c.route != nil && c.route.key == route }

// StorageStats describes a storage on a node. Any node will do for shared storage.
func (s *Sim) StorageStats(node, storage string) StorageStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.mustStore(node, storage)
	out := st.stats
	out.Locked = st.lock.writer
	return out
}

func (g *guest) public() Guest {
	return Guest{
		VMID: g.id, Node: g.node, Name: g.conf[g.nameKey], Container: g.kind == lxc, Template: g.conf.template(),
		Running: g.running(), Pool: g.pool, Agent: g.agent, Config: maps.Clone(g.conf), MadeBy: g.madeBy,
		Snapshots: slices.Sorted(maps.Keys(g.snapshots)),
	}
}

// Guest returns one guest, even one that is still being made.
func (s *Sim) Guest(vmid int) (Guest, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.guests[vmid]; g != nil {
		return g.public(), true
	}
	return Guest{}, false
}

// Snapshot returns a snapshot's config. Its vmstate option names the saved memory, if it has any.
func (s *Sim) Snapshot(vmid int, name string) (map[string]string, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.guests[vmid]; g != nil && g.snapshots[name] != nil {
		return maps.Clone(g.snapshots[name]), true
	}
	return nil, false
}

// Guests lists every guest by VMID, templates included.
func (s *Sim) Guests() []Guest { return s.listGuests(false) }

// Created lists the guests that the API made, leaving out those that were seeded.
func (s *Sim) Created() []Guest { return s.listGuests(true) }

func (s *Sim) listGuests(createdOnly bool) []Guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []Guest
	for _, g := range s.guests {
		if !createdOnly || g.madeBy != "" {
			out = append(out, g.public())
		}
	}
	slices.SortFunc(out, func(a, b Guest) int { return a.VMID - b.VMID })
	return out
}

// Volumes lists every disk and file.
func (s *Sim) Volumes() []Volume { return s.listVolumes(func(*Volume) bool { return true }) }

// Volume returns one disk or file, such as local:iso/a.iso. Any node will do for shared storage.
func (s *Sim) Volume(node, volid string) (Volume, bool) {
	found := s.listVolumes(func(v *Volume) bool { return v.ID == volid && (v.Node == "" || v.Node == node) })
	if len(found) == 0 {
		return Volume{}, false
	}
	return found[0], true
}

// Orphans lists the disks that their guest's config does not name, or whose guest is
// gone. A disk that is being copied is one for the moment, so ask after WaitIdle.
func (s *Sim) Orphans() []Volume {
	return s.listVolumes(func(v *Volume) bool {
		if v.Content != "images" && v.Content != "rootdir" {
			return false
		}
		g := s.guests[v.VMID]
		return g == nil || v.Node != "" && v.Node != g.node || !slices.Contains(g.volids(), v.ID)
	})
}

func (s *Sim) listVolumes(wanted func(*Volume) bool) []Volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []Volume
	for _, st := range s.stores {
		for _, v := range st.volumes {
			if wanted(v) {
				public := *v
				public.base, public.backup = nil, nil
				out = append(out, public)
			}
		}
	}
	slices.SortFunc(out, func(a, b Volume) int { return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Node, b.Node)) })
	return out
}

// Task returns one task.
func (s *Sim) Task(upid string) (Task, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tasks[upid]; t != nil {
		return t.snapshot(), true
	}
	return Task{}, false
}

// Tasks lists the tasks of the given types, or all, in the order they started.
func (s *Sim) Tasks(types ...string) []Task {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []Task
	for _, t := range slices.SortedFunc(maps.Values(s.tasks), func(a, b *task) int { return a.seq - b.seq }) {
		if len(types) == 0 || slices.Contains(types, t.taskType) {
			out = append(out, t.snapshot())
		}
	}
	return out
}

// WaitFor returns once the condition holds. It tests it after changes in the cluster,
// and may miss a state that passes. The condition may inspect the simulator, not change it.
func (s *Sim) WaitFor(ctx context.Context, condition func() bool) error {
	for {
		s.mu.Lock()
		changed := s.changed.next()
		s.mu.Unlock()
		if condition() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.done:
			return errClosed
		}
	}
}

// WaitIdle returns once no task is running.
func (s *Sim) WaitIdle(ctx context.Context) error {
	return s.WaitFor(ctx, func() bool { return s.Stats().RunningTasks == 0 })
}

// WaitTask returns a task once it has ended.
func (s *Sim) WaitTask(ctx context.Context, upid string) (Task, error) {
	s.mu.Lock()
	t := s.tasks[upid]
	s.mu.Unlock()
	if t == nil {
		return Task{}, die("no such task '%s'", upid)
	}
	var out Task
	err := s.WaitFor(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		out = t.snapshot()
		return !out.Running
	})
	return out, err
}
