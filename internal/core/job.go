package core

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// JobState is a step in a job's life. Each is stored before it is acted on.
//
//	queued → sending → running → done or failed
//	   ↑________|_________|  (not sent, or a lock timeout)
type JobState string

// The states.
const (
	Queued  JobState = "queued"
	Sending JobState = "sending"
	Running JobState = "running"
	Done    JobState = "done"
	Failed  JobState = "failed"
)

// Class decides who goes first in a lane.
type Class int

// The classes, in order.
const (
	// Short work ignores the copy cap too. Its clients wait as little as 30 s.
	Short Class = iota + 1
	// Prompt work has a person waiting.
	Prompt
	Bulk
)

// Cause says why a job failed.
type Cause string

// The causes.
const (
	// ByProxmox means that Proxmox refused the call or its task failed.
	ByProxmox Cause = "proxmox"
	// ByBypass means that someone who went round pvegate took the ID.
	ByBypass     Cause = "id-taken"
	ByCancel     Cause = "cancelled"
	ByHangUp     Cause = "dropped"
	ByWait       Cause = "waited-too-long"
	ByNode       Cause = "node-down"
	ByCredential Cause = "credential"
	ByGuest      Cause = "guest-changed"
	ByAbsence    Cause = "guest-gone"
	ByUnknown    Cause = "outcome-unknown"
)

// Job is one call that needs a claim or a turn.
type Job struct {
	ID string `json:"id"`
	// Kind is the call's name in the route table.
	Kind   string `json:"kind"`
	Caller string `json:"caller"`
	Client string `json:"client"`
	Origin string `json:"origin,omitempty"`
	Node   string `json:"node"`
	// GuestType is "qemu" or "lxc", or empty for a call about a volume.
	GuestType string `json:"guest_type,omitempty"`
	// VMID is the guest that the job makes or changes, and Source a clone's original.
	VMID   int    `json:"vmid,omitempty"`
	Source int    `json:"source,omitempty"`
	Name   string `json:"name,omitempty"`
	Lanes  []Lane `json:"lanes,omitempty"`
	Class  Class  `json:"class"`

	Claims bool `json:"claims,omitempty"`
	// Overwrites marks a forced restore, which claims an ID that may be in use.
	Overwrites bool `json:"overwrites,omitempty"`
	Destroys   bool `json:"destroys,omitempty"`
	// Retries means that an attempt which times out on a lock leaves nothing behind.
	Retries bool `json:"retries,omitempty"`
	// Patience marks a call that cannot take an issued task ID. It waits this
	// long for a turn, and then goes without one.
	Patience time.Duration `json:"patience,omitempty"`
	// Identity is that of the guest which the call was meant for.
	Identity string `json:"identity,omitempty"`

	// Request is the call and its credential, sealed. It is erased at the end.
	Request []byte `json:"request,omitempty"`
	// Watcher is a poller's sealed credential, once the job's own has expired.
	Watcher []byte `json:"watcher,omitempty"`
	// Digest recognises a repeat of the request, and Login its credential.
	Digest string `json:"digest,omitempty"`
	Login  string `json:"login,omitempty"`

	// Spare is the task ID to issue if the client cannot wait for a real one.
	Spare string `json:"spare"`
	// UPID is the client's task ID: Spare or the first attempt's. Once it is set
	// the job is promised.
	UPID string `json:"upid,omitempty"`
	// Holder is the replica on which the client is waiting for its answer.
	Holder string `json:"holder,omitempty"`
	// Unanswered means that the client went away without one.
	Unanswered bool `json:"unanswered,omitempty"`
	// Seen means that the client has read how the job ended.
	Seen bool `json:"seen,omitempty"`

	State JobState `json:"state"`
	// Round spaces one caller's jobs out so that callers take turns.
	Round int `json:"round"`
	// Owner is the replica that sends or watches the job. Epoch changes with it.
	Owner string `json:"owner,omitempty"`
	Epoch int    `json:"epoch,omitempty"`
	// Inherited marks a job whose earlier owner may have sent it.
	Inherited bool `json:"inherited,omitempty"`
	Attempts  int  `json:"attempts,omitempty"`
	// Tasks lists Proxmox's tasks for the job. While running, the last is current.
	Tasks []string `json:"tasks,omitempty"`
	// Stop means that no further attempt may start.
	Stop bool `json:"stop,omitempty"`

	Created   time.Time     `json:"created"`
	QueuedAt  time.Time     `json:"queued_at"`
	NotBefore time.Time     `json:"not_before,omitzero"`
	Waited    time.Duration `json:"waited,omitempty"`
	Sent      time.Time     `json:"sent,omitzero"`
	// Unsure is when an attempt was sent of which no trace has been found.
	Unsure time.Time `json:"unsure,omitzero"`
	// Turn is when the job last began to allocate, and zero while it copies.
	Turn time.Time `json:"turn,omitzero"`
	// Blind is when pvegate lost sight of the task. Such a job holds no lane.
	Blind time.Time `json:"blind,omitzero"`
	// NeedsWatcher means that Proxmox no longer accepts the job's credential.
	NeedsWatcher bool      `json:"needs_watcher,omitempty"`
	Ended        time.Time `json:"ended,omitzero"`

	// Log covers all attempts, without the closing line. Read counts the lines
	// of the current task that are in it.
	Log     []string `json:"log,omitempty"`
	Read    int      `json:"read,omitempty"`
	Disks   int      `json:"disks,omitempty"`
	Percent float64  `json:"percent,omitempty"`

	// Exit is the task's exit status, as the client sees it.
	Exit    string   `json:"exit,omitempty"`
	Cause   Cause    `json:"cause,omitempty"`
	Orphans []string `json:"orphans,omitempty"`
}

// Finished reports whether the job has ended.
func (j *Job) Finished() bool { return j.State == Done || j.State == Failed }

// Task returns the real task that is running now, if any.
func (j *Job) Task() string {
	if j.State != Running {
		return ""
	}
	return j.Tasks[len(j.Tasks)-1]
}

// Wait returns the time that the job has spent queued.
func (j *Job) Wait(now time.Time) time.Duration {
	if j.State == Queued {
		return j.Waited + max(now.Sub(j.QueuedAt), 0)
	}
	return j.Waited
}

// ArchiveKey is where a finished job is kept: under the ID that its client polls.
func (j *Job) ArchiveKey() string { return cmp.Or(j.UPID, j.ID) }

// LaneNames lists the job's lanes for people.
func (j *Job) LaneNames() string {
	names := make([]string, len(j.Lanes))
	for i, lane := range j.Lanes {
		names[i] = lane.String()
	}
	return strings.Join(names, ", ")
}

// queue groups the jobs that wait for the same things and start in order, so
// the scheduler need only look at the first of each.
func (j *Job) queue() string {
	if j.Patience > 0 {
		return j.ID
	}
	return fmt.Sprint(j.Class, " ", j.Node, " ", j.Caller, " ", j.LaneNames())
}

func startOrder(a, b *Job) int {
	return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Round, b.Round), a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID))
}
