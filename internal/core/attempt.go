package core

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
)

// Owned returns the job if the replica still owns it in that run, or nil.
func (v View) Owned(run job.Run, replica string) *job.Job {
	if j := v.state.jobs.started[run.Job]; j != nil && j.Attempt.Epoch == run.Epoch && j.Attempt.Owner == replica {
		return j
	}
	return nil
}

// ifOwned applies a change if this replica still owns the job, and returns the updated job. Otherwise it returns nil.
func (tx *Tx) ifOwned(run job.Run, change func(job.Job)) *job.Job {
	j := tx.Owned(run, tx.Replica)
	if j == nil {
		return nil
	}
	change(*j)
	return tx.Job(j.ID)
}

// Begun records the task that Proxmox started for a job.
func (tx *Tx) Begun(run job.Run, task string) *job.Job {
	return tx.ifOwned(run, func(j job.Job) {
		if j.Task() != task {
			j.Begin(task)
			tx.save(j)
		}
	})
}

// Track records a passed-through call's task as a running job, so that later calls can wait for it.
func (tx *Tx) Track(j job.Job, task string) {
	if tx.JobByTask(task) != nil || tx.checkShare(&j, false) != nil {
		return
	}
	j.Asked.Name, j.Control.NoRepeat = job.Clip(j.Asked.Name), true
	j.Start(tx.Replica, tx.Now)
	j.Begin(task)
	tx.reportJob(event.JobStarted, tx.save(j), "it has passed through, and is now watched")
}

// BuildOn forbids retrying a job, because a later call is about to rely on its current attempt.
func (tx *Tx) BuildOn(run job.Run) bool {
	j := tx.state.jobs.started[run.Job]
	if j == nil || j.Attempt.Epoch != run.Epoch {
		return false
	}
	last := *j
	last.Control.NoRepeat = true
	tx.save(last)
	return true
}

// lateFor is how long a request that pvegate has given up on may still start a task.
const lateFor = time.Minute

// HasLookalike reports whether a task that seems to be the job's may be that of
// another job, whose own task is not known either.
func (v View) HasLookalike(j *job.Job) bool {
	for other := range v.Jobs() {
		untraced := other.State == job.Sending || (other.End.Outcome == job.OutcomeUnknown && j.Attempt.Sent.Sub(other.End.At) < lateFor)
		if untraced && other.ID != j.ID && other.Kind() == j.Kind() && other.Asked.VMID == j.Asked.VMID && other.Asked.Caller == j.Asked.Caller {
			return true
		}
	}
	return false
}

// Progress is what a look at a task's log has shown.
type Progress struct {
	// Lines are the new lines, and Read is the total read so far.
	Lines   []string
	Read    int
	Copying bool
	// Freeing means that the task has copied all, and goes on to free the originals.
	Freeing bool
	// Disks counts the allocations begun since the task last copied.
	Disks   int
	Percent float64
	// Disk is a checksum of the name of the disk being copied, or zero if the copy reports no progress.
	Disk uint32
	// KeepsTurn means that the task surely needs the storage's lock, now or very soon.
	KeepsTurn bool
}

// PhaseOf returns the phase that this progress puts a job in.
func (p Progress) PhaseOf(j *job.Job) job.Phase {
	switch {
	case p.Copying:
		return job.Copying
	case p.Freeing && j.FreesLate():
		return job.Freeing
	}
	return job.Allocating
}

// Saw records progress. A turn ends when copying begins, and resumes for the next disk.
func (tx *Tx) Saw(run job.Run, p Progress) *job.Job {
	return tx.ifOwned(run, func(j job.Job) {
		tx.see(&j, p)
		tx.save(j)
	})
}

func (tx *Tx) see(j *job.Job, p Progress) {
	if fresh := p.Read - j.Attempt.LinesRead; fresh > 0 {
		j.AddLines(p.Lines[max(len(p.Lines)-fresh, 0):])
		j.Attempt.LinesRead = p.Read
	}
	tx.meter(j, p)
	if p.Copying {
		tx.measure(j, p.Disks)
	}
	if phase := p.PhaseOf(j); phase != j.Attempt.Phase {
		j.Attempt.Phase, j.Attempt.PhaseSince = phase, tx.Now
	}
	j.Attempt.Percent, j.Attempt.TurnUntil = p.Percent, time.Time{}
	if p.KeepsTurn {
		j.Attempt.TurnUntil = tx.Now.Add(tx.Policy.Turn)
	}
}

// LostSight records that a job's task cannot be read. If its credential was refused, the job loses its owner. It
// then waits for a newer ticket, or for another caller to read how the task ended.
func (tx *Tx) LostSight(run job.Run, phase job.Phase) *job.Job {
	return tx.ifOwned(run, func(j job.Job) {
		why := "its node does not answer"
		if phase == job.LockedOut {
			why, j.Attempt.Owner = "Proxmox no longer accepts its credential", ""
		}
		switch {
		case phase == job.LockedOut && j.State != job.Running: // There is no task for anyone to read.
			tx.fail(j, job.OutcomeUnknown, "outcome unknown: Proxmox's reply was lost, and the credential has expired")
		case phase != j.Attempt.Phase:
			j.Attempt.Phase, j.Attempt.PhaseSince = phase, tx.Now
			tx.reportJob(event.JobUnwatched, tx.save(j), why)
		}
	})
}
