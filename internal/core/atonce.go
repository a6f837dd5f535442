package core

import (
	"strconv"
	"time"
)

// A write to an idle guest is sent at once, and is no job. If it starts a task, the call
// is kept, but nobody watches that task. It becomes a running job only when
// another job wants its guest, or when it turns out to need a repeat.

const (
	// sentAtOnceFor bounds how long such a call and its credential are kept. A task that
	// outlasts it is met like one that bypassed pvegate.
	sentAtOnceFor = 15 * time.Minute
	// inFlightFor outlasts the 30 s within which Proxmox answers.
	inFlightFor = time.Minute

	// sentAtOnce is the reason under which these count against their caller's share.
	sentAtOnce Reason = "sent-at-once"
)

// sentAtOnceKey keeps its prefix, since stores already have records under it.
func sentAtOnceKey(vmid int) string { return "dormant/" + strconv.Itoa(vmid) }

// SentAtOnce returns the last call that was sent at once to a guest, if its task may still run.
func (v View) SentAtOnce(vmid int) *Job { return v.get(sentAtOnceKey(vmid)).SentAtOnce }

// Idle reports whether no job and no holder has a guest or waits for it.
func (v View) Idle(vmid int) bool {
	for range v.HoldersOf(GuestLock(vmid)) {
		return false
	}
	return len(v.state.line(GuestLock(vmid), true))+len(v.state.line(GuestLock(vmid), false)) == 0
}

// KeepSentAtOnce records a call that was sent at once, at the time j.Created, and the task that it started.
func (tx *Tx) KeepSentAtOnce(j Job, task string) {
	j.State, j.TaskID, j.Tasks, j.Count, j.Name = Running, task, []string{task}, 1, clip(j.Name)
	j.LatestAttempt = LatestAttempt{Epoch: 1, Sent: j.Created, Phase: Allocating, PhaseSince: j.Created}
	if tx.Remember(j); tx.Job(j.ID) != nil || (tx.SentAtOnce(j.VMID) == nil && !tx.hasShareFor(j.Caller, sentAtOnce)) {
		return
	}
	tx.put(sentAtOnceKey(j.VMID), Record{SentAtOnce: &j, Expires: tx.Now.Add(sentAtOnceFor)})
	if tx.waiterFor(GuestLock(j.VMID)) != nil {
		tx.StartWatching(j.VMID)
	}
}

// StartWatching makes a job of the call that was sent at once to a guest, if there is one.
func (tx *Tx) StartWatching(vmid int) {
	if d := tx.SentAtOnce(vmid); d != nil {
		j := *d
		j.Owner = tx.Replica
		tx.remove(sentAtOnceKey(vmid))
		tx.reportJob(JobStarted, tx.save(j), "it was sent at once, and is now watched")
	}
}

// Forget drops the calls sent at once whose tasks are known to have ended.
func (tx *Tx) Forget(ended map[int]string) {
	for vmid, task := range ended {
		if j := tx.SentAtOnce(vmid); j != nil && j.TaskID == task {
			tx.remove(sentAtOnceKey(vmid))
		}
	}
}

// InFlightOn describes a call that this replica has sent at once.
func InFlightOn(vmid int, replica string) *Holder {
	return &Holder{Lock: GuestLock(vmid), Reason: InFlight, Detail: replica}
}

// NoteInFlight makes jobs wait for such a call.
func (tx *Tx) NoteInFlight(vmid int) { tx.hold(*InFlightOn(vmid, tx.Replica), inFlightFor) }
