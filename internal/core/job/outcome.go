package job

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// End is how a job has ended.
type End struct {
	Outcome Outcome `json:"outcome,omitempty"`
	// Exit is the task's exit status, as the client sees it.
	Exit string    `json:"exit,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// Undone means that the job failed, and its undo steps have taken back what it had done.
	Undone bool `json:"undone,omitempty"`
	// Slot is where the archive keeps a job that was refused.
	Slot string `json:"slot,omitempty"`
	// Excess is where it keeps one whose user has had its share of the archive.
	Excess string `json:"excess,omitempty"`
	// Troubles are those that a watched call was seen to meet.
	Troubles Troubles `json:"troubles,omitempty"`
	// Thinned means that the archive has dropped lines from the log.
	Thinned bool `json:"thinned,omitempty"`
}

// Troubles is a set of the things that pvegate exists to prevent.
type Troubles uint8

// The troubles. They are stored, so each keeps its bit.
const (
	// GivenTwice means that nextid had given the call's ID out more than once, and another call got it.
	GivenTwice Troubles = 1 << iota
	LockTimedOut
	GuestWasBusy
	LeftADisk
	// CouldNotTravel means that Proxmox refused a clone to another node.
	CouldNotTravel
	// LogUnread is no trouble. It means that the task's log could not be read whole, so the call may have met more.
	LogUnread
)

// Outcome is how an attempt or a job has ended. The log, the metrics, the history and the manual use these same words.
type Outcome string

// The outcomes with which a job can end.
const (
	Succeeded Outcome = "done"
	// FailedInProxmox means that Proxmox refused the call, or that its task failed.
	FailedInProxmox Outcome = "proxmox"
	// IDTaken means that someone who went round pvegate took the ID.
	IDTaken Outcome = "id-taken"
	// Cancelled means that a person, its owner's destroy of the guest, or a call that overtook it has ended the job.
	Cancelled Outcome = "cancelled"
	// Dropped means that its client went away before it had an answer.
	Dropped       Outcome = "dropped"
	WaitedTooLong Outcome = "waited-too-long"
	NodeDown      Outcome = "node-down"
	// CredentialRefused means that Proxmox no longer accepted the ticket or token.
	CredentialRefused Outcome = "credential"
	// GuestChanged means that what the call relied on had changed by its turn.
	GuestChanged Outcome = "guest-changed"
	// GuestGone means that the guest was gone when its destroy was sent.
	GuestGone Outcome = "guest-gone"
	// OutcomeUnknown means that the call may have run, and pvegate could not find out.
	OutcomeUnknown Outcome = "outcome-unknown"
	// NotAdmitted is for the history's entry about a call that got an error, and never became a job.
	NotAdmitted Outcome = "refused"
)

// The outcomes of an attempt after which the job may try again.
const (
	// StorageTimeout means that Proxmox gave up waiting for a storage's lock.
	StorageTimeout Outcome = "storage-timeout"
	// Transient is an error that came before any change, and that a repeat may not meet.
	Transient Outcome = "transient"
	// Obstructed means that the call must wait for something outside the queue, such as a backup's lock on its guest.
	Obstructed Outcome = "obstructed"
	// Moved means that the guest went to another node while the job waited.
	Moved Outcome = "moved"
	// NotSent means that this replica could not send the request, through no fault of the node's.
	NotSent Outcome = "not-sent"
	// Unreachable means that the request surely did not reach the node.
	Unreachable Outcome = "unreachable"
	// NoTrace means that the reply was lost, and the node shows no sign of the request.
	NoTrace Outcome = "no-trace"
)

// These two states appear only in the history, for calls that were refused or passed through.
const (
	// Refused means that the client got an error in place of a task.
	Refused State = "refused"
	// Sent means that the call passed through, and pvegate has not seen how it ended.
	Sent State = "sent"
)

// Standings lists what Standing returns.
var Standings = []State{Queued, Running, Done, Failed, Refused, Sent}

// Standing is the job's state as the history shows it.
func (j *Job) Standing() State {
	switch {
	case (j.End.Slot != "" || j.End.Troubles != 0) && !j.Reply.HasTask() && j.End.Outcome != OutcomeUnknown:
		return Refused
	case j.State == Done && j.End.Exit == "":
		return Sent
	case j.State == Sending:
		return Running
	}
	return j.State
}

// ArchiveKey is where a finished job is kept: under the task ID that its client may poll.
func (j *Job) ArchiveKey() string {
	return cmp.Or(j.End.Excess, j.Reply.TaskID, j.End.Slot, j.Reply.IDToIssue, j.ID)
}

// StandingNames lists the Standings for people.
func StandingNames() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(Standings), "[]"), " ", ", ")
}
