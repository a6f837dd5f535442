package core

import (
	"fmt"
	"slices"
	"time"
)

const (
	// smallBatch is how many IDs one caller may reserve even where that is most of its range.
	smallBatch = 100

	datacenterKey = "datacenter"
)

// ExhaustedError reports a range with no ID left, in Proxmox's words.
type ExhaustedError struct {
	Span
	// Rule is set if the range is a strict one.
	Rule string
}

func (e ExhaustedError) Error() string {
	text := fmt.Sprintf("unable to get any free VMID in range [%d, %d]", e.From, e.To)
	if e.Rule != "" {
		text += " (pvegate: " + e.Rule + " is used up)"
	}
	return text
}

// ErrReservations is the RefusalError for a caller with too many reservations.
const ErrReservations = RefusalError("this caller has too many unused IDs reserved; they lapse within 15 minutes")

// Offer reserves the next ID for plain nextid.
func (tx *Tx) Offer(s Search) (int, error) {
	id := tx.Pick(s)
	if id == 0 {
		return 0, tx.Exhausted(s)
	}
	tx.noteMisses(s, false) // What the misses had reserved must not count against the caller's share.
	if !tx.reserve(Holder{Lock: IDLock(id), Reason: Reserved, Caller: s.Caller, Client: s.Client.Name, Conn: s.Conn}, tx.Policy.OfferFor, s.Bounds) {
		return 0, ErrReservations
	}
	tx.NoteSearch(s, id)
	return id, nil
}

// NoteSearch records what a search has learnt, and the ID that it ended with.
func (tx *Tx) NoteSearch(s Search, id int) {
	if tx.WasUsed(id) { // The range has wrapped.
		tx.forgetUsed(s.Bounds)
	}
	tx.noteMisses(s, tx.Policy.isAnothers(id, s.Caller))
	tx.sawNoGuest(id)
	tx.put(tx.cursorKey(s), Record{Cursor: &id})
}

// noteMisses also gives up what the search reserved of them. If it found its range full, it has asked about every ID there.
func (tx *Tx) noteMisses(s Search, full bool) {
	for _, miss := range s.Misses {
		tx.sawGuest(miss)
		tx.liftWhere(miss, func(h *Holder) bool { return h.Reason == Reserved && h.Caller == s.Caller })
	}
	for id, exists := range s.Guests {
		if exists && s.Bounds.Has(id) {
			tx.sawGuest(id)
		}
	}
	if full && len(s.Misses) > sampleSize && tx.get(tx.recheckedKey(s)) == none {
		tx.flag(tx.recheckedKey(s), fullRecheckEvery)
	}
}

// Exhausted reports that a search found no ID, and returns the error for its caller.
func (tx *Tx) Exhausted(s Search) error {
	tx.noteMisses(s, true)
	tx.report(IDExhausted, s.Caller, 0, s.Bounds.String())
	if team := tx.Policy.TeamOf(s.Caller); team.Strict {
		return ExhaustedError{s.Bounds, team.strictRange()}
	}
	return ExhaustedError{Span: s.Bounds}
}

// reserve reports false if the caller has had its share: its limit, or half of a
// range that is not its own. It first gives up the caller's oldest reservation, if
// that is too old to refuse a claim: many clients discard what they are offered.
func (tx *Tx) reserve(h Holder, d time.Duration, bounds Span) bool {
	share := tx.Policy.Reservations
	if bounds != (Span{}) && tx.Policy.TeamOf(h.Caller).IDs.Span == (Span{}) {
		share = min(share, max(bounds.size()/2, smallBatch))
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
func (s Span) Countable() bool { return s.size() <= 20_000 }

// NearlyUsedUp reports whether a tenth or less of a range's IDs is free.
func NearlyUsedUp(all, free int) bool { return 10*free <= all }

// Offerable counts the IDs within bounds that the range allows, and those of
// them that could be offered.
func (v View) Offerable(r Range, bounds Span, guests map[int]bool) (all, free int) {
	for id := bounds.From; id <= bounds.To; id++ {
		if r.excludes(id) {
			continue
		}
		if all++; !guests[id] && (v.Available(id) || v.reusable(id)) {
			free++
		}
	}
	return all, free
}
