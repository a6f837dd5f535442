package core

import (
	"fmt"
	"slices"
	"time"
)

const (
	// leftAlone is how many IDs, from Proxmox's own next one, are kept for people
	// who bypass pvegate: a queued clone has no config to stop them taking its ID.
	leftAlone = 10
	// smallBatch is how many IDs one caller may reserve even where that is most of its range.
	smallBatch = 100

	datacenterKey = "datacenter"
)

// Search is one request's hunt for an ID. Only Proxmox knows every guest, so
// each pick must be checked there, and a miss comes back in Misses.
type Search struct {
	Asker
	// Bounds is the caller's range within the datacenter's.
	Bounds Span
	// Next is Proxmox's own answer. Every ID below it is in use or out of range.
	Next int
	// Misses lists the picks that turned out to be guests, in order.
	Misses []int
	// Guests holds other IDs known to be in use.
	Guests map[int]bool
}

// ExhaustedError reports a range with no ID left, in Proxmox's words.
type ExhaustedError Span

func (e ExhaustedError) Error() string {
	return fmt.Sprintf("unable to get any free VMID in range [%d, %d]", e.From, e.To)
}

// ErrReservations is the RefusalError for a caller with too many reservations.
const ErrReservations = RefusalError("this caller has too many unused IDs reserved; they lapse within 15 minutes")

// Offer reserves the next ID for plain nextid.
func (tx *Tx) Offer(s Search) (int, error) {
	if n := len(s.Misses); n > 0 {
		tx.liftWhere(s.Misses[n-1], func(h *Holder) bool { return h.Reason == Reserved && h.Caller == s.Caller })
	}
	id := tx.Pick(s)
	if id == 0 {
		return 0, tx.Exhausted(s)
	}
	if !tx.reserve(Holder{Lock: IDLock(id), Reason: Reserved, Caller: s.Caller, Conn: s.Conn}, tx.Policy.OfferFor, s.Bounds) {
		return 0, ErrReservations
	}
	tx.NoteSearch(s, id)
	return id, nil
}

// Pick returns the ID that is next for a caller, or 0. IDs ascend, and one seen in
// use comes up again only when the range wraps, because a late delete destroys
// whichever guest has inherited the ID.
func (v View) Pick(s Search) int {
	after := 0
	if cursor := v.get(v.cursorKey(s)).Cursor; cursor != nil {
		after = *cursor
	}
	if n := len(s.Misses); n > 0 { // Strides that double cross thousands of unseen guests in a few checks.
		after = max(after, s.Misses[n-1]) + 1<<min(n-1, 20) - 1
	}
	all := Span{max(s.Bounds.From, s.Next), s.Bounds.To}
	roomy := Span{max(all.From, s.Next+leftAlone), all.To}
	if id := v.lowest(s, false, Span{max(roomy.From, after+1), roomy.To}, roomy, all); id != 0 {
		return id
	}
	return v.lowest(s, true, roomy, all)
}

// NoteSearch records what a search has learnt, and the ID that it ended with.
func (tx *Tx) NoteSearch(s Search, id int) {
	if tx.WasUsed(id) { // The range has wrapped.
		tx.forgetUsed(s.Bounds)
	}
	for _, miss := range s.Misses {
		tx.markUsed(miss)
	}
	tx.put(tx.cursorKey(s), Record{Cursor: &id})
}

// Exhausted reports that a search found no ID, and returns the error for its caller.
func (tx *Tx) Exhausted(s Search) error {
	tx.report(IDExhausted, s.Caller, 0, s.Bounds.String())
	return ExhaustedError(s.Bounds)
}

func (v View) cursorKey(s Search) string { return "cursor/" + v.Policy.RangeOf(s.Caller).Span.String() }

// lowest returns the first available ID in the first span that has one, or 0.
func (v View) lowest(s Search, reuse bool, spans ...Span) int {
	ids, missed := v.Policy.RangeOf(s.Caller), make(map[int]bool, len(s.Misses))
	for _, id := range s.Misses {
		missed[id] = true
	}
	for _, span := range spans {
		for id := span.From; id <= span.To; id++ {
			if end := ids.excludedTo(id); end > 0 {
				id = end
			} else if (reuse || !v.WasUsed(id)) && !missed[id] && !s.Guests[id] && v.Available(id) {
				return id
			}
		}
	}
	return 0
}

// Available reports whether pvegate knows of nothing that keeps an ID from being offered.
func (v View) Available(id int) bool { return v.OnID(id, unavailable...) == nil && v.Claim(id) == nil }

// reserve reports false if the caller has had its share: its limit, or half of a
// range that is not its own. It first gives up the caller's oldest reservation, if
// that is too old to refuse a claim: many clients discard what they are offered.
func (tx *Tx) reserve(h Holder, d time.Duration, bounds Span) bool {
	share := tx.Policy.Reservations
	if bounds != (Span{}) && tx.Policy.TeamOf(h.Caller).IDs.Span == (Span{}) {
		share = min(share, max((bounds.To-bounds.From+1)/2, smallBatch))
	}
	if tx.state.held[callerReason{h.Caller, Reserved}] >= share {
		own := slices.DeleteFunc(slices.Collect(tx.Holders()), func(o *Holder) bool { return o.Reason != Reserved || o.Caller != h.Caller })
		if len(own) >= share {
			oldest := slices.MinFunc(own, func(a, b *Holder) int { return a.Since.Compare(b.Since) })
			if tx.Now.Sub(oldest.Since) < tx.Policy.CheckFor {
				return false
			}
			tx.Lift(oldest)
		}
	}
	tx.hold(h, d)
	tx.report(IDReserved, h.Caller, h.VMID(), "for "+d.String())
	return true
}

// Datacenter returns the datacenter's range as a caller last read it, or nil if none has.
func (v View) Datacenter() *Span { return v.get(datacenterKey).Span }

// SawDatacenter keeps that range for the callers who may not read it.
func (tx *Tx) SawDatacenter(s Span) {
	if known := tx.Datacenter(); known == nil || *known != s {
		tx.put(datacenterKey, Record{Span: &s})
	}
}

// Countable reports whether a range is small enough for its guests to fill it.
func (s Span) Countable() bool { return s.To-s.From < 20_000 }

// NearlyUsedUp reports whether a tenth or less of a range's IDs is free.
func NearlyUsedUp(all, free int) bool { return 10*free <= all }

// Offerable counts the IDs within bounds that the range allows, and those of
// them that no guest, job or holder has.
func (v View) Offerable(r Range, bounds Span, guests map[int]bool) (all, free int) {
	for id := bounds.From; id <= bounds.To; id++ {
		if r.excludes(id) {
			continue
		}
		if all++; !guests[id] && v.Available(id) {
			free++
		}
	}
	return all, free
}
