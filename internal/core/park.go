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
	// readWithin is how soon a client that polls has read that its task has ended.
	readWithin = 3 * time.Second
)

// Restored parks every unfinished job. One that has started is still watched, but not sent again.
func (tx *Tx) Restored() { tx.parkWhere(func(*Job) bool { return true }) }

// NoteAlive shows that a replica is at work on the jobs, and parks those on which none has been for long.
func (tx *Tx) NoteAlive() {
	last := tx.state.records[aliveKey] // It counts even if it has expired.
	if tx.Unfinished() == 0 || (last != nil && tx.Now.Sub(last.Written) < aliveEvery) {
		return
	}
	// The first release kept no such record. A job that has waited for long is then no sign of a stop.
	if last != nil {
		tx.parkWhere(func(j *Job) bool { return tx.Now.Sub(later(last.Written, tx.get(JobKey(j.ID)).Written)) > longStop })
	}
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
	if j.Effect == Makes { // It may have run since these records were saved. If its ID is taken, that task is looked for.
		wanted.Untraced = j.Created
	}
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

// AwaitedInList returns the parked jobs that a client is asking about when it reads a node's list of tasks.
// The list names no task, so there are none while the client has another job there that explains the read.
func (v View) AwaitedInList(caller, client, node string) (parked []*Job) {
	for j := range v.Jobs() {
		switch {
		case j.Caller != caller || j.Client != client || j.Node != node || j.TaskID == "":
		case j.standsStill():
			parked = append(parked, j)
		case !j.Parked && (!j.Finished() || v.Now.Sub(j.Ended) < readWithin):
			return nil
		}
	}
	return parked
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
