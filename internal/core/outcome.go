package core

import (
	"fmt"
	"slices"
	"time"
)

// Result is how one attempt ended.
type Result int

// The results.
const (
	Succeeded Result = iota + 1
	// Errored is any failure that has no result of its own below.
	Errored
	StorageTimeout
	// GuestTimeout means that a clone could not lock its source or its new ID.
	GuestTimeout
	IDTaken
	GuestChanged
	GuestGone
	Unauthorized
	// NotSent means that the lease ran short before the request could leave.
	NotSent
	// NotStarted means that Proxmox failed to start the task, and changed nothing.
	NotStarted
	// Unreachable means that the request surely did not reach the node.
	Unreachable
	// NoTrace means that the reply was lost, and the node shows no sign of the request.
	NoTrace
	// Unknown means that pvegate has given up finding out. Exit says why.
	Unknown
)

// Outcome reports the end of an attempt.
type Outcome struct {
	Result Result
	// Exit is Proxmox's exit status or error text.
	Exit    string
	Sight   Sight
	Orphans []string
}

// Conclude decides what a job does after an attempt: end, or queue again.
func (tx *Tx) Conclude(run Run, o Outcome) *Job {
	j, ok := tx.owned(run)
	if !ok {
		return nil
	}
	if j.State == Running {
		tx.see(&j, o.Sight)
	}
	for _, disk := range o.Orphans {
		j.Orphans = append(slices.Clip(j.Orphans), disk)
		j.note("left behind, to be removed by hand: " + disk)
		tx.reportJob(DiskOrphaned, new(j), disk)
	}
	switch o.Result {
	case Succeeded:
		tx.measure(&j, o.Sight.Disks-j.Disks)
		tx.end(j, "", o.Exit)
	case StorageTimeout:
		tx.slowDown(&j)
		tx.retry(j, o)
	case GuestTimeout:
		tx.retry(j, o)
	case IDTaken:
		tx.bypassed(j)
	case GuestChanged:
		tx.fail(j, ByGuest, fmt.Sprintf("ID %d now names another guest, which was left alone", j.VMID))
	case GuestGone:
		tx.end(j, ByAbsence, o.Exit)
	case Unauthorized:
		tx.revoked(j)
	case NotSent:
		j.Attempts--
		tx.requeue(j, 0, "it was not sent in time")
	case NotStarted:
		if tx.spent(&j) {
			tx.end(j, ByProxmox, o.Exit)
		} else {
			tx.requeue(j, tx.Policy.Backoff, "Proxmox could not start its task")
		}
	case Unreachable:
		tx.unreachable(j)
	case NoTrace:
		tx.noTrace(j)
	case Unknown:
		tx.fail(j, ByUnknown, "outcome unknown: "+o.Exit)
	default:
		tx.end(j, ByProxmox, o.Exit)
	}
	return tx.Job(j.ID)
}

func (tx *Tx) spent(j *Job) bool {
	if j.Patience > 0 && j.UPID == "" {
		return j.Attempts >= tx.Policy.HeldAttempts
	}
	return j.Attempts >= tx.Policy.Attempts
}

// retry hides a lock timeout, if the attempt left nothing behind.
func (tx *Tx) retry(j Job, o Outcome) {
	if !j.Retries || len(o.Orphans) > 0 || j.Stop || j.Watcher != nil || tx.spent(&j) {
		tx.end(j, ByProxmox, o.Exit)
		return
	}
	j.note(fmt.Sprintf("attempt %d met a busy lock, and will be repeated: %s", j.Attempts, o.Exit))
	tx.total(0, 1)
	tx.reportJob(JobRetried, new(j), o.Exit)
	tx.requeue(j, tx.Policy.Backoff*time.Duration(min(1<<min(j.Attempts-1, 5), 30)), "after a lock timeout")
}

// requeue puts a job back at its old place, unless nobody wants it any more.
func (tx *Tx) requeue(j Job, pause time.Duration, why string) {
	switch {
	case j.Stop:
		tx.fail(j, ByCancel, "cancelled before it could run")
	case j.UPID == "" && j.Holder == "":
		tx.fail(j, ByHangUp, "dropped, because its client went away unanswered")
	default:
		j.State, j.Owner, j.QueuedAt, j.NotBefore = Queued, "", tx.Now, tx.Now.Add(pause)
		j.Turn, j.Blind = time.Time{}, time.Time{}
		tx.reportJob(JobRequeued, tx.save(j), why)
	}
}

func (tx *Tx) unreachable(j Job) {
	// A node that answers every probe and no request would otherwise keep the job for ever.
	if (j.Patience > 0 && j.UPID == "") || j.Waited > tx.Policy.QueueWait {
		tx.fail(j, ByNode, fmt.Sprintf("node %s cannot be reached", j.Node))
		return
	}
	if !tx.nodeDown(j.Node) {
		tx.flag(downKey(j.Node), 0)
	}
	j.Attempts--
	tx.requeue(j, tx.Policy.Backoff, "its node cannot be reached")
}

// noTrace sends only a new guest's request again: Proxmox refuses a second with one ID.
func (tx *Tx) noTrace(j Job) {
	if !j.Claims || j.Overwrites || j.Watcher != nil || tx.spent(&j) {
		tx.fail(j, ByUnknown, "outcome unknown: Proxmox's reply was lost, and it shows no trace of the request")
		return
	}
	if j.Unsure.IsZero() {
		j.Unsure = j.Sent
	}
	tx.requeue(j, 0, "Proxmox shows no trace of it")
}

// bypassed fails a job whose ID is another's. A client with a task ID may
// believe the guest its own for as long as it stays wedged, and delete it then.
func (tx *Tx) bypassed(j Job) {
	if j.UPID != "" && j.Client != WebUI {
		tx.guard(j.VMID, j.Caller, j.Client, Guard{Replaced: true}, tx.Now.Add(tx.Policy.FailedFor))
	} else {
		tx.guard(j.VMID, j.Caller, j.Origin, Guard{}, tx.Now)
	}
	tx.end(j, ByBypass, string(tx.Conflict(j.VMID, j.Caller, "someone took the ID without going through pvegate")))
}

// revoked fails all that waits on the same credential: each 401 costs a lane 3 s.
func (tx *Tx) revoked(j Job) {
	const why = "Proxmox no longer accepts the credential that this request came with"
	tx.fail(j, ByCredential, why)
	for _, other := range tx.Queue() {
		if now := tx.Job(other.ID); now.Login == j.Login && now.State == Queued {
			tx.fail(*now, ByCredential, why)
		}
	}
}
