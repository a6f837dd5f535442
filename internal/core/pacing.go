package core

import (
	"fmt"
	"iter"
	"slices"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/pace"
)

// This file joins packages locks and pace: it tells pace what the jobs on a storage are doing, and locks how many may run there.

// capacity returns how many jobs may share a storage lock or a copy lock right now.
func (v View) capacity(lock job.Lock) int {
	if lock.Kind != job.CopyKind {
		var holder *job.Job
		if holding := v.Locks().Holding(lock); len(holding) > 0 {
			holder = holding[0]
		}
		return v.Pace().Width(lock.Lane, holder)
	}
	return v.Pace().CopiesNow(lock.Lane, v.copying(lock.Lane), v.Locks().Queued(lock))
}

// copying yields the IDs of the jobs that are copying to a storage and no longer hold its storage lock.
func (v View) copying(lane job.Lane) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, j := range v.Locks().Holding(job.CopyLock(lane)) {
			if !v.Locks().HasTurn(j) && !yield(j.ID) {
				return
			}
		}
	}
}

// meter reports a job's progress to package pace, for each storage that it copies to.
func (tx *Tx) meter(j *job.Job, p Progress) {
	inSight := func(id string) bool { return tx.state.jobs.started[id] != nil && tx.state.jobs.started[id].InSight() }
	progress := pace.Copy{Job: j.ID, Percent: p.Percent}
	if p.Copying {
		progress.Disk = p.Disk
	}
	for _, need := range j.Step().Locks {
		if need.Kind == job.CopyKind {
			before := tx.Pace().Cap(need.Lane)
			tx.Pace().Meter(tx.Batch, need.Lane, progress, inSight)
			tx.reportCap(j, need.Lane, before*3/4+1) // The cap often moves by one.
		}
	}
}

// measure learns from a turn that has ended, in which the job's log showed it to allocate some disks.
func (tx *Tx) measure(j *job.Job, disks int) {
	switch lanes := j.TurnLanes(); {
	case j.Attempt.Phase != job.Allocating || j.Attempt.TakenOver:
	case disks > 0:
		tx.eachStorage(j, func(lane job.Lane, copying int) {
			tx.Pace().Measure(tx.Batch, lane, j.Attempt.PhaseSince, disks, copying)
		})
	case len(lanes) == 1 && tx.Locks().HasTurn(j):
		tx.Pace().MeasureTurn(tx.Batch, lanes[0], j)
	}
}

// slowDown learns from a timeout on a storage's lock.
func (tx *Tx) slowDown(j *job.Job) {
	tx.eachStorage(j, func(lane job.Lane, copying int) { tx.Pace().SlowDown(tx.Batch, lane, copying) })
}

// eachStorage calls learn for each of a job's storages, with the number of other jobs that are copying there.
func (tx *Tx) eachStorage(j *job.Job, learn func(lane job.Lane, copying int)) {
	for _, lane := range j.TurnLanes() {
		before := tx.Pace().Cap(lane)
		learn(lane, len(slices.DeleteFunc(slices.Collect(tx.copying(lane)), func(id string) bool { return id == j.ID })))
		tx.reportCap(j, lane, before)
	}
}

func (tx *Tx) reportCap(j *job.Job, lane job.Lane, ifBelow int) {
	if now := tx.Pace().Cap(lane); now < ifBelow {
		tx.reportJob(event.CapChanged, j, fmt.Sprintf("%s now takes %d copies at once", lane, now))
	}
}
