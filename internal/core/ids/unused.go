package ids

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
)

// Some clients call nextid and never use the answer. A timeout cannot detect that, since others create minutes
// later, so we look at their next call on the same connection. A wrong guess is cheap: an ID that is given back
// is not offered again until its range wraps.

// OffersOn returns a caller's reservations that were offered on a connection, and have not been used or confirmed.
func (v View) OffersOn(caller, conn string) []*Hold {
	if conn == "" {
		return nil
	}
	return slices.DeleteFunc(v.holdsFor(caller, Reserved), func(h *Hold) bool { return h.Conn != conn })
}

// FoundItsGuest gives back the ID of a client that asked for one, listed the guests, and hung up. It does
// nothing if the connection had several offers, which may be a batch or belong to other threads.
func (tx *Tx) FoundItsGuest(caller, conn string) {
	if offers := tx.OffersOn(caller, conn); len(offers) == 1 {
		tx.giveBack(offers[0], "its client has ended without using it")
	}
}

// PickedAnother gives back a connection's last offered ID when the client makes its guest with an ID that was not offered.
func (tx *Tx) PickedAnother(vmid int, caller, conn string) {
	if own := tx.OnID(vmid, Reserved); (own != nil && own.Caller == caller) || tx.jobs.Claim(vmid) != nil {
		return
	}
	var last *Hold
	for _, h := range tx.OffersOn(caller, conn) {
		if last == nil || h.Since.After(last.Since) {
			last = h
		}
	}
	if last != nil {
		tx.giveBack(last, "its client has picked another")
	}
}

func (tx *Tx) giveBack(h *Hold, why string) {
	tx.lift(h)
	tx.Events.Add(event.IDReleased, h.Caller, h.VMID, why)
}

// DropReservation ends a caller's reservation of an ID that it has been refused.
func (tx *Tx) DropReservation(vmid int, caller string) {
	tx.liftWhere(vmid, func(h *Hold) bool { return h.Reason == Reserved && h.Caller == caller })
}

// Forgotten stops withholding the ID of a job that has failed, because its client no longer knows that ID.
func (tx *Tx) Forgotten(j *job.Job) {
	tx.liftWhere(j.Asked.VMID, func(h *Hold) bool { return h.Reason == Abandoned && h.Job == j.ID })
}
