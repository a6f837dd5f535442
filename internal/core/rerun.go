package core

import (
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
)

// When an Ansible play times out and is run again, it does not find its guest, and asks for it again under a new
// ID. We cannot list the guest early, since it may never be made. Nor can we answer with the first task, since
// the play would report the wrong ID. So the new request replaces the first if that has not started, and is
// refused if it has.

// lookUpWithin is how long before its request a client may have looked at the list of guests.
const lookUpWithin = 10 * time.Second

// SetGivenUp records whether an unfinished job's client has stopped waiting for it.
func (tx *Tx) SetGivenUp(id string, givenUp bool) {
	if j := tx.Job(id); j != nil && !j.Finished() && j.Reply.GivenUp != givenUp {
		marked := *j
		marked.Reply.GivenUp = givenUp
		tx.save(marked)
	}
}

// firstRun returns the job that j repeats under another ID, or nil. Two guests may have one name, so a job counts only if its client has given up on it.
func (v View) firstRun(j *job.Job) *job.Job {
	if j.Asked.Effect != job.Makes || j.Asked.Name == "" {
		return nil
	}
	name := job.Clip(j.Asked.Name)
	for other := range v.Jobs() {
		if (!other.Reply.GivenUp && !other.Reply.Unanswered) || other.Asked.Name != name || other.Asked.Caller != j.Asked.Caller || other.Asked.Client != j.Asked.Client ||
			other.Asked.Kind != j.Asked.Kind || other.Asked.Source != j.Asked.Source || other.Asked.VMID == j.Asked.VMID {
			continue
		}
		justMade := other.State == job.Done && v.Now.Sub(other.End.At) < lookUpWithin && v.IDs().OnID(other.Asked.VMID, ids.Created) != nil
		removed := v.IDs().OnID(other.Asked.VMID, ids.Destroyed) != nil
		if (!other.Finished() || justMade) && !removed {
			return other
		}
	}
	return nil
}

// checkRerun returns the job that j replaces, if any, or an error if it is too late to replace it.
func (tx *Tx) checkRerun(j *job.Job) (*job.Job, error) {
	first := tx.firstRun(j)
	if first == nil || (first.Unstarted() && len(tx.Locks().Line(job.GuestLock(first.Asked.VMID))) == 1 && !j.Asked.Doubtful) {
		return first, nil
	}
	why := fmt.Sprintf("an earlier run is still making a guest of this name, as %d; run again when that has ended", first.Asked.VMID)
	if first.Finished() {
		why = fmt.Sprintf("an earlier run has just made a guest of this name, as %d; run again", first.Asked.VMID)
	}
	tx.IDs().DropReservation(j.Asked.VMID, j.Asked.Caller)
	tx.Events.Add(event.JobRefused, j.Asked.Caller, j.Asked.VMID, why)
	return nil, ids.ConflictError(fmt.Sprintf("unable to create VM %d (pvegate: %s)", j.Asked.VMID, why))
}

// replace cancels a queued job for its rerun. Its client has forgotten the ID, so that is not withheld.
func (tx *Tx) replace(first, rerun *job.Job) {
	tx.fail(*first, job.Cancelled, fmt.Sprintf("cancelled, because its client gave up and has asked for the same guest again, as %d", rerun.Asked.VMID))
	tx.IDs().Forgotten(first)
}
