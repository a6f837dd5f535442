package core

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
)

// fail ends the current step with an error of pvegate's own.
func (tx *Tx) fail(j job.Job, outcome job.Outcome, why string) { tx.end(j, outcome, "pvegate: "+why) }

// end ends the current step. The job then queues for its next step or an undo step, or finishes if there is none.
func (tx *Tx) end(j job.Job, outcome job.Outcome, exit string) {
	end, over := j.Advance(job.End{Outcome: outcome, Exit: job.Clip(exit), At: tx.Now})
	if !over {
		tx.requeue(j, 0, "for its next step")
		return
	}
	if (end.Outcome == job.FailedInProxmox || end.Outcome == job.IDTaken) && !j.Reply.HasTask() && len(j.Tasks) == 0 {
		end.Slot = tx.nextSlot(refusals, refusalPrefix, j.Asked.Caller)
	} else if j.AsIfDirect() { // Nobody needs it by its task ID, for which Proxmox can answer.
		end.Excess = tx.excessSlot(j.Asked.Caller)
	}
	withLocks := j
	j.Finish(end)
	decision := event.JobFailed
	if j.State == job.Done {
		decision = event.JobDone
	}
	tx.reportJob(decision, tx.save(j), end.Exit)
	if j.Tries > 0 && (end.Outcome == job.Succeeded || end.Outcome == job.OutcomeUnknown) {
		tx.Overtook(&withLocks)
	}
	switch {
	case j.Claims():
		tx.IDs().EndClaim(&j)
		tx.spareRemovals(&j)
	case j.Asked.Effect == job.Removes:
		tx.IDs().EndRemoval(&j)
	case j.State == job.Done && j.Asked.Home != "" && j.Asked.Home != j.Node():
		tx.leadAlong(&j)
	}
}

// leadAlong has the jobs that waited for a migration follow its guest. They have stood in one line with it, so it is the
// same guest, even where they cannot tell that by its settings. A destroy does not follow, and what comes after it is
// for another guest. What comes after a migration back stays too. But an emergency overtakes both, and so follows.
func (tx *Tx) leadAlong(migration *job.Job) {
	onlyStops := false
	for _, listed := range slices.Clone(tx.Locks().Writes(migration.Asked.VMID)) {
		j := *tx.Job(listed.ID)
		onlyStops = onlyStops || j.Asked.Effect != ""
		waited := j.Unstarted() && j.Node() == migration.Node() && j.Asked.GuestType == migration.Asked.GuestType && job.ByArrival(migration, &j) < 0
		if waited && (j.Asked.Emergency || !onlyStops) {
			j.Follow(migration.EndsOn())
			tx.save(j)
		}
		onlyStops = onlyStops || j.Brings(migration.Asked.VMID, migration.Node())
	}
}

// spareRemovals ends the queued destroys of a guest that was certainly never made, or has been undone. They have nothing to do, and
// could hit someone else's guest with that ID.
func (tx *Tx) spareRemovals(making *job.Job) {
	taskFailed := making.End.Outcome == job.FailedInProxmox && len(making.Tasks) > 0
	mayHaveLeftOne := (taskFailed || making.At > 0 || making.End.Outcome == job.OutcomeUnknown) && !making.End.Undone
	if making.State == job.Done || making.Asked.Effect == job.Replaces || mayHaveLeftOne {
		return
	}
	for _, j := range tx.Locks().Writes(making.Asked.VMID) {
		switch {
		case j.Asked.Effect != job.Removes || j.State != job.Queued || j.Asked.Caller != making.Asked.Caller || job.ByArrival(j, making) < 0:
		// It is no success if Proxmox might have refused it, or if the guest that was to make way may still be there.
		case j.Asked.Doubtful, making.Asked.Doubtful:
			tx.fail(*j, job.GuestGone, nothingToDestroy)
		default:
			spared := *j
			spared.Note(nothingToDestroy)
			tx.end(spared, job.Succeeded, "OK")
		}
	}
}

const nothingToDestroy = "the guest was never created, so there is nothing to destroy"

// Abort fails a job after an internal error. It stores none of the attempt's data, since that may be what the
// store refused.
func (tx *Tx) Abort(run job.Run) {
	tx.ifOwned(run, func(j job.Job) {
		tx.fail(j, job.OutcomeUnknown, "outcome unknown: an internal error stopped this job; pvegate's log has the details")
	})
}
