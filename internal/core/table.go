package core

import (
	"slices"
)

// Table is the lock table at one moment: which jobs have each lock, and which is
// first in line for it. It is the only place that decides who waits for whom.
type Table struct {
	View
	has, first lockIndex
}

// Wait is why a queued job cannot start.
type Wait struct {
	Lock Lock
	// Holder has the lock, or else Jobs have it. If they are still queued, they are ahead in line for it.
	Holder *Holder
	Jobs   []*Job
}

// Table returns the lock table.
func (v View) Table() *Table {
	t := &Table{View: v}
	for j := range v.Started() {
		t.grant(j)
	}
	return t
}

// grant enters the locks that a started job still has. A guest's lock needs no
// entry: it belongs to whoever is first in the guest's line, started or not.
func (t *Table) grant(j *Job) {
	for _, need := range j.Locks {
		if need.Kind != guestKind && need.Kind != nodeKind && j.inSight() && (need.Kind != storageKind || t.hasTurn(j)) {
			t.has.add(need.Lock, j)
		}
	}
}

// hasTurn reports whether a started job may be holding or awaiting Proxmox's storage
// lock. Some copies never show in the log, so a job that copies is presumed to
// have begun after a while.
func (v View) hasTurn(j *Job) bool {
	return j.Phase == Allocating && (!j.Copies() || v.Now.Sub(j.PhaseSince) < v.Policy.Turn)
}

// Holding returns the jobs that have a lock on a storage or a source.
func (t *Table) Holding(lock Lock) []*Job { return t.has.overlapping(lock) }

// Wait returns the first lock that a queued job cannot get, if there is one.
func (t *Table) Wait(j *Job) (Wait, bool) {
	for _, need := range j.Locks {
		if h := t.holderInTheWay(j, need.Lock); h != nil {
			return Wait{Lock: need.Lock, Holder: h}, true
		}
		if jobs := t.jobsInTheWay(j, need); len(jobs) > 0 {
			return Wait{Lock: need.Lock, Jobs: jobs}, true
		}
	}
	return Wait{}, false
}

func (v View) holderInTheWay(j *Job, lock Lock) *Holder {
	for h := range v.HoldersOf(lock) {
		// A client that is kept waiting finds out for itself, as quickly as it would without pvegate.
		if h.Reason != NodeDown || !j.Taskless() {
			return h
		}
	}
	return nil
}

func (t *Table) jobsInTheWay(j *Job, need Need) []*Job {
	if need.Kind == guestKind {
		return t.aheadOnGuest(j, need)
	}
	holding := t.Holding(need.Lock)
	if need.Kind == storageKind && j.Taskless() && t.Now.Sub(j.QueuedAt) >= j.TurnWait {
		// Its client cannot wait for a task whose turn may only be presumed. But such
		// calls each block one of Proxmox's three workers, so they go one by one.
		return slices.DeleteFunc(slices.Clone(holding), func(other *Job) bool { return !other.Taskless() })
	}
	alone := need.Alone || slices.ContainsFunc(holding, func(other *Job) bool { return !slices.Contains(other.Locks, Need{Lock: need.Lock}) })
	if len(holding) > 0 && (alone || len(holding) >= t.capacity(need.Lock)) {
		return holding
	}
	ahead := t.first.overlapping(need.Lock)
	if at := slices.Index(ahead, j); at >= 0 {
		return ahead[:at]
	}
	return ahead
}

func (v View) capacity(lock Lock) int {
	if lock.Kind == copyKind {
		return v.Cap(lock.Lane)
	}
	return v.Width(lock.Lane)
}

// aheadOnGuest returns the earliest unfinished job that arrived before j and cannot share its guest with it.
func (v View) aheadOnGuest(j *Job, need Need) []*Job {
	for _, alone := range []bool{true, false} {
		line := v.state.lines[Need{need.Lock, alone}]
		if len(line) > 0 && (alone || need.Alone) && byArrival(line[0], j) < 0 {
			return []*Job{line[0]}
		}
	}
	return nil
}

// Writes returns the unfinished jobs that change a guest, in order of arrival.
func (v View) Writes(vmid int) []*Job {
	return slices.Clone(v.state.lines[Need{GuestLock(vmid), true}])
}

// InUse reports whether any unfinished job changes or copies a guest.
func (v View) InUse(vmid int) bool {
	return len(v.state.lines[Need{GuestLock(vmid), true}])+len(v.state.lines[Need{GuestLock(vmid), false}]) > 0
}

// Claim returns the unfinished job that is making a guest with this ID, or nil.
func (v View) Claim(vmid int) *Job {
	for _, j := range v.state.lines[Need{GuestLock(vmid), true}] {
		if j.Claims() {
			return j
		}
	}
	return nil
}

// lockIndex lists jobs by lock, and knows that AnyStorage overlaps other storages.
type lockIndex struct {
	jobs map[Lock][]*Job
	// wide lists the locks on AnyStorage, which are rare.
	wide []Lock
}

func (x *lockIndex) add(lock Lock, j *Job) {
	if x.jobs == nil {
		x.jobs = map[Lock][]*Job{}
	}
	if lock.Storage == AnyStorage && x.jobs[lock] == nil {
		x.wide = append(x.wide, lock)
	}
	x.jobs[lock] = append(x.jobs[lock], j)
}

func (x *lockIndex) overlapping(lock Lock) []*Job {
	jobs := slices.Clip(x.jobs[lock])
	add := func(other Lock) {
		if other != lock && lock.overlaps(other) {
			jobs = append(jobs, x.jobs[other]...)
		}
	}
	if lock.Storage == AnyStorage {
		for other := range x.jobs {
			add(other)
		}
	} else {
		for _, other := range x.wide {
			add(other)
		}
	}
	return jobs
}
