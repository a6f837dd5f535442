package core

import (
	"cmp"
	"slices"
	"time"
)

// Run names one replica's spell as a job's owner. A report from any other spell
// is ignored, so a replica that was paused and lost the job changes nothing.
type Run struct {
	Job   string
	Epoch int
}

// Run returns the job's present spell.
func (j *Job) Run() Run { return Run{j.ID, j.Epoch} }

// Owned returns the job if the replica is still running it in that spell, or nil.
func (v View) Owned(run Run, replica string) *Job {
	if j := v.state.started[run.Job]; j != nil && j.Epoch == run.Epoch && j.Owner == replica {
		return j
	}
	return nil
}

func (tx *Tx) owned(run Run) (Job, bool) {
	if j := tx.Owned(run, tx.Replica); j != nil {
		return *j, true
	}
	return Job{}, false
}

// Begun records the task that Proxmox started for a job.
func (tx *Tx) Begun(run Run, upid string) *Job {
	j, ok := tx.owned(run)
	if !ok {
		return nil
	}
	if j.Task() == upid {
		return &j
	}
	if j.UPID != "" {
		j.note("running as " + upid)
	}
	j.State, j.UPID, j.Tasks = Running, cmp.Or(j.UPID, upid), append(slices.Clip(j.Tasks), upid)
	j.Read, j.Disks = 0, 0
	if j.Claims { // Proxmox has accepted it after all, so a retry waits like any other.
		j.Patience = 0
	}
	return tx.save(j)
}

// lateFor is how long a request that pvegate has given up on may still start a task.
const lateFor = time.Minute

// HasLookalike reports whether a task that seems to be the job's may be that of
// another job, whose own task is not known either.
func (v View) HasLookalike(j *Job) bool {
	for other := range v.Jobs() {
		taskless := other.State == Sending || (other.Cause == ByUnknown && j.Sent.Sub(other.Ended) < lateFor)
		if taskless && other.ID != j.ID && other.Kind == j.Kind && other.VMID == j.VMID && other.Caller == j.Caller {
			return true
		}
	}
	return false
}

// Sight is what a look at a task's log has shown.
type Sight struct {
	// Lines are new, and bring the number read to Read.
	Lines   []string
	Read    int
	Copying bool
	// Disks counts the allocations begun so far.
	Disks   int
	Percent float64
}

// Saw records progress. A turn ends when copying begins, and resumes for the next disk.
func (tx *Tx) Saw(run Run, s Sight) *Job {
	j, ok := tx.owned(run)
	if !ok {
		return nil
	}
	tx.see(&j, s)
	return tx.save(j)
}

func (tx *Tx) see(j *Job, s Sight) {
	if fresh := s.Read - j.Read; fresh > 0 {
		j.addLines(s.Lines[max(len(s.Lines)-fresh, 0):])
		j.Read = s.Read
	}
	switch {
	case s.Copying:
		tx.measure(j, s.Disks-j.Disks)
		j.Turn, j.Disks = time.Time{}, s.Disks
	case j.Turn.IsZero():
		j.Turn = tx.Now
	}
	j.Percent, j.Blind = s.Percent, time.Time{}
}

// LostSight frees the lanes of a job whose task cannot be read. With an expired
// credential it also waits, unowned, for a poller to lend one.
func (tx *Tx) LostSight(run Run, expired bool) {
	j, ok := tx.owned(run)
	if !ok || (!expired && !j.Blind.IsZero()) {
		return
	}
	why := "its node does not answer"
	j.Blind = tx.Now
	if expired && j.UPID == "" { // Without a task ID nobody can poll.
		tx.fail(j, ByUnknown, "outcome unknown: Proxmox's reply was lost, and the credential has expired")
		return
	}
	if expired {
		why = "Proxmox no longer accepts its credential"
		j.Owner, j.NeedsWatcher, j.Watcher = "", true, nil
	}
	tx.reportJob(JobUnwatched, tx.save(j), why)
}
