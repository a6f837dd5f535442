package core

import (
	"fmt"
	"slices"
)

// Span is a run of IDs, both ends included.
type Span struct{ From, To int }

func (s Span) has(id int) bool { return s.From <= id && id <= s.To }

func (s Span) String() string { return fmt.Sprintf("%d-%d", s.From, s.To) }

// Range is the IDs that an operator lets pvegate hand out. A zero Span sets no bounds.
type Range struct {
	Span    Span
	Exclude []Span
}

// Within narrows a caller's range by the overall one: the caller's bounds win,
// and both sets of exclusions apply.
func (r Range) Within(overall Range) Range {
	if r.Span == (Span{}) {
		r.Span = overall.Span
	}
	r.Exclude = slices.Concat(r.Exclude, overall.Exclude)
	return r
}

func (r Range) excludes(id int) bool { return r.excludedTo(id) >= id }

// excludedTo returns the end of an exclusion that covers id, or 0.
func (r Range) excludedTo(id int) int {
	for _, s := range r.Exclude {
		if s.has(id) {
			return s.To
		}
	}
	return 0
}

func (r Range) allows(id int) bool { return (r.Span == Span{} || r.Span.has(id)) && !r.excludes(id) }

// Bounds keeps the range within the datacenter's, as far as one is known.
func (r Range) Bounds(datacenter Span) Span {
	switch {
	case r.Span == Span{}:
		return datacenter
	case datacenter == unsetDatacenter:
		return r.Span
	}
	return Span{max(r.Span.From, datacenter.From), min(r.Span.To, datacenter.To)}
}

// unsetDatacenter is Proxmox's default, which an operator's range may exceed.
var unsetDatacenter = Span{100, 999_999}
