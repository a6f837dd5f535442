package core

import "fmt"

// leftAlone is how many IDs, from Proxmox's own next one, are kept for people
// who bypass pvegate: a queued clone has no config to stop them taking its ID.
const leftAlone = 10

// Search is one request's hunt for an ID. Only Proxmox knows every guest, so
// each offer must be checked there, and a miss comes back in Misses.
type Search struct {
	Asker
	// Bounds is the caller's range within the datacenter's.
	Bounds Span
	// Next is Proxmox's own answer. Every ID below it is in use or out of range.
	Next int
	// Misses lists the offers that turned out to be guests, in order.
	Misses []int
	// Guests holds other IDs known to be in use.
	Guests map[int]bool
}

// ExhaustedError reports a range with no ID left, in Proxmox's words.
type ExhaustedError Span

func (e ExhaustedError) Error() string {
	return fmt.Sprintf("unable to get any free VMID in range [%d, %d]", e.From, e.To)
}

// RefusalError says which limit or guard stands in a request's way.
type RefusalError string

func (e RefusalError) Error() string { return string(e) }

// ErrReservations is the RefusalError for a caller with too many reservations.
const ErrReservations = RefusalError("this caller has too many unused IDs reserved; they lapse within 15 minutes")

// Offer reserves the next ID for plain nextid. IDs ascend, and one seen in use
// comes up again only when the range wraps, because a late delete destroys
// whichever guest has inherited the ID.
func (tx *Tx) Offer(s Search) (int, error) {
	cursor := 0
	if stored := tx.get(cursorKey(s.IDs.Span)).Cursor; stored != nil {
		cursor = *stored
	}
	if n := len(s.Misses); n > 0 {
		tx.remove(holdKey(s.Misses[n-1]))
		tx.markUsed(s.Misses[n-1])
		// Strides that double cross thousands of unseen guests in a few checks.
		cursor += 1<<min(n-1, 20) - 1
	}
	all := Span{max(s.Bounds.From, s.Next), s.Bounds.To}
	roomy := Span{max(all.From, s.Next+leftAlone), all.To}

	id := tx.lowest(s, false, Span{max(roomy.From, cursor+1), roomy.To}, roomy, all)
	if id == 0 {
		if id = tx.lowest(s, true, roomy, all); id == 0 {
			tx.report(IDExhausted, s.Caller, 0, s.Bounds.String())
			return 0, ExhaustedError(s.Bounds)
		}
		tx.forgetUsed(s.Bounds)
	}
	if tx.reserve(Hold{VMID: id, Caller: s.Caller, Conn: s.Conn}, tx.Policy.OfferFor) == OverLimit {
		return 0, ErrReservations
	}
	tx.put(cursorKey(s.IDs.Span), Record{Cursor: &id})
	return id, nil
}

// lowest returns the first available ID in the first span that has one, or 0.
func (v View) lowest(s Search, reuse bool, spans ...Span) int {
	missed := make(map[int]bool, len(s.Misses))
	for _, id := range s.Misses {
		missed[id] = true
	}
	for _, span := range spans {
		for id := span.From; id <= span.To; id++ {
			if end := s.IDs.excludedTo(id); end > 0 {
				id = end
			} else if (reuse || !v.WasUsed(id)) && !missed[id] && !s.Guests[id] && v.Hold(id) == nil && v.Claim(id) == nil {
				return id
			}
		}
	}
	return 0
}
