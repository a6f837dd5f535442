package ids

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/limits"
)

const (
	// leftAlone is how many IDs, starting at Proxmox's own next one, are left for people who bypass pvegate. A
	// queued clone has no config yet, so Proxmox could give them its ID.
	leftAlone = 10
	// If a range seems full, all its IDs are checked with Proxmox once per fullRecheckEvery. In between, each search
	// checks only sampleSize of them.
	fullRecheckEvery = 5 * time.Minute
	sampleSize       = 15
)

// Search is one request's hunt for an ID. Only Proxmox knows every guest, so
// each pick must be checked there, and a miss comes back in Misses.
type Search struct {
	Asker
	// Bounds is the caller's range within the datacenter's.
	Bounds limits.Span
	// Next is Proxmox's own answer. Every ID below it is in use or out of range.
	Next int
	// Misses lists the picks that turned out to be guests, in order.
	Misses []int
	// Guests holds other IDs known to be in use.
	Guests map[int]bool
	// Random says where in a full range the sample begins.
	Random int
}

// Pick returns the ID that is next for a caller, or 0. It takes one from
// another team's range only when nothing else is left.
func (v View) Pick(s Search) int {
	ids, others := v.Policy.RangeOf(s.Caller), v.Policy.OthersRanges(s.Caller)
	if id := v.pickFrom(ids.Within(limits.Range{Exclude: others}), s); id != 0 || len(others) == 0 {
		return id
	}
	return v.pickFrom(ids, s)
}

// pickFrom picks IDs in ascending order. A used ID is offered again only after the range wraps, because a
// client's late delete would destroy the ID's new guest.
func (v View) pickFrom(ids limits.Range, s Search) int {
	after, missed := cursors.Value(v.records, v.cursorName(s)), make(map[int]bool, len(s.Misses))
	for _, id := range s.Misses {
		missed[id] = true
	}
	if n := len(s.Misses); n > 0 { // Strides that double cross thousands of unseen guests in a few checks.
		after = max(after, s.Misses[n-1]) + 1<<min(n-1, 20) - 1
	}
	all := limits.Span{From: max(s.Bounds.From, s.Next), To: s.Bounds.To}
	roomy := limits.Span{From: max(all.From, s.Next+leftAlone), To: all.To}
	onward := limits.Span{From: max(roomy.From, after+1), To: roomy.To}
	recheck := []limits.Span{all}
	if rechecked.Has(v.records, s.Bounds.String()) {
		recheck = nil
		if len(s.Misses) < sampleSize {
			recheck = []limits.Span{{From: all.From + s.Random%max(all.Size(), 1), To: all.To}, all}
		}
	}

	free := func(id int) bool { return (id == s.Next || !v.Occupied(id)) && v.Available(id) }
	for _, choice := range []struct {
		fits  func(id int) bool
		spans []limits.Span
	}{
		{func(id int) bool { return !v.WasUsed(id) && free(id) }, []limits.Span{onward, roomy, all}},
		{free, []limits.Span{roomy, all}},
		{v.reusable, []limits.Span{onward, all}},
		{v.Available, recheck},
	} {
		for _, span := range choice.spans {
			if id := ids.First(span, func(id int) bool { return choice.fits(id) && !missed[id] && !s.Guests[id] }); id != 0 {
				return id
			}
		}
	}
	return 0
}

func (v View) cursorName(s Search) string { return v.Policy.RangeOf(s.Caller).Span.String() }

// Available reports whether pvegate knows of nothing that keeps an ID from being offered.
func (v View) Available(id int) bool {
	return !v.Retired(id) && v.OnID(id, unavailable...) == nil && v.jobs.Claim(id) == nil
}

// reusable reports whether a withheld ID may be offered when nothing else is left:
// its owner knows that the guest is gone, and has no habit of deleting it again.
func (v View) reusable(id int) bool {
	h := v.OnID(id, withheld...)
	if h == nil || h.Until.IsZero() || v.Policy.NoReuse || v.Occupied(id) || v.OnID(id, OwnsVolume) != nil || v.jobs.Claim(id) != nil {
		return false
	}
	owner := v.Policy.Client(h.Client)
	return (h.Seen || owner.Person) && !owner.DeletesLate
}

// hasLeft reports whether some ID in a caller's range fits, as far as pvegate knows.
func (v View) hasLeft(caller string, fits func(id int) bool) bool {
	datacenter, ids := limits.DefaultDatacenter, v.Policy.RangeOf(caller)
	if known := v.Datacenter(); known != nil {
		datacenter = *known
	}
	return ids.First(ids.Bounds(datacenter), fits) != 0
}

// vacant reports whether an ID is available, and not believed to have a guest.
func (v View) vacant(id int) bool { return !v.Occupied(id) && v.Available(id) }
