package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
)

// Result reports the end of an attempt.
type Result struct {
	Outcome job.Outcome
	// Exit is Proxmox's exit status or error text.
	Exit     string
	Progress Progress
	// Storage is the one that timed out.
	Storage  job.Lane
	Obstacle locks.Obstacle
	// Orphans names the disks that the attempt left behind. They are on the node OrphansOn, or else on the step's.
	Orphans   []string
	OrphansOn string
	// LocksLeft has the "lock" that the attempt has left for good in the config of each of these guests.
	LocksLeft map[int]string
	// Met is the identity of the job's guest, if the attempt has learnt it.
	Met string
	// FoundOn is the node that has the guest, if the step's does not.
	FoundOn string
	// Made names a volume that the attempt made for an ID with no guest. Freed names one that it deleted.
	Made, Freed string
	// Login is the digest of the credential that the attempt used, if that is known.
	Login string
}

// UnnamedDisk begins the name of an orphan whose log gave only its storage.
const UnnamedDisk = "a disk on "

// Conclude decides what a job does after an attempt: end, or queue again.
func (tx *Tx) Conclude(run job.Run, o Result) *job.Job {
	return tx.ifOwned(run, func(j job.Job) {
		if j.State == job.Running {
			tx.see(&j, o.Progress)
		}
		tx.meter(&j, Progress{})
		tx.noteVolumes(&j, o)
		j.Met = cmp.Or(j.Met, o.Met)
		if o.FoundOn != "" && o.Outcome != job.Moved {
			tx.reportJob(event.GuestElsewhere, new(j), o.FoundOn)
		}
		for _, vmid := range slices.Sorted(maps.Keys(o.LocksLeft)) {
			tx.noteStaleLock(&j, locks.Obstacle{Lock: job.GuestLock(vmid), Reason: locks.GuestLocked, Word: o.LocksLeft[vmid]})
		}
		switch o.Outcome {
		case job.Succeeded:
			tx.measure(&j, o.Progress.Disks)
			for _, vmid := range j.Guests() {
				tx.Locks().ForgetStaleLock(vmid)
			}
			tx.end(j, job.Succeeded, o.Exit)
		case job.Moved:
			j.Follow(o.FoundOn)
			tx.requeue(j, 0, "its guest has moved")
		case job.StorageTimeout:
			tx.contended(&j, o.Storage)
			tx.slowDown(&j)
			tx.retry(j, o, j.Step().Repeatable)
		case job.Transient:
			tx.retry(j, o, true)
		case job.Obstructed:
			tx.obstructed(j, o)
		case job.IDTaken:
			tx.end(j, job.IDTaken, tx.IDs().Bypassed(&j).Error())
		case job.GuestChanged, job.WaitedTooLong, job.Cancelled:
			tx.fail(j, o.Outcome, o.Exit)
		case job.GuestGone:
			tx.end(j, job.GuestGone, o.Exit)
		case job.CredentialRefused:
			tx.revoked(j, o.Login)
		case job.NotSent, job.Unreachable:
			tx.undelivered(j, o)
		case job.NoTrace:
			tx.noTrace(j)
		case job.OutcomeUnknown:
			tx.fail(j, job.OutcomeUnknown, "outcome unknown: "+o.Exit)
		default:
			tx.end(j, job.FailedInProxmox, o.Exit)
		}
	})
}

// contended handles a timeout on a storage's lock. Our own jobs never hold it that long, so outside work is
// recorded as an obstacle. If the job had not asked for that lock, it does from now on.
func (tx *Tx) contended(j *job.Job, storage job.Lane) {
	if storage.Storage == "" {
		return
	}
	lock := job.StorageLock(storage)
	if known := tx.Locks().Obstacle(lock, locks.Contended); known == nil || !known.Until.IsZero() {
		tx.Locks().Obstruct(locks.Obstacle{Lock: lock, Reason: locks.Contended}, 5*tx.Policy.Backoff)
	}
	if !j.MayUse(storage.Storage) {
		j.Take(lock, !j.Step().Repeatable)
	}
}

// mayRepeat is the one test that every repeat of a call which reached Proxmox must pass.
func (tx *Tx) mayRepeat(j *job.Job) bool {
	limit := tx.Policy.Attempts
	if j.Synchronous() {
		limit = tx.Policy.TasklessAttempts
	}
	return j.Tries < limit && !j.Control.NoRepeat
}

// retry requeues the job after a pause if that is safe and it has attempts left. Otherwise the job fails.
func (tx *Tx) retry(j job.Job, o Result, safe bool) {
	if !safe || j.Control.Cancelled || !tx.mayRepeat(&j) {
		tx.end(j, job.FailedInProxmox, o.Exit)
		return
	}
	met := "a passing error"
	if o.Outcome == job.StorageTimeout {
		met = "a busy lock"
	}
	j.Note(fmt.Sprintf("attempt %d met %s, and will be repeated: %s", j.Tries, met, o.Exit))
	tx.reportJob(event.JobRetried, new(j), o.Exit)
	tx.requeue(j, tx.Policy.Backoff*time.Duration(min(1<<min(j.Tries-1, 5), 30)), "after "+met)
}

// requeue puts a job back at its old place, unless nobody wants it any more.
func (tx *Tx) requeue(j job.Job, pause time.Duration, why string) {
	switch {
	case j.Control.Cancelled:
		tx.fail(j, job.Cancelled, cmp.Or(j.Control.CancelledFor, "cancelled before it could run"))
	case j.Reply.Gone():
		tx.fail(j, job.Dropped, hungUp)
	default:
		j.Requeue(tx.Now, pause)
		tx.reportJob(event.JobRequeued, tx.save(j), why)
		if j.Claims() {
			tx.CallOff(j.Asked.VMID)
		}
	}
}

// undelivered requeues a job whose call never reached its node, or fails it if it should not wait.
func (tx *Tx) undelivered(j job.Job, o Result) {
	// A client that has not been queued gets the error at once, as it would without pvegate.
	told := o.Exit != "" && !j.Reply.HasTask() && (j.Synchronous() || j.Waiting.Before < time.Second)
	outwaited := j.Synchronous() && tx.Now.Sub(j.Asked.At) > tx.Policy.ProxmoxWaitOf(tx.Policy.Client(j.Asked.Client))
	// A node that answers every probe and no request would otherwise keep the job for ever.
	if told || outwaited || j.Waiting.Before > tx.Policy.QueueWait {
		tx.fail(j, job.NodeDown, fmt.Sprintf("node %s cannot be reached", j.Node()))
		return
	}
	j.Tries--
	if o.Outcome == job.NotSent {
		tx.requeue(j, tx.Policy.Backoff/4, "it was not sent in time")
		return
	}
	if lock := job.NodeLock(j.Node()); tx.Locks().Obstacle(lock, locks.NodeDown) == nil {
		tx.Locks().Obstruct(locks.Obstacle{Lock: lock, Reason: locks.NodeDown}, 0)
	}
	tx.requeue(j, tx.Policy.Backoff, "its node cannot be reached")
}

// noTrace handles a request that vanished. Only a job that makes a guest sends it again: Proxmox refuses
// a second guest with that ID, and the later steps each ask for a final state.
func (tx *Tx) noTrace(j job.Job) {
	if j.Asked.Effect != job.Makes || !tx.mayRepeat(&j) {
		tx.fail(j, job.OutcomeUnknown, "outcome unknown: Proxmox's reply was lost, and it shows no trace of the request")
		return
	}
	if j.Untraced.IsZero() {
		j.Untraced = j.Attempt.Sent
	}
	tx.requeue(j, 0, "Proxmox shows no trace of it")
}

// revoked fails the job and all queued jobs with the same credential, because Proxmox takes 3 s over each 401.
func (tx *Tx) revoked(j job.Job, refused string) {
	if refused != "" && refused != j.Asked.Login {
		tx.requeue(j, 0, "it has been given a newer ticket")
		return
	}
	const why = "Proxmox no longer accepts the credential that this request came with"
	tx.fail(j, job.CredentialRefused, why)
	for _, listed := range slices.Collect(tx.Jobs()) {
		if other := tx.Job(listed.ID); other.Asked.Login == j.Asked.Login && other.State == job.Queued {
			tx.fail(*other, job.CredentialRefused, why)
		}
	}
}

// noteVolumes records the volumes that an attempt has left to an ID, or taken from it.
func (tx *Tx) noteVolumes(j *job.Job, o Result) {
	for _, disk := range o.Orphans {
		disk = job.Clip(disk)
		j.Orphans = append(slices.Clip(j.Orphans), disk)
		j.Control.NoRepeat = true // Another attempt could leave another disk.
		node := cmp.Or(o.OrphansOn, j.Node())
		j.Note("left behind, to be removed by hand: " + disk + " (node " + node + ")")
		tx.reportJob(event.DiskOrphaned, new(*j), disk)
		tx.Events[len(tx.Events)-1].Node = node
		if j.Asked.Effect == job.Removes || (j.Asked.Effect == job.Makes && (o.Outcome != job.Succeeded || j.Step().Undo)) {
			tx.IDs().KeepVolume(j.Asked.VMID, j.Asked.Caller, "", disk)
		}
	}
	if o.Made != "" {
		tx.IDs().KeepVolume(j.Asked.VMID, j.Asked.Caller, j.Asked.Client, job.Clip(o.Made))
	}
	if o.Freed != "" {
		tx.IDs().ForgetVolume(j.Asked.VMID, func(volume string) bool { return volume == o.Freed })
		tx.reportJob(event.DiskFreed, new(*j), job.Clip(o.Freed))
	}
}
