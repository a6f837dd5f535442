package core

import (
	"strconv"
	"time"
)

// A write to an idle guest is sent at once, and is no job. If it starts a task, it is
// kept as a dormant one, which nobody watches. It is woken, and becomes a running
// job, when another job wants its guest or when it turns out to need a repeat.

const (
	// dormantFor bounds how long such a call and its credential are kept. A task that
	// outlasts it is met like one that bypassed pvegate.
	dormantFor = 15 * time.Minute
	// inFlightFor outlasts the 30 s within which Proxmox answers.
	inFlightFor = time.Minute

	// dormant is the reason under which these count against their caller's share.
	dormant Reason = "dormant"
)

func dormantKey(vmid int) string { return "dormant/" + strconv.Itoa(vmid) }

// Dormant returns the last call that was passed on to a guest, if its task may still run.
func (v View) Dormant(vmid int) *Job { return v.get(dormantKey(vmid)).Dormant }

// Idle reports whether no job and no holder has a guest or waits for it.
func (v View) Idle(vmid int) bool {
	for range v.HoldersOf(GuestLock(vmid)) {
		return false
	}
	return len(v.state.line(GuestLock(vmid), true))+len(v.state.line(GuestLock(vmid), false)) == 0
}

// KeepDormant records a call that was sent at once, at the time j.Created, and the task that it started.
func (tx *Tx) KeepDormant(j Job, task string) {
	j.State, j.TaskID, j.Tasks, j.Count, j.Name = Running, task, []string{task}, 1, clip(j.Name)
	j.LatestAttempt = LatestAttempt{Epoch: 1, Sent: j.Created, Phase: Allocating, PhaseSince: j.Created}
	if tx.Remember(j); tx.Job(j.ID) != nil || (tx.Dormant(j.VMID) == nil && !tx.hasShareFor(j.Caller, dormant)) {
		return
	}
	tx.put(dormantKey(j.VMID), Record{Dormant: &j, Expires: tx.Now.Add(dormantFor)})
	if tx.waiterFor(GuestLock(j.VMID)) != nil {
		tx.Wake(j.VMID)
	}
}

// Wake makes a job of a guest's dormant call, if it has one.
func (tx *Tx) Wake(vmid int) {
	if d := tx.Dormant(vmid); d != nil {
		j := *d
		j.Owner = tx.Replica
		tx.remove(dormantKey(vmid))
		tx.reportJob(JobStarted, tx.save(j), "it was sent at once, and is now watched")
	}
}

// Forget drops the dormant calls whose tasks are known to have ended.
func (tx *Tx) Forget(ended map[int]string) {
	for vmid, task := range ended {
		if j := tx.Dormant(vmid); j != nil && j.TaskID == task {
			tx.remove(dormantKey(vmid))
		}
	}
}

// InFlightOn describes a call that this replica has sent at once.
func InFlightOn(vmid int, replica string) *Holder {
	return &Holder{Lock: GuestLock(vmid), Reason: InFlight, Detail: replica}
}

// NoteInFlight makes jobs wait for such a call.
func (tx *Tx) NoteInFlight(vmid int) { tx.hold(*InFlightOn(vmid, tx.Replica), inFlightFor) }
