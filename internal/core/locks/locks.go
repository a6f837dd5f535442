// Package locks decides who waits for whom. It has the lock table, the order of the calls on each
// guest and file, and the order in which callers take turns on a storage. It changes no job.
package locks

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

// View answers questions about the locks at one moment.
type View struct {
	*Index
	records record.View
	Policy  *limits.Policy
	Now     time.Time
}

// Tx changes the few records that this package keeps.
type Tx struct {
	View
	Batch *record.Tx
}

// Index finds the unfinished jobs and the obstacles by their locks.
type Index struct {
	// lines has the jobs at each guest and file, and queues has the queued jobs by what else they wait for.
	lines  map[job.Need][]*job.Job
	queues map[string][]*job.Job
	// waiting has the queues that need each lock, and granted has the started jobs that have it.
	waiting lockIndex[string]
	granted lockIndex[*job.Job]
	// startedOf has the started jobs by caller.
	startedOf map[string][]*job.Job
	obstacles map[job.Lock][]*Obstacle
	touched   touched
}

// NewIndex returns an index of nothing.
func NewIndex() *Index {
	return &Index{
		lines: map[job.Need][]*job.Job{}, queues: map[string][]*job.Job{}, waiting: newLockIndex[string](), granted: newLockIndex[*job.Job](),
		startedOf: map[string][]*job.Job{}, obstacles: map[job.Lock][]*Obstacle{}, touched: touched{map[job.Need]bool{}, map[string]bool{}},
	}
}

// View returns a view of the records that the index follows.
func (x *Index) View(records record.View, policy *limits.Policy) View {
	return View{x, records, policy, records.Now}
}

// UpdateObstacle follows the change of any record.
func (x *Index) UpdateObstacle(before, after *record.Record) {
	update := func(o *Obstacle, sign int) {
		if o != nil {
			record.List(x.obstacles, o.Lock, o, sign)
			x.touched.needs[job.Need{Lock: o.Lock, Alone: true}] = true
		}
	}
	update(obstacles.In(before), -1)
	update(obstacles.In(after), +1)
}

// UpdateJob replaces one version of a job with the next. Either may be nil.
func (x *Index) UpdateJob(before, after *job.Job) {
	x.updateJob(before, -1)
	x.updateJob(after, +1)
	x.lineUp(before, after)
}

func (x *Index) updateJob(j *job.Job, sign int) {
	if j == nil || j.Finished() {
		return
	}
	x.touched.job(j)
	if j.State != job.Queued {
		record.List(x.startedOf, j.Asked.Caller, j, sign)
		for need := range j.Granted() {
			x.granted.set(need.Lock, j, sign)
			x.touched.needs[need] = true
		}
		return
	}
	name := queueOf(j)
	wasEmpty := len(x.queues[name]) == 0
	enlist(x.queues, name, j, sign)
	if !wasEmpty && len(x.queues[name]) > 0 {
		return
	}
	for _, need := range j.Step().Locks {
		if !need.Ordered() {
			x.waiting.set(need.Lock, name, sign)
		}
	}
}

// Queued counts the queued jobs that need a lock on a storage.
func (x *Index) Queued(lock job.Lock) (queued int) {
	for _, name := range x.waiting.overlapping(lock) {
		queued += len(x.queues[name])
	}
	return queued
}

// Arrival returns the time of arrival for a new job. That is now, but later than that of every job which
// it will line up behind: the jobs of one batch share a moment, and replicas read the clock a little apart.
func (v View) Arrival(j *job.Job) time.Time {
	lines := [][]*job.Job{v.queues[queueOf(j)]}
	for _, need := range j.Step().Locks {
		lines = append(lines, v.line(need.Lock, job.Exclusive), v.line(need.Lock, job.Shared))
	}
	at := v.Now
	for _, line := range lines {
		if len(line) > 0 {
			at = record.Later(at, line[len(line)-1].Asked.At.Add(time.Nanosecond))
		}
	}
	return at
}
