package core

import (
	"slices"
	"time"
)

// Records that were restored, or have lain still for long, may describe work that nobody
// wants any more, or that has been done and undone since. So their jobs are parked: each
// starts only once its client asks about it, or an operator says so.

const (
	aliveKey = "alive"
	// longStop is longer than a host takes to restart. aliveEvery must be well inside it.
	longStop   = 5 * time.Minute
	aliveEvery = time.Minute
)

// Restored parks every unfinished job. One that has started is still watched, but not sent again.
func (tx *Tx) Restored() { tx.parkWhere(func(*Job) bool { return true }) }

// NoteAlive shows that a replica is at work on the jobs, and parks those on which none has been for long.
func (tx *Tx) NoteAlive() {
	last := tx.get(aliveKey).Written
	if tx.Unfinished() == 0 || tx.Now.Sub(last) < aliveEvery {
		return
	}
	tx.parkWhere(func(j *Job) bool { return tx.Now.Sub(later(last, tx.get(JobKey(j.ID)).Written)) > longStop })
	tx.flag(aliveKey, longStop)
}

func (tx *Tx) parkWhere(chosen func(*Job) bool) {
	for _, j := range slices.Collect(tx.Jobs()) {
		if !j.Finished() && !j.Parked && j.TaskID != "" && chosen(j) { // Without a task ID it is dropped, or its client is still there.
			parked := *j
			parked.Parked = true
			tx.save(parked)
		}
	}
}

// AnyParked reports whether a job is queued and parked.
func (v View) AnyParked() bool {
	for j := range v.Jobs() {
		if j.Parked && j.State == Queued {
			return true
		}
	}
	return false
}

// Unpark lets a parked job start, and reports whether it was one.
func (tx *Tx) Unpark(id, why string) bool {
	j := tx.Job(id)
	if j == nil || !j.Parked {
		return false
	}
	wanted := *j
	wanted.Parked = false
	wanted.note("no longer parked: " + why)
	tx.save(wanted)
	return true
}

// meetParked keeps a new call from waiting behind parked ones. Its caller's own go ahead if it builds
// on them. Any other would take effect out of order, so it is cancelled.
func (tx *Tx) meetParked(j *Job) {
	for _, earlier := range tx.Writes(j.VMID) {
		buildsOn := earlier.Digest == j.Digest || (j.Effect == 0 && earlier.Effect != Removes)
		switch {
		case !earlier.Parked || j.GuestType == "":
		case earlier.Caller != j.Caller && earlier.Claims() && j.Claims(): // That is a conflict like any other.
		case earlier.Caller == j.Caller && buildsOn:
			tx.Unpark(earlier.ID, "its client has made another call on the guest")
		default:
			tx.Cancel(earlier.ID, "cancelled while it was parked, because a later call on the guest has come")
		}
	}
}
