package limits

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/pvegate/pvegate/internal/pve"
)

// csiOwner is the ID under which the Kubernetes CSI plugin keeps its volumes, with
// no guest. Destroying a guest with this ID can free them all, so only a range of
// exactly this ID offers it.
const csiOwner = 9999

// Span is a run of IDs, both ends included.
type Span struct{ From, To int }

// Has reports whether the span includes an ID.
func (s Span) Has(id int) bool { return s.From <= id && id <= s.To }

// Overlaps reports whether two spans have an ID in common.
func (s Span) Overlaps(other Span) bool { return s.From <= other.To && other.From <= s.To }

func (s Span) Size() int { return s.To - s.From + 1 }

func (s Span) String() string { return fmt.Sprintf("%d-%d", s.From, s.To) }

// Range is the IDs that an operator lets pvegate hand out. A zero Span sets no bounds.
type Range struct {
	Span    Span
	Exclude []Span
}

// Within narrows a caller's range by the overall one: the caller's bounds win,
// and both sets of exclusions apply.
func (r Range) Within(overall Range) Range {
	return Range{Span: cmp.Or(r.Span, overall.Span), Exclude: slices.Concat(r.Exclude, overall.Exclude)}
}

func (r Range) Excludes(id int) bool { return r.excludedTo(id) >= id }

// First returns the lowest ID of a span that fits and is not excluded, or 0.
func (r Range) First(s Span, fits func(id int) bool) int {
	for id := s.From; id <= s.To; id++ {
		if end := r.excludedTo(id); end > 0 {
			id = end
		} else if fits(id) {
			return id
		}
	}
	return 0
}

// excludedTo returns the end of an exclusion that covers id, or 0.
func (r Range) excludedTo(id int) int {
	if id == csiOwner && r.Span != (Span{id, id}) {
		return id
	}
	for _, s := range r.Exclude {
		if s.Has(id) {
			return s.To
		}
	}
	return 0
}

func (r Range) Allows(id int) bool { return (r.Span == Span{} || r.Span.Has(id)) && !r.Excludes(id) }

// Bounds keeps the range within the datacenter's, as far as one is known.
func (r Range) Bounds(datacenter Span) Span {
	switch {
	case r.Span == Span{}:
		return datacenter
	case datacenter == DefaultDatacenter:
		return r.Span
	}
	return Span{max(r.Span.From, datacenter.From), min(r.Span.To, datacenter.To)}
}

// DefaultDatacenter is Proxmox's range where none is set. An operator's may exceed it.
var DefaultDatacenter = Span{pve.FirstID, pve.LastID}

// Countable reports whether a range is small enough for its guests to fill it.
func (s Span) Countable() bool { return s.Size() <= 20_000 }
