package core

import (
	"cmp"
	"slices"
	"time"
)

// LatestAttempt is the last sending of a job's call, and the watching of its task.
type LatestAttempt struct {
	// Owner is the replica that sends or watches it. Epoch rises with each attempt and each new owner.
	Owner string `json:"owner,omitempty"`
	Epoch int    `json:"epoch,omitempty"`
	// TakenOver means that an earlier owner may have sent the call.
	TakenOver bool      `json:"inherited,omitempty"`
	Sent      time.Time `json:"sent,omitzero"`

	Phase      Phase     `json:"-"`
	PhaseSince time.Time `json:"-"`
	// TurnUntil, if set, is how long the job keeps its storages in any phase. Its watcher renews that.
	TurnUntil time.Time `json:"turn_until,omitzero"`
	// Read counts the lines of the task's log that are in the job's.
	Read    int     `json:"read,omitempty"`
	Percent float64 `json:"percent,omitempty"`
}

// Phase is what a started job's task is doing, as far as pvegate can tell.
type Phase int

// The phases. In the last two a job keeps only its guest, since nothing would tell when it is done with the rest.
const (
	// Copying means that the task has let go of the storage's lock, for now.
	Copying Phase = iota
	// Allocating means that it may be holding or awaiting that lock.
	Allocating
	// Silent means that its node does not answer.
	Silent
	// LockedOut means that Proxmox no longer accepts the job's credential.
	LockedOut
)

func (a *LatestAttempt) inSight() bool { return a.Phase == Copying || a.Phase == Allocating }

// Run names one attempt at a job, under one owner. A report from any other run
// is ignored, so a replica that was paused and lost the job changes nothing.
type Run struct {
	Job   string
	Epoch int
}

// Run returns the job's present run.
func (j *Job) Run() Run { return Run{j.ID, j.Epoch} }

// Owned returns the job if the replica still owns it in that run, or nil.
func (v View) Owned(run Run, replica string) *Job {
	if j := v.state.started[run.Job]; j != nil && j.Epoch == run.Epoch && j.Owner == replica {
		return j
	}
	return nil
}

// step applies a change to a job that is still this replica's, and returns the job as it leaves it.
func (tx *Tx) step(run Run, change func(Job)) *Job {
	j := tx.Owned(run, tx.Replica)
	if j == nil {
		return nil
	}
	change(*j)
	return tx.Job(j.ID)
}

// Begun records the task that Proxmox started for a job.
func (tx *Tx) Begun(run Run, task string) *Job {
	return tx.step(run, func(j Job) {
		if j.Task() == task {
			return
		}
		if j.TaskID != "" {
			j.note("running as " + task)
		}
		j.State, j.TaskID, j.Tasks, j.Read = Running, cmp.Or(j.TaskID, task), append(slices.Clip(j.Tasks), task), 0
		tx.save(j)
	})
}

// Track makes a running job of a call that has passed through and started a task, so that later calls can wait for that.
func (tx *Tx) Track(j Job, task string) {
	if tx.JobByTask(task) != nil || tx.checkShare(&j, false) != nil {
		return
	}
	j.State, j.TaskID, j.Tasks, j.Count, j.Name, j.NoRepeat = Running, task, []string{task}, 1, clip(j.Name), true
	j.LatestAttempt = LatestAttempt{Owner: tx.Replica, Epoch: 1, Sent: tx.Now, Phase: Allocating, PhaseSince: tx.Now}
	tx.reportJob(JobStarted, tx.save(j), "it has passed through, and is now watched")
}

// BuildOn forbids another attempt at a job whose present one a later call is about to build on.
func (tx *Tx) BuildOn(run Run) bool {
	j := tx.state.started[run.Job]
	if j == nil || j.Epoch != run.Epoch {
		return false
	}
	last := *j
	last.NoRepeat = true
	tx.save(last)
	return true
}

// lateFor is how long a request that pvegate has given up on may still start a task.
const lateFor = time.Minute

// HasLookalike reports whether a task that seems to be the job's may be that of
// another job, whose own task is not known either.
func (v View) HasLookalike(j *Job) bool {
	for other := range v.Jobs() {
		untraced := other.State == Sending || (other.Cause == ByUnknown && j.Sent.Sub(other.Ended) < lateFor)
		if untraced && other.ID != j.ID && other.Kind == j.Kind && other.VMID == j.VMID && other.Caller == j.Caller {
			return true
		}
	}
	return false
}

// Progress is what a look at a task's log has shown.
type Progress struct {
	// Lines are new, and bring the number read to Read.
	Lines   []string
	Read    int
	Copying bool
	// Disks counts the allocations begun since the task last copied.
	Disks   int
	Percent float64
	// Disk tells the one being copied from others, if its copy reports progress.
	Disk uint32
	// KeepsTurn means that the task surely needs the storage's lock, now or very soon.
	KeepsTurn bool
}

// Saw records progress. A turn ends when copying begins, and resumes for the next disk.
func (tx *Tx) Saw(run Run, p Progress) *Job {
	return tx.step(run, func(j Job) {
		tx.see(&j, p)
		tx.save(j)
	})
}

func (tx *Tx) see(j *Job, p Progress) {
	if fresh := p.Read - j.Read; fresh > 0 {
		j.addLines(p.Lines[max(len(p.Lines)-fresh, 0):])
		j.Read = p.Read
	}
	tx.meter(j, p)
	phase := Allocating
	if p.Copying {
		tx.measure(j, p.Disks)
		phase = Copying
	}
	if phase != j.Phase {
		j.Phase, j.PhaseSince = phase, tx.Now
	}
	j.Percent, j.TurnUntil = p.Percent, time.Time{}
	if p.KeepsTurn {
		j.TurnUntil = tx.Now.Add(tx.Policy.Turn)
	}
}

// LostSight records that a job's task cannot be read. A job that is locked out then
// waits, unowned, for someone to lend it a credential.
func (tx *Tx) LostSight(run Run, phase Phase) *Job {
	return tx.step(run, func(j Job) {
		why := "its node does not answer"
		if phase == LockedOut {
			why, j.Owner, j.Borrowed = "Proxmox no longer accepts its credential", "", nil
		}
		switch {
		case phase == LockedOut && j.TaskID == "": // Without a task ID nobody can ask about it.
			tx.fail(j, ByUnknown, "outcome unknown: Proxmox's reply was lost, and the credential has expired")
		case phase != j.Phase:
			j.Phase, j.PhaseSince = phase, tx.Now
			tx.reportJob(JobUnwatched, tx.save(j), why)
		}
	})
}

// Lend lets a job that is locked out be watched with another caller's credential.
func (tx *Tx) Lend(id string, sealed []byte) {
	if j := tx.Job(id); j != nil && j.Phase == LockedOut && !j.Finished() {
		lent := *j
		lent.Phase, lent.Borrowed = Silent, sealed
		tx.save(lent)
	}
}
