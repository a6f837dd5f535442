package core

import (
	"slices"
)

// blockedWorkers is how many of a node's three workers may be kept waiting for a lock.
const blockedWorkers = 2

// Table is the lock table at one moment: which jobs have each lock, and which is
// first in line for it. It is the only place that decides who waits for whom.
type Table struct {
	View
	first lockIndex[*Job]
	// only, if set, is the one replica whose waiting clients count.
	only string
	// leaving, if set, is a replica that takes no more work, so its waiting clients have no more time.
	leaving string
	// order is that in which the jobs of first are served.
	order []*Job
}

// Wait is why a queued job cannot start.
type Wait struct {
	Lock Lock
	// Holder has the lock, or else Jobs have it. If they are still queued, they are ahead in line for it.
	Holder *Holder
	Jobs   []*Job
}

// Table returns the lock table.
func (v View) Table() *Table { return &Table{View: v} }

// Holding returns the jobs that have a lock on a storage or a source. A guest's lock
// is not found here: it belongs to whoever is first in the guest's line, started or not.
func (v View) Holding(lock Lock) []*Job {
	return slices.DeleteFunc(slices.Clone(v.state.granted.overlapping(lock)), func(j *Job) bool {
		return !j.inSight() || (lock.Kind == storageKind && !v.hasTurn(j))
	})
}

// Wait returns the first lock that a queued job cannot get, if there is one.
func (t *Table) Wait(j *Job) (Wait, bool) {
	if running := t.teamInTheWay(j); running != nil {
		return Wait{Lock: t.Policy.TeamOf(j.Caller).lock(), Jobs: running}, true
	}
	for _, need := range j.Locks {
		if h := t.holderInTheWay(j, need); h != nil {
			return Wait{Lock: need.Lock, Holder: h}, true
		}
		if jobs := t.jobsInTheWay(j, need); len(jobs) > 0 {
			return Wait{Lock: need.Lock, Jobs: jobs}, true
		}
	}
	return Wait{}, false
}

func (v View) holderInTheWay(j *Job, need Need) *Holder {
	for h := range v.HoldersOf(need.Lock) {
		if v.stops(h, j, need) {
			return h
		}
	}
	return nil
}

func (t *Table) jobsInTheWay(j *Job, need Need) []*Job {
	if need.ordered() {
		if ahead := t.aheadInLine(j, need); ahead != nil {
			return []*Job{ahead}
		}
		return nil
	}
	holding := t.Holding(need.Lock)
	if need.Kind == storageKind && t.outOfTime(j) {
		// Its client cannot wait for a task whose turn may only be presumed. But such
		// calls each block one of Proxmox's three workers, so they go one by one.
		return slices.DeleteFunc(holding, func(other *Job) bool { return !other.Taskless() })
	}
	alone := need.Alone || slices.ContainsFunc(holding, func(other *Job) bool { return !slices.Contains(other.Locks, Need{Lock: need.Lock}) })
	if len(holding) > 0 && (alone || len(holding) >= t.capacity(need.Lock)) {
		return holding
	}
	ahead := t.first.overlapping(need.Lock)
	if slices.Contains(ahead, j) {
		before := t.order[:slices.Index(t.order, j)]
		return slices.DeleteFunc(slices.Clone(ahead), func(other *Job) bool { return !slices.Contains(before, other) })
	}
	return ahead
}

// outOfTime reports whether a call with no task must now be sent, or else fail.
func (t *Table) outOfTime(j *Job) bool {
	return j.Taskless() && (t.Now.Sub(j.QueuedAt) >= j.TurnWait || (t.leaving != "" && j.WaitsAt == t.leaving))
}

func (v View) capacity(lock Lock) int {
	switch lock.Kind {
	case copyKind:
		return v.copiesNow(lock.Lane)
	case workerKind:
		return blockedWorkers
	}
	return v.Width(lock.Lane)
}

// AnyTurnOn reports whether a job has its turn on a storage that a node can reach.
func (v View) AnyTurnOn(node string) bool {
	return len(v.Holding(StorageLock(Lane{Node: node, Storage: AnyStorage}))) > 0
}

// Writes returns the unfinished jobs that change a guest, in order of arrival.
func (v View) Writes(vmid int) []*Job {
	return slices.Clone(v.state.line(GuestLock(vmid), true))
}

// Claim returns the unfinished job that is making a guest with this ID, or nil.
func (v View) Claim(vmid int) *Job {
	for _, j := range v.state.line(GuestLock(vmid), true) {
		if j.Claims() {
			return j
		}
	}
	return nil
}
