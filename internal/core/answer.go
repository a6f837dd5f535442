package core

import (
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
)

const hungUp = "dropped, because its client went away unanswered"

// Issue gives a job a task ID of pvegate's own, unless it has one or has ended, and logs what it waits for. From
// then on the job runs even if its client or this replica goes away.
func (tx *Tx) Issue(id string, waitsFor func(*job.Job) string) *job.Job {
	j := tx.Job(id)
	if j == nil || j.Reply.HasTask() || j.Finished() || j.Synchronous() {
		return j
	}
	issued := *j
	issued.Reply.TaskID = j.Reply.IDToIssue
	issued.Note(waitsFor(j))
	j = tx.save(issued)
	tx.reportJob(event.JobIssued, j, "")
	return j
}

// Departure is how a client's wait for its answer ended.
type Departure struct {
	Job string
	// Answered means that the client stayed for its answer. TaskID is set if it got one that may not be stored yet.
	Answered bool
	TaskID   string
	// LastRun is the last run that the waiting request began, and so may have sent.
	LastRun job.Run
}

// Leave records that a job's client no longer waits. Without a task ID, a job
// that has not been sent is dropped: nobody would hear what became of it.
func (tx *Tx) Leave(g Departure) {
	stored := tx.Job(g.Job)
	if stored == nil {
		return
	}
	j := *stored
	if g.TaskID != "" { // It may have been issued while the store was down.
		j.Reply.TaskID = g.TaskID
	}
	if j.Reply.WaitsAt == tx.Replica || g.Answered {
		j.Reply.WaitsAt, j.Reply.Unanswered = "", !g.Answered
	}
	unsent := j.State == job.Queued || (j.State == job.Sending && j.Attempt.Owner == tx.Replica && !j.Attempt.TakenOver && j.Run() != g.LastRun)
	switch {
	case unsent && j.Reply.Gone():
		tx.fail(j, job.Dropped, hungUp)
	case j.Reply != stored.Reply:
		tx.save(j)
	}
}

// UnansweredID returns the ID that an earlier, equal request was given, if its
// client never heard. A duplicate that names no ID then joins it.
func (v View) UnansweredID(digest string) int {
	j := v.state.jobs.unanswered[digest]
	if j == nil {
		return 0
	}
	if made := v.IDs().OnID(j.Asked.VMID, ids.Created); !j.Finished() || (made != nil && made.Job == j.ID) {
		return j.Asked.VMID
	}
	return 0
}

// Cancel ends a job that is queued or locked out. A job that is under way continues, but is not tried again.
// One that is already undoing its work goes on with that, or it would leave a stray guest.
func (tx *Tx) Cancel(id, why string) *job.Job {
	switch j := tx.Job(id); {
	case j == nil || j.Finished():
	case j.Step().Undo && !j.Control.NoUndo && j.InSight():
	case j.State == job.Queued:
		tx.fail(*j, job.Cancelled, why)
	case j.Cancellable():
		stopped := *j
		stopped.Control.Cancelled = true
		tx.fail(stopped, job.OutcomeUnknown, "outcome unknown: its credential had expired, and it was "+why)
	default:
		stopped := *j
		stopped.Control.Cancelled, stopped.Control.CancelledFor = true, job.Clip(why)
		tx.save(stopped)
	}
	return tx.Job(id)
}

// MarkSeen records that a finished job's client has read the result.
func (tx *Tx) MarkSeen(id string) {
	if j := tx.Job(id); j != nil && j.Finished() && !j.Reply.Seen {
		seen := *j
		seen.Reply.Seen = true
		tx.save(seen)
	}
}
