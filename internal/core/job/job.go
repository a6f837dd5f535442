// Package job defines a job: a write that pvegate has stored, as a list of steps. It has the record types and
// their state machine, which the rest of the core builds on. It makes no decisions.
package job

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// Job is one write, from its arrival to its end. A stored job is never changed in place: a change is made to a copy.
type Job struct {
	ID    string  `json:"id"`
	State State   `json:"state"`
	Asked Request `json:"asked"`
	Reply Reply   `json:"reply"`

	// Steps are the calls that do the work. Most jobs have one. At is the index of the current step.
	Steps []Step `json:"steps,omitempty"`
	At    int    `json:"at,omitempty"`
	// Tries counts the attempts at that step, and Attempt is the latest.
	Tries   int     `json:"tries,omitempty"`
	Attempt Attempt `json:"attempt,omitzero"`
	// Untraced is the send time of an earlier attempt at this step that left no trace, and so may or may not have run.
	Untraced time.Time `json:"untraced,omitzero"`
	// Met is the identity of the job's guest, if that was learnt only after the call had arrived.
	Met string `json:"met,omitempty"`

	Waiting Waiting `json:"waiting,omitzero"`
	Control Control `json:"control,omitzero"`

	// Tasks lists Proxmox's tasks for the job. While it is Running, the last is the present one.
	Tasks []string `json:"tasks,omitempty"`
	// Log covers all steps and attempts, without the closing line.
	Log []string `json:"log,omitempty"`
	// Orphans names the disks that it has left behind.
	Orphans []string `json:"orphans,omitempty"`
	// Failure is how the job will end, once its undo steps have run. End is how it has ended.
	Failure End `json:"failure,omitzero"`
	End     End `json:"end,omitzero"`
}

// State is where a job stands. Each is stored before it is acted on.
//
//	queued → sending → running → done or failed
//	   ↑________|_________|   (a repeat, or the next step)
type State string

// The states.
const (
	Queued  State = "queued"
	Sending State = "sending"
	Running State = "running"
	Done    State = "done"
	Failed  State = "failed"
)

// Waiting is the job's time in the queue.
type Waiting struct {
	// Since is when it last joined the queue, and Before is the time that it had spent there until then.
	Since  time.Time     `json:"since,omitzero"`
	Before time.Duration `json:"before,omitempty"`
	// NotBefore ends the pause between two attempts.
	NotBefore time.Time `json:"not_before,omitzero"`
	// BusySince is when it first found its guest locked by someone else.
	BusySince time.Time `json:"busy_since,omitzero"`
}

// Control has the flags that were set on the job after it arrived.
type Control struct {
	// Cancelled means that no further attempt may start, except to undo.
	Cancelled bool `json:"cancelled,omitempty"`
	// CancelledFor is the reason, which the client is given if the attempt ends without an error of Proxmox's.
	CancelledFor string `json:"cancelled_for,omitempty"`
	// Parked means that no attempt may start until someone shows that the job is still wanted.
	Parked bool `json:"parked,omitempty"`
	// Hurried means that another call waits for the job, which therefore goes before its caller's others.
	Hurried bool `json:"hurried,omitempty"`
	// NoRepeat makes the present attempt the last of its step: the request was not kept, a later call has built on
	// this attempt, or it has left a disk behind.
	NoRepeat bool `json:"no_repeat,omitempty"`
	// NoUndo means that someone may be using the guest that the job has made, so it stays even if the job fails.
	NoUndo bool `json:"no_undo,omitempty"`
}

// Finished reports whether the job has ended.
func (j *Job) Finished() bool { return j.State == Done || j.State == Failed }

// Identity tells the job's guest from a later one with the same ID. It is empty if unknown.
func (j *Job) Identity() string { return cmp.Or(j.Met, j.Asked.Identity) }

// Unstarted reports whether the job is queued for its first step, and so has done nothing to its guest.
func (j *Job) Unstarted() bool { return j.State == Queued && j.At == 0 }

// StandsStill reports whether the job is parked and queued. Other jobs do not wait for it.
func (j *Job) StandsStill() bool { return j.Control.Parked && j.State == Queued }

// Cancellable reports whether a cancel would end the current step at once.
func (j *Job) Cancellable() bool {
	return j.State == Queued || (!j.Finished() && j.Attempt.Phase == LockedOut)
}

// UntriedEmergency reports whether the job is a stop that has yet to be sent for the first time.
func (j *Job) UntriedEmergency() bool { return j.Asked.Emergency && j.Attempt.Epoch == 0 }

// Limited reports whether the job counts against its team's limits. One that needs no storage, or returns
// no task, does not: it is short, and mostly follows up on work that has been accepted.
func (j *Job) Limited() bool { return len(j.Step().Lanes) > 0 && !j.Asked.Synchronous }

// Task returns the task of Proxmox's that is running for the job, or "".
func (j *Job) Task() string {
	if j.State != Running || len(j.Tasks) == 0 {
		return ""
	}
	return j.Tasks[len(j.Tasks)-1]
}

// TimeQueued returns the time that the job has spent in the queue.
func (j *Job) TimeQueued(now time.Time) time.Duration {
	if j.State == Queued {
		return j.Waiting.Before + max(now.Sub(j.Waiting.Since), 0)
	}
	return j.Waiting.Before
}

// Start begins an attempt at the current step, which a replica is to send.
func (j *Job) Start(replica string, now time.Time) {
	j.Waiting.Before = j.TimeQueued(now)
	j.State = Sending
	j.Tries++
	j.Attempt = Attempt{Owner: replica, Epoch: j.Attempt.Epoch + 1, Sent: now, Phase: Allocating, PhaseSince: now}
}

// Begin records the task that Proxmox has started for the attempt. A client that has no task ID yet
// gets this one, unless Proxmox would call it finished before the job is. Then the client gets pvegate's own.
func (j *Job) Begin(task string) {
	upid, _ := pve.ParseUPID(task)
	j.Attempt.AsksHA = upid.AsksHA()
	if j.Attempt.AsksHA || len(j.Steps) > 1 {
		j.Reply.TaskID = cmp.Or(j.Reply.TaskID, j.Reply.IDToIssue)
	}
	if j.Reply.HasTask() {
		j.Note("running as " + task)
	} else {
		j.Reply.TaskID = task
	}
	j.State, j.Tasks, j.Attempt.LinesRead = Running, append(slices.Clip(j.Tasks), task), 0
}

// Requeue puts the job back in the queue, at its old place.
func (j *Job) Requeue(now time.Time, pause time.Duration) {
	j.State, j.Attempt.Owner, j.Attempt.Phase = Queued, "", ""
	j.Waiting.Since, j.Waiting.NotBefore = now, now.Add(pause)
}

// Finish ends the job. That gives up its locks and erases its secrets.
func (j *Job) Finish(end End) {
	if end.Outcome == Succeeded && !j.Reply.HasTask() && !j.Asked.Synchronous { // No task was found, but its client expects one.
		j.Reply.TaskID = j.Reply.IDToIssue
	}
	j.Waiting.Before = j.TimeQueued(end.At)
	j.State, j.End, j.Failure = Failed, end, End{}
	if end.Outcome == Succeeded {
		j.State = Done
	}
	j.Steps = slices.Clone(j.Steps)
	for i := range j.Steps {
		j.Steps[i].Sealed, j.Steps[i].Locks = nil, nil
	}
	j.Asked.Login, j.Attempt.Owner, j.Attempt.Phase, j.Control.Parked = "", "", "", false
}

// ByArrival orders jobs as they arrived.
func ByArrival(a, b *Job) int {
	return cmp.Or(a.Asked.At.Compare(b.Asked.At), strings.Compare(a.ID, b.ID))
}
