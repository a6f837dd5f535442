package ids

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
)

// maxVolumes bounds the volumes that are remembered for one ID. Beyond it the ID
// stays withheld until a guest or a person takes it.
const maxVolumes = 8

// withhold keeps the ID of a guest that is gone, or was never made, from being offered while its last client may
// still act on it. That takes an ID from other callers. So if the caller is over its share, or the ID is in
// another's range, the ID stays free and the caller is kept from its next guest instead.
func (tx *Tx) withhold(h Hold, d time.Duration) {
	anothers := tx.Policy.IsAnothers(h.VMID, h.Caller) && !tx.Policy.TeamOf(h.Caller).IDs.Span.Has(h.VMID)
	if tx.hasShareFor(h.Caller, Destroyed, Abandoned) && !anothers {
		tx.hold(h, d)
		tx.Events.Add(event.IDWithheld, h.Caller, h.VMID, "for "+d.String())
	} else if tx.Policy.Client(h.Client).DeletesLate {
		tx.guard(Hold{VMID: h.VMID, Reason: Remembers, Caller: h.Caller, Detail: h.Client}, d)
	}
}

func (v View) hasShareFor(caller string, reasons ...Reason) bool {
	held := 0
	for _, reason := range reasons {
		held += v.index.held[callerReason{caller, reason}]
	}
	return held < v.Policy.Reservations
}

// KeepVolume withholds an ID that owns a volume and has no guest. The client is named if it made the volume on purpose.
func (tx *Tx) KeepVolume(vmid int, caller, client, volume string) {
	if len(tx.index.holds[vmid]) >= maxVolumes {
		volume = "more volumes"
	}
	if tx.hasShareFor(caller, OwnsVolume) {
		tx.hold(Hold{VMID: vmid, Reason: OwnsVolume, Caller: caller, Client: client, Detail: volume}, 0)
	}
}

// ForgetVolume lifts the hold for a volume that has been removed.
func (tx *Tx) ForgetVolume(vmid int, isIt func(volume string) bool) {
	tx.liftWhere(vmid, func(h *Hold) bool { return h.Reason == OwnsVolume && isIt(h.Detail) })
}

// noteCheck records that a caller has checked an ID withheld for it. That may be the start of its delete
// sequence (see LettingGo), unless it goes on to check another ID, as a scan of a range does.
func (tx *Tx) noteCheck(vmid int, a Asker) {
	if last := tx.index.checked[a.Conn]; last != nil && last.VMID != vmid {
		passed := *last
		passed.Checked, passed.Conn = time.Time{}, ""
		tx.keep(passed)
	}
	if h := tx.OnID(vmid, withheld...); h != nil && h.Caller == a.Caller && !a.Client.Person {
		checked := *h
		checked.Checked, checked.Conn = tx.Now, a.Conn
		tx.keep(checked)
	}
}

// LettingGo reports whether a failed read of a withheld ID completes its owner's
// delete sequence: a check of the ID, then at once the read.
func (v View) LettingGo(vmid int, caller string) bool {
	h := v.OnID(vmid, withheld...)
	return h != nil && h.Caller == caller && v.Now.Sub(h.Checked) <= v.Policy.LetGoWithin && v.jobs.Claim(vmid) == nil
}

// LetGo frees a withheld ID whose owner has seen that the guest is gone.
func (tx *Tx) LetGo(vmid int, caller string) bool {
	if !tx.LettingGo(vmid, caller) {
		return false
	}
	tx.lift(tx.OnID(vmid, withheld...))
	tx.Events.Add(event.IDReleased, caller, vmid, "its owner has let go")
	return true
}

// Unseen returns the hold that withholds an ID for a caller who has yet to learn that it has no guest, or nil.
func (v View) Unseen(vmid int, caller string) *Hold {
	if h := v.OnID(vmid, withheld...); h != nil && h.Caller == caller && !h.Seen && !v.Policy.Client(h.Client).DeletesLate {
		return h
	}
	return nil
}

// SawGone records that the caller has been told that its withheld ID has no guest.
func (tx *Tx) SawGone(vmid int, caller string) {
	if h := tx.Unseen(vmid, caller); h != nil {
		seen := *h
		seen.Seen = true
		tx.keep(seen)
	}
}

// Release lifts every hold on an ID at a person's request, and reports whether there was any. It does not end a
// job's claim. Only an operator can lift a ban on reuse.
func (tx *Tx) Release(vmid int, by string, operator bool) bool {
	found := tx.liftWhere(vmid, func(h *Hold) bool { return h.Reason != GotError && h.Reason != Checking })
	if operator && tx.Retired(vmid) {
		tx.forgetUsed(limits.Span{From: vmid, To: vmid})
		tx.setOccupied(vmid, false)
		found = true
	}
	if found {
		tx.Events.Add(event.IDReleased, by, vmid, "released by hand")
	}
	return found
}
