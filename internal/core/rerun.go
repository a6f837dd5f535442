package core

import (
	"fmt"
	"time"
)

// A play that has timed out is run again. It finds its guest's name in no list, and asks for that guest
// once more, under a new ID. Listing the name would have it report a guest that may never be made, and
// answering with the first task would have it report the wrong ID. So the new request takes the place
// of the first if that has not started, and is refused if it has.

// lookUpWithin is how long before its request a client may have looked at the list of guests.
const lookUpWithin = 10 * time.Second

// SetGivenUp records whether an unfinished job's client has stopped waiting for it.
func (tx *Tx) SetGivenUp(id string, givenUp bool) {
	if j := tx.Job(id); j != nil && !j.Finished() && j.GivenUp != givenUp {
		marked := *j
		marked.GivenUp = givenUp
		tx.save(marked)
	}
}

// firstRun returns the job that j repeats under another ID, or nil. Two guests may have one name, so a job counts only if its client has given up on it.
func (v View) firstRun(j *Job) *Job {
	if j.Effect != Makes || j.Name == "" {
		return nil
	}
	name := clip(j.Name)
	for other := range v.Jobs() {
		if (!other.GivenUp && !other.Unanswered) || other.Name != name || other.Caller != j.Caller || other.Client != j.Client ||
			other.Kind != j.Kind || other.Source != j.Source || other.VMID == j.VMID {
			continue
		}
		justMade := other.State == Done && v.Now.Sub(other.Ended) < lookUpWithin && v.OnID(other.VMID, Created) != nil
		removed := v.OnID(other.VMID, Destroyed) != nil
		if (!other.Finished() || justMade) && !removed {
			return other
		}
	}
	return nil
}

// checkRerun returns the job whose place j is to take, if any, or else j's refusal.
func (tx *Tx) checkRerun(j *Job) (*Job, error) {
	first := tx.firstRun(j)
	if first == nil || (first.State == Queued && len(tx.Line(GuestLock(first.VMID))) == 1 && !j.Doubtful) {
		return first, nil
	}
	why := fmt.Sprintf("an earlier run is still making a guest of this name, as %d; run again when that has ended", first.VMID)
	if first.Finished() {
		why = fmt.Sprintf("an earlier run has just made a guest of this name, as %d; run again", first.VMID)
	}
	tx.liftWhere(j.VMID, func(h *Holder) bool { return h.Reason == Reserved && h.Caller == j.Caller })
	tx.report(JobRefused, j.Caller, j.VMID, why)
	return nil, ConflictError(fmt.Sprintf("unable to create VM %d (pvegate: %s)", j.VMID, why))
}

// replace cancels a queued job for its rerun. Its client has forgotten the ID, so that is not withheld.
func (tx *Tx) replace(first, rerun *Job) {
	tx.fail(*first, ByCancel, fmt.Sprintf("cancelled, because its client gave up and has asked for the same guest again, as %d", rerun.VMID))
	tx.liftWhere(first.VMID, func(h *Holder) bool { return h.Reason == Abandoned && h.Job == first.ID })
}
