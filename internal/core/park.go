package core

import (
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// After a restore from backup or a long stop, the stored jobs may no longer be wanted, or may already have run.
// So they are parked: each starts only when its client asks about it, or an operator releases it.

const (
	// longStop is longer than a host takes to restart. aliveEvery must be well inside it.
	longStop   = 5 * time.Minute
	aliveEvery = time.Minute
	// readWithin is how soon a client that polls has read that its task has ended.
	readWithin = 3 * time.Second
)

// alive is written now and then while there are jobs, by any replica.
var alive = record.Define[record.Flag]("alive")

// Restored parks every unfinished job. One that has started is still watched, but not sent again.
// None is undone, since it may have ended after the backup was made, and its guest be in use.
func (tx *Tx) Restored() {
	for _, j := range slices.Collect(tx.Jobs()) {
		tx.forbidUndo(j.ID)
	}
	tx.parkWhere(func(*job.Job) bool { return true })
}

// NoteAlive records that a replica is running. It first parks the jobs that no replica has attended to for longStop.
func (tx *Tx) NoteAlive() {
	last := alive.Record(tx.Records(), "").Written
	if tx.Unfinished() == 0 || tx.Now.Sub(last) < aliveEvery {
		return
	}
	tx.parkWhere(func(j *job.Job) bool { return tx.Now.Sub(record.Later(last, tx.Stored(j))) > longStop })
	alive.Put(tx.Batch, "", record.Flag{})
}

func (tx *Tx) parkWhere(chosen func(*job.Job) bool) {
	for _, j := range slices.Collect(tx.Jobs()) {
		if !j.Finished() && !j.Control.Parked && j.Reply.HasTask() && chosen(j) { // Without a task ID it is dropped, or its client is still there.
			parked := *j
			parked.Control.Parked = true
			tx.save(parked)
		}
	}
}

// AnyParked reports whether a job is queued and parked.
func (v View) AnyParked() bool {
	for j := range v.Jobs() {
		if j.StandsStill() {
			return true
		}
	}
	return false
}

// Unpark lets a parked job start, with the earlier ones of its caller that it builds on. It reports whether it was parked.
func (tx *Tx) Unpark(id, why string) bool {
	j := tx.Job(id)
	if j == nil || !j.Control.Parked {
		return false
	}
	wanted := *j
	wanted.Control.Parked = false
	if j.Asked.Effect == job.Makes { // It may have run since these records were saved. If its ID is taken, that task is looked for.
		wanted.Untraced = j.Asked.At
	}
	wanted.Note("no longer parked: " + why)
	tx.save(wanted)
	for _, vmid := range j.Guests() {
		for _, earlier := range tx.Locks().Writes(vmid) {
			if earlier.Asked.Caller == j.Asked.Caller && job.ByArrival(earlier, j) < 0 {
				tx.Unpark(earlier.ID, "a later job builds on it")
			}
		}
	}
	return true
}

// AwaitedInList returns the parked jobs that a client must be waiting for when it reads a node's task list. It
// returns none if the client has an active or just finished job there, which would explain the read.
func (v View) AwaitedInList(caller, client, node string) (parked []*job.Job) {
	for j := range v.Jobs() {
		switch {
		case j.Asked.Caller != caller || j.Asked.Client != client || j.Asked.Node != node || !j.Reply.HasTask():
		case j.StandsStill():
			parked = append(parked, j)
		case !j.Control.Parked && (!j.Finished() || v.Now.Sub(j.End.At) < readWithin):
			return nil
		}
	}
	return parked
}

// dropParked fails a guest's parked writes when a new write arrives. Running them would be unsafe, since they
// may have run before: a restore would overwrite the guest again.
func (tx *Tx) dropParked(vmid int) {
	for _, earlier := range slices.Backward(tx.Locks().Writes(vmid)) {
		if tx.Job(earlier.ID).StandsStill() {
			tx.forbidUndo(earlier.ID)
			tx.fail(*tx.Job(earlier.ID), job.GuestChanged, "dropped while it was parked, because a later call on its guest has come")
		}
	}
}
