package core

import (
	"cmp"
	"strings"
	"time"
)

// Job is one call that had to claim an ID or wait for a lock. It is three
// records: what was asked, how its client is being answered, and its attempts.
type Job struct {
	ID    string   `json:"id"`
	State JobState `json:"state"`
	Request
	Answer
	Attempts
}

// JobState is a step in a job's life. Each is stored before it is acted on.
//
//	queued → sending → running → done or failed
//	   ↑________|_________|  (an error that a repeat can cure)
type JobState string

// The states.
const (
	Queued  JobState = "queued"
	Sending JobState = "sending"
	Running JobState = "running"
	Done    JobState = "done"
	Failed  JobState = "failed"
)

// Request is what was asked. Package rules fills it in.
type Request struct {
	// Kind is the call's name in the table of routes.
	Kind   string `json:"kind"`
	Caller string `json:"caller"`
	Client string `json:"client"`
	// Origin tells apart, roughly, the programs that share a caller.
	Origin  string    `json:"origin,omitempty"`
	Created time.Time `json:"created"`

	Node string `json:"node"`
	// GuestType is "qemu" or "lxc", or empty for a call about a volume.
	GuestType string `json:"guest_type,omitempty"`
	// VMID is the guest that the job makes or changes, and Source one that it copies.
	VMID   int    `json:"vmid,omitempty"`
	Source int    `json:"source,omitempty"`
	Name   string `json:"name,omitempty"`
	Effect Effect `json:"-"`
	// Home is the node that the job leaves its guest on, if that is not Node.
	Home  string `json:"home,omitempty"`
	Touch Touch  `json:"touch,omitzero"`
	// Emergency means a stop or a reset, which passes all that is queued for its guest.
	Emergency bool `json:"emergency,omitempty"`
	// Immediate means that the job is admitted only if it can start at once. Its call then needs no judging: Proxmox does that.
	Immediate bool `json:"immediate,omitempty"`
	// Doubtful means that Proxmox may refuse the call, so it cancels no other before it has run.
	Doubtful bool `json:"doubtful,omitempty"`
	// Settings names those that the call changes, for the history. It has none of their values.
	Settings string `json:"settings,omitempty"`
	// Lasting means that the job matters even if its guest is removed next, as a backup does.
	Lasting bool `json:"lasting,omitempty"`
	// Identity is that of the guest which the call was meant for, if it is known.
	Identity string `json:"identity,omitempty"`

	// Locks are what the job waits for, and Lanes where people are shown it.
	Locks []Need `json:"locks,omitempty"`
	Lanes []Lane `json:"lanes,omitempty"`
	Class Class  `json:"class"`
	// Repeatable means that an attempt which times out on a storage's lock leaves nothing behind.
	Repeatable bool `json:"retries,omitempty"`

	// Sealed is the call and its credential, encrypted. It is erased at the end.
	Sealed []byte `json:"request,omitempty"`
	// Digest recognises a duplicate of the request, and Login its credential.
	Digest string `json:"digest,omitempty"`
	Login  string `json:"login,omitempty"`
}

// Effect is what a job does to the ID of its guest. Most jobs have none.
type Effect int

// The effects.
const (
	// Makes gives a free ID a guest.
	Makes Effect = iota + 1
	// Replaces gives an ID a guest, whether it has one or not.
	Replaces
	// Removes takes an ID's guest away.
	Removes
)

// Claims reports whether the job keeps all others from making a guest with its ID.
func (r *Request) Claims() bool { return r.Effect == Makes || r.Effect == Replaces }

// MayEndOn reports whether the job may leave its guest on a node. One that does not say what it changes may leave it on any.
func (r *Request) MayEndOn(node string) bool {
	return cmp.Or(r.Home, r.Node) == node || r.Touch.Changes == 0
}

// Class orders one caller's own jobs.
type Class int

// The classes.
const (
	// Short work copies nothing, and its clients wait as little as 30 s.
	Short Class = iota + 1
	// Prompt work has a person waiting.
	Prompt
	Bulk
)

// Answer is how the job's client is being answered.
type Answer struct {
	// IDToIssue is the task ID to issue if the client cannot wait for a real one.
	IDToIssue string `json:"spare"`
	// TaskID is the one that the client polls: IDToIssue, or the first attempt's. From
	// the moment that it is set, the job runs whatever becomes of its client.
	TaskID string `json:"upid,omitempty"`
	// TurnWait is zero unless the call returns no task, so that its client must be kept waiting. It is
	// how long that client can wait for its turn. After that the job waits only behind other such calls.
	TurnWait time.Duration `json:"patience,omitempty"`
	// WaitsAt is the replica at which the client is waiting for its answer.
	WaitsAt string `json:"holder,omitempty"`
	// Unanswered means that the client went away without one.
	Unanswered bool `json:"unanswered,omitempty"`
	// GivenUp means that the client has stopped waiting for the task, and so may ask for the same guest again.
	GivenUp bool `json:"given_up,omitempty"`
	// Seen means that the client has read how the job ended.
	Seen bool `json:"seen,omitempty"`
}

// Taskless reports whether the client can only be answered with the call's result.
func (a *Answer) Taskless() bool { return a.TurnWait > 0 && a.TaskID == "" }

// Attempts is what has been done about the job so far.
type Attempts struct {
	LatestAttempt
	Count int `json:"attempts,omitempty"`
	// Tasks lists Proxmox's tasks for the job. While it runs, the last is current.
	Tasks []string `json:"tasks,omitempty"`
	// Stop means that no further attempt may start.
	Stop bool `json:"stop,omitempty"`
	// Parked means that none may until someone shows that the job is still wanted.
	Parked bool `json:"parked,omitempty"`
	// Awaited means that another call waits for the job, which therefore goes before its caller's others.
	Awaited bool `json:"awaited,omitempty"`
	// NoRepeat means that the present attempt is the last: the request was not kept, or a later call has built on this attempt.
	NoRepeat bool `json:"no_repeat,omitempty"`
	// Untraced is when an attempt was sent of which no trace has been found.
	Untraced time.Time `json:"unsure,omitzero"`
	// BusySince is when it first found its guest locked by someone else.
	BusySince time.Time `json:"busy_since,omitzero"`
	// Borrowed is another caller's sealed credential, once the job's own has died.
	// It serves to watch the task, and never to send the call.
	Borrowed []byte `json:"watcher,omitempty"`

	// Waited is the time spent queued before QueuedAt.
	Waited    time.Duration `json:"waited,omitempty"`
	QueuedAt  time.Time     `json:"queued_at"`
	NotBefore time.Time     `json:"not_before,omitzero"`

	// Log covers all attempts, without the closing line.
	Log   []string  `json:"log,omitempty"`
	Ended time.Time `json:"ended,omitzero"`
	// Exit is the task's exit status, as the client sees it.
	Exit    string   `json:"exit,omitempty"`
	Cause   Cause    `json:"cause,omitempty"`
	Orphans []string `json:"orphans,omitempty"`
	// Slot is where the archive keeps a job that was refused. Thinned means that it has dropped progress lines from the log.
	Slot    string `json:"slot,omitempty"`
	Thinned bool   `json:"thinned,omitempty"`
}

// Cause says why a job failed.
type Cause string

// The causes.
const (
	// ByProxmox means that Proxmox refused the call or its task failed.
	ByProxmox Cause = "proxmox"
	// ByBypass means that someone who went round pvegate took the ID.
	ByBypass     Cause = "id-taken"
	ByCancel     Cause = "cancelled"       // By a person, or by its owner's destroy of the guest.
	ByHangUp     Cause = "dropped"         // Its client went away before it had an answer.
	ByWait       Cause = "waited-too-long" // It was queued for longer than QueueWait.
	ByNode       Cause = "node-down"
	ByCredential Cause = "credential"      // Proxmox no longer accepted the ticket or token.
	ByGuest      Cause = "guest-changed"   // The ID of a call that had waited had come to name another guest.
	ByAbsence    Cause = "guest-gone"      // The guest was gone when its destroy was sent.
	ByUnknown    Cause = "outcome-unknown" // It may have run, and pvegate could not find out.
)

// Finished reports whether the job has ended.
func (j *Job) Finished() bool { return j.State == Done || j.State == Failed }

// Task returns the real task that is running now, if any.
func (j *Job) Task() string {
	if j.State != Running || len(j.Tasks) == 0 {
		return ""
	}
	return j.Tasks[len(j.Tasks)-1]
}

// AsIfDirect reports whether the job has so far gone just as it would have without pvegate: sent on arrival, and once.
func (j *Job) AsIfDirect() bool {
	return j.Immediate && j.Count == 1 && j.Waited == 0 && len(j.Tasks) <= 1 && j.TaskID != j.IDToIssue
}

// Uneventful reports whether a job has ended just as its call would have without pvegate. Nobody need be told of such a one.
func (j *Job) Uneventful() bool { return j.Finished() && j.AsIfDirect() && (j.Cause == "" || j.Cause == ByProxmox) }

// Quiet reports whether the job's task runs, and Proxmox can answer for it.
func (j *Job) Quiet() bool { return j.State == Running && j.AsIfDirect() }

// Wait returns the time that the job has spent queued.
func (j *Job) Wait(now time.Time) time.Duration {
	if j.State == Queued {
		return j.Waited + max(now.Sub(j.QueuedAt), 0)
	}
	return j.Waited
}

// ArchiveKey is where a finished job is kept: under the task ID that its client may poll.
func (j *Job) ArchiveKey() string { return cmp.Or(j.TaskID, j.Slot, j.IDToIssue, j.ID) }

// LaneNames lists the job's lanes for people.
func (j *Job) LaneNames() string {
	names := make([]string, len(j.Lanes))
	for i, lane := range j.Lanes {
		names[i] = lane.String()
	}
	return strings.Join(names, ", ")
}

func byArrival(a, b *Job) int {
	return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID))
}
