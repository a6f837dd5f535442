package locks

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// blockedWorkers is how many of a node's three workers may be kept waiting for a lock.
const blockedWorkers = 2

// Table is the lock table at one moment: which jobs have each lock, and which is
// first in line for it. It is the only place that decides who waits for whom.
type Table struct {
	View
	// bears returns how many jobs may share a storage's lock, or copy to it.
	bears func(job.Lock) int
	first lockIndex[*job.Job]
	// leaving, if set, is a replica that takes no more work, so its waiting clients have no more time.
	leaving string
	// order is that in which the jobs of first are served.
	order []*job.Job
}

// Wait is why a queued job cannot start.
type Wait struct {
	Lock job.Lock
	// Obstacle is in the way, or else Jobs have the lock. If they are still queued, they are ahead in line for it.
	Obstacle *Obstacle
	Jobs     []*job.Job
}

// Table returns the lock table.
func (v View) Table(bears func(job.Lock) int) *Table { return &Table{View: v, bears: bears} }

// Holding returns the jobs that have a lock on a storage or a source. A guest's lock
// is not found here: it belongs to whoever is first in the guest's line, started or not.
func (v View) Holding(lock job.Lock) []*job.Job {
	return slices.DeleteFunc(slices.Clone(v.granted.overlapping(lock)), func(j *job.Job) bool {
		return !j.InSight() || (lock.Kind == job.StorageKind && !v.HasTurn(j))
	})
}

// Wait returns the first lock that a queued job cannot get, if there is one.
func (t *Table) Wait(j *job.Job) (Wait, bool) {
	if running := t.teamInTheWay(j); running != nil {
		return Wait{Lock: TeamLock(t.Policy.TeamOf(j.Asked.Caller)), Jobs: running}, true
	}
	for _, need := range j.Step().Locks {
		if h := t.ObstacleInTheWay(j, need); h != nil {
			return Wait{Lock: need.Lock, Obstacle: h}, true
		}
		if jobs := t.jobsInTheWay(j, need); len(jobs) > 0 {
			return Wait{Lock: need.Lock, Jobs: jobs}, true
		}
	}
	return Wait{}, false
}

func (t *Table) jobsInTheWay(j *job.Job, need job.Need) []*job.Job {
	if need.Ordered() {
		if ahead := t.AheadInLine(j, need); ahead != nil {
			return []*job.Job{ahead}
		}
		return nil
	}
	holding := t.Holding(need.Lock)
	if need.Kind == job.StorageKind && t.outOfTime(j) {
		// Its client cannot wait for a task whose turn may only be presumed. But such
		// calls each block one of Proxmox's three workers, so they go one by one.
		return slices.DeleteFunc(holding, func(other *job.Job) bool { return !other.Synchronous() })
	}
	alone := need.Alone || slices.ContainsFunc(holding, func(other *job.Job) bool { return !other.Shares(need.Lock) })
	if len(holding) > 0 && (alone || len(holding) >= t.Capacity(need.Lock)) {
		return holding
	}
	ahead := t.first.overlapping(need.Lock)
	if slices.Contains(ahead, j) {
		before := t.order[:slices.Index(t.order, j)]
		return slices.DeleteFunc(slices.Clone(ahead), func(other *job.Job) bool { return !slices.Contains(before, other) })
	}
	return ahead
}

// outOfTime reports whether a call with no task must now be sent, or else fail.
func (t *Table) outOfTime(j *job.Job) bool {
	return j.Synchronous() && (t.Now.Sub(j.Waiting.Since) >= j.Asked.MaxStorageWait || (t.leaving != "" && j.Reply.WaitsAt == t.leaving))
}

// Capacity returns how many jobs may share a lock that is counted.
func (t *Table) Capacity(lock job.Lock) int {
	if lock.Kind == job.WorkerKind {
		return blockedWorkers
	}
	return t.bears(lock)
}

// AnyTurnOn reports whether a job has its turn on a storage that a node can reach.
func (v View) AnyTurnOn(node string) bool {
	return len(v.Holding(job.StorageLock(job.Lane{Node: node, Storage: job.AnyStorage}))) > 0
}

// Writes returns the unfinished jobs that change a guest, in order of arrival.
func (x *Index) Writes(vmid int) []*job.Job {
	return slices.Clone(x.line(job.GuestLock(vmid), true))
}

// Claim returns the unfinished job that is making a guest with this ID, or nil.
func (x *Index) Claim(vmid int) *job.Job {
	for _, j := range x.line(job.GuestLock(vmid), true) {
		if j.Claims() {
			return j
		}
	}
	return nil
}
