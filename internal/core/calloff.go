package core

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// CallOff cancels a queued create or clone whose owner has since asked to destroy the guest, along with the
// writes queued for that guest. It runs in its own commit after Admit, because a request that was answered with
// an error must have no effect. A running attempt is left alone, and CallOff runs again if it is requeued.
func (tx *Tx) CallOff(vmid int) {
	making, line := tx.Locks().Claim(vmid), tx.Locks().Line(job.GuestLock(vmid))
	if making == nil || making.State != job.Queued || making.Step().Undo {
		return
	}
	if making.Asked.Doubtful { // The guest that was to make way for it may stay. Only the call itself can find that out.
		return
	}
	removesIt := func(j *job.Job) bool {
		return j.Asked.Effect == job.Removes && !j.Asked.Doubtful && j.Asked.Caller == making.Asked.Caller &&
			j.Asked.GuestType == making.Asked.GuestType && job.ByArrival(making, j) < 0 && !j.Control.Parked
	}
	needsIt := func(j *job.Job) bool { return j.Asked.Lasting || j.Asked.VMID != vmid || j.Asked.GuestType == "" }
	if !slices.ContainsFunc(line, removesIt) || slices.ContainsFunc(line, needsIt) {
		return
	}
	for _, j := range slices.Backward(line) {
		if j == making || (making.Asked.Effect == job.Makes && j.Asked.Effect != job.Removes && job.ByArrival(making, j) < 0) {
			tx.Cancel(j.ID, "cancelled, because its owner destroyed the guest")
		}
	}
}
