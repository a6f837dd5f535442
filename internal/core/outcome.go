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
	// StorageTimeout means that Proxmox gave up waiting for a storage's lock.
	StorageTimeout
	// Transient is an error that came before any change, and that a repeat may not meet.
	Transient
	// IDTaken means that the ID which the job claimed has another's guest.
	IDTaken
	// GuestChanged means that a guest is not the one that the call was meant for. Exit says which.
	GuestChanged
	GuestGone
	Unauthorized
	// NotSent means that this replica could not send the request, through no fault of the node's.
	NotSent
	// Unreachable means that the request surely did not reach the node. Exit is
	// Proxmox's word for that, if another node gave one.
	Unreachable
	// NoTrace means that the reply was lost, and the node shows no sign of the request.
	NoTrace
	// Unknown means that pvegate has given up finding out. Exit says why.
	Unknown
	// Obstructed means that the call must wait for Obstacle. Exit is Proxmox's refusal, if the call was sent.
	Obstructed
)

// Outcome reports the end of an attempt.
type Outcome struct {
	Result Result
	// Exit is Proxmox's exit status or error text.
	Exit     string
	Progress Progress
	// Storage is the one that timed out.
	Storage  Lane
	Obstacle Holder
	// Orphans names the disks that the attempt left behind.
	Orphans []string
	// Made and Freed name a volume that the attempt made for an ID with no guest, or deleted.
	Made, Freed string
	// Login is the digest of the credential that the attempt used, if that is known.
	Login string
}

// UnnamedDisk begins the name of an orphan whose log gave only its storage.
const UnnamedDisk = "a disk on "

// Conclude decides what a job does after an attempt: end, or queue again.
func (tx *Tx) Conclude(run Run, o Outcome) *Job {
	return tx.step(run, func(j Job) {
		if j.State == Running {
			tx.see(&j, o.Progress)
		}
		tx.meter(&j, Progress{})
		tx.noteVolumes(&j, o)
		switch o.Result {
		case Succeeded:
			tx.measure(&j, o.Progress.Disks)
			tx.end(j, "", o.Exit)
		case StorageTimeout:
			tx.contended(&j, o.Storage)
			tx.slowDown(&j)
			tx.retry(j, o, j.Repeatable)
		case Transient:
			tx.retry(j, o, true)
		case Obstructed:
			tx.obstructed(j, o)
		case IDTaken:
			tx.bypassed(j)
		case GuestChanged:
			tx.fail(j, ByGuest, o.Exit)
		case GuestGone:
			tx.end(j, ByAbsence, o.Exit)
		case Unauthorized:
			tx.revoked(j, o.Login)
		case NotSent, Unreachable:
			tx.undelivered(j, o)
		case NoTrace:
			tx.noTrace(j)
		case Unknown:
			tx.fail(j, ByUnknown, "outcome unknown: "+o.Exit)
		default:
			tx.end(j, ByProxmox, o.Exit)
		}
	})
}

// contended learns from a timeout on a storage's lock. No job of pvegate's holds it for
// that long, so other work does. And a job that did not expect to need it takes a turn next time.
func (tx *Tx) contended(j *Job, storage Lane) {
	if storage.Storage == "" {
		return
	}
	if h := (Holder{Lock: StorageLock(storage), Reason: Contended}); tx.stored(h) == nil || !tx.stored(h).Until.IsZero() {
		tx.hold(h, 5*tx.Policy.Backoff)
	}
	if !j.MayUse(storage.Storage) {
		j.Take(StorageLock(storage), !j.Repeatable)
	}
}

// mayRepeat is the one test that every repeat of a call which reached Proxmox must pass.
func (tx *Tx) mayRepeat(j *Job) bool {
	limit := tx.Policy.Attempts
	if j.Taskless() {
		limit = tx.Policy.TasklessAttempts
	}
	return j.Count < limit && !j.NoRepeat && j.Borrowed == nil && len(j.Orphans) == 0
}

// retry hides an error, if the attempt left nothing behind.
func (tx *Tx) retry(j Job, o Outcome, safe bool) {
	if !safe || j.Stop || !tx.mayRepeat(&j) {
		tx.end(j, ByProxmox, o.Exit)
		return
	}
	met := "a passing error"
	if o.Result == StorageTimeout {
		met = "a busy lock"
	}
	j.note(fmt.Sprintf("attempt %d met %s, and will be repeated: %s", j.Count, met, o.Exit))
	tx.total(0, 1)
	tx.reportJob(JobRetried, new(j), o.Exit)
	tx.requeue(j, tx.Policy.Backoff*time.Duration(min(1<<min(j.Count-1, 5), 30)), "after "+met)
}

// requeue puts a job back at its old place, unless nobody wants it any more.
func (tx *Tx) requeue(j Job, pause time.Duration, why string) {
	switch {
	case j.Stop:
		tx.fail(j, ByCancel, "cancelled before it could run")
	case j.TaskID == "" && j.WaitsAt == "":
		tx.fail(j, ByHangUp, hungUp)
	default:
		j.State, j.Owner, j.QueuedAt, j.NotBefore = Queued, "", tx.Now, tx.Now.Add(pause)
		tx.reportJob(JobRequeued, tx.save(j), why)
	}
}

// undelivered makes a job wait for its node, unless its client is better told now.
func (tx *Tx) undelivered(j Job, o Outcome) {
	// A call that has not been kept waiting hears of a dead node when it would have without pvegate.
	told := o.Exit != "" && j.TaskID == "" && (j.Taskless() || j.Waited < time.Second)
	outwaited := j.Taskless() && tx.Now.Sub(j.Created) > tx.Policy.ProxmoxWaitOf(tx.Policy.Client(j.Client))
	// A node that answers every probe and no request would otherwise keep the job for ever.
	if told || outwaited || j.Waited > tx.Policy.QueueWait {
		tx.fail(j, ByNode, fmt.Sprintf("node %s cannot be reached", j.Node))
		return
	}
	j.Count--
	if o.Result == NotSent {
		tx.requeue(j, tx.Policy.Backoff/4, "it was not sent in time")
		return
	}
	if down := (Holder{Lock: NodeLock(j.Node), Reason: NodeDown}); tx.stored(down) == nil {
		tx.hold(down, 0)
	}
	tx.requeue(j, tx.Policy.Backoff, "its node cannot be reached")
}

// noTrace sends only a new guest's request again: Proxmox refuses a second with one ID.
func (tx *Tx) noTrace(j Job) {
	if j.Effect != Makes || !tx.mayRepeat(&j) {
		tx.fail(j, ByUnknown, "outcome unknown: Proxmox's reply was lost, and it shows no trace of the request")
		return
	}
	if j.Untraced.IsZero() {
		j.Untraced = j.Sent
	}
	tx.requeue(j, 0, "Proxmox shows no trace of it")
}

// revoked fails all that waits on the same credential: each 401 costs a lane 3 s.
func (tx *Tx) revoked(j Job, refused string) {
	if refused != "" && refused != j.Login {
		tx.requeue(j, 0, "it has been given a newer ticket")
		return
	}
	const why = "Proxmox no longer accepts the credential that this request came with"
	tx.fail(j, ByCredential, why)
	for _, listed := range slices.Collect(tx.Jobs()) {
		if other := tx.Job(listed.ID); other.Login == j.Login && other.State == Queued {
			tx.fail(*other, ByCredential, why)
		}
	}
}
