package ids

import (
	"fmt"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

const (
	// smallBatch is how many IDs one caller may reserve even where that is most of its range.
	smallBatch = 100
)

var (
	datacenterRange = record.Define[limits.Span]("datacenter")
	// cursors has the last ID offered from each range. rechecked marks full ranges whose IDs were all checked recently.
	cursors   = record.Define[int]("cursor")
	rechecked = record.Define[record.Flag]("rechecked")
)

// ExhaustedError reports a range with no ID left, in Proxmox's words.
type ExhaustedError struct {
	limits.Span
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
const ErrReservations = limits.RefusalError("this caller has too many unused IDs reserved; they lapse within 15 minutes")

// Offer reserves the next ID for plain nextid.
func (tx *Tx) Offer(s Search) (int, error) {
	id := tx.Pick(s)
	if id == 0 {
		return 0, tx.Exhausted(s)
	}
	tx.noteMisses(s, false) // IDs that turned out to be taken must not count against the caller's share.
	if !tx.reserve(Hold{VMID: id, Reason: Reserved, Caller: s.Caller, Client: s.Client.Name, Conn: s.Conn}, tx.Policy.OfferFor, s.Bounds) {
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
	tx.noteMisses(s, tx.Policy.IsAnothers(id, s.Caller))
	tx.sawNoGuest(id)
	cursors.Put(tx.Batch, tx.cursorName(s), id)
}

// noteMisses records the IDs that turned out to be taken, and drops their reservations. full means that the whole range was checked.
func (tx *Tx) noteMisses(s Search, full bool) {
	for _, miss := range s.Misses {
		tx.sawGuest(miss)
		tx.liftWhere(miss, func(h *Hold) bool { return h.Reason == Reserved && h.Caller == s.Caller })
	}
	for id, exists := range s.Guests {
		if exists && s.Bounds.Has(id) {
			tx.sawGuest(id)
		}
	}
	if full && len(s.Misses) > sampleSize && !rechecked.Has(tx.records, s.Bounds.String()) {
		rechecked.PutFor(tx.Batch, s.Bounds.String(), record.Flag{}, fullRecheckEvery)
	}
}

// Exhausted reports that a search found no ID, and returns the error for its caller.
func (tx *Tx) Exhausted(s Search) error {
	tx.noteMisses(s, true)
	tx.Events.Add(event.IDExhausted, s.Caller, 0, s.Bounds.String())
	if team := tx.Policy.TeamOf(s.Caller); team.Strict {
		return ExhaustedError{s.Bounds, team.StrictRange()}
	}
	return ExhaustedError{Span: s.Bounds}
}

// reserve returns false if the caller has used up its share: its limit, or half of a range that is not its own.
// It first drops the caller's oldest reservation if that is too old to block a claim, because many clients never
// use the ID that they are offered.
func (tx *Tx) reserve(h Hold, d time.Duration, bounds limits.Span) bool {
	share := tx.Policy.Reservations
	if bounds != (limits.Span{}) && tx.Policy.TeamOf(h.Caller).IDs.Span == (limits.Span{}) {
		share = min(share, max(bounds.Size()/2, smallBatch))
	}
	if tx.index.held[callerReason{h.Caller, Reserved}] >= share {
		own := tx.holdsFor(h.Caller, Reserved)
		if len(own) >= share {
			oldest := slices.MinFunc(own, func(a, b *Hold) int { return a.Since.Compare(b.Since) })
			if tx.Now.Sub(oldest.Since) < tx.Policy.CheckFor {
				return false
			}
			tx.lift(oldest)
		}
	}
	tx.hold(h, d)
	tx.Events.Add(event.IDReserved, h.Caller, h.VMID, "for "+d.String())
	return true
}

// Datacenter returns the datacenter's range as a caller last read it, or nil if none has.
func (v View) Datacenter() *limits.Span { return datacenterRange.Get(v.records, "") }

// SawDatacenter keeps that range for the callers who may not read it.
func (tx *Tx) SawDatacenter(s limits.Span) {
	if known := tx.Datacenter(); known == nil || *known != s {
		datacenterRange.Put(tx.Batch, "", s)
	}
}

// NearlyUsedUp reports whether a tenth or less of a range's IDs is free.
func NearlyUsedUp(all, free int) bool { return 10*free <= all }

// Offerable counts the IDs within bounds that the range allows, and those of
// them that could be offered.
func (v View) Offerable(r limits.Range, bounds limits.Span, guests map[int]bool) (all, free int) {
	for id := bounds.From; id <= bounds.To; id++ {
		if r.Excludes(id) {
			continue
		}
		all++
		if !guests[id] && (v.Available(id) || v.reusable(id)) {
			free++
		}
	}
	return all, free
}
