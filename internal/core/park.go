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

// standsStill reports whether a job is parked and has not started. No other job waits for such a one.
func (j *Job) standsStill() bool { return j.Parked && j.State == Queued }

// AnyParked reports whether a job is queued and parked.
func (v View) AnyParked() bool {
	for j := range v.Jobs() {
		if j.standsStill() {
			return true
		}
	}
	return false
}

// Unpark lets a parked job start, with the earlier ones of its caller that it builds on. It reports whether it was parked.
func (tx *Tx) Unpark(id, why string) bool {
	j := tx.Job(id)
	if j == nil || !j.Parked {
		return false
	}
	wanted := *j
	wanted.Parked = false
	wanted.note("no longer parked: " + why)
	tx.save(wanted)
	for _, vmid := range j.Guests() {
		for _, earlier := range tx.Writes(vmid) {
			if earlier.Caller == j.Caller && byArrival(earlier, j) < 0 {
				tx.Unpark(earlier.ID, "a later job builds on it")
			}
		}
	}
	return true
}

// dropParked fails the parked writes on a guest that a new one is about to overtake. They are not
// started in its wake, since they may have run before: a restore would overwrite the guest again.
func (tx *Tx) dropParked(vmid int) {
	for _, earlier := range slices.Backward(tx.Writes(vmid)) {
		if j := tx.Job(earlier.ID); j.standsStill() {
			tx.fail(*j, ByGuest, "dropped while it was parked, because a later call on its guest has come")
		}
	}
}
