package ids

import (
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

// IDs are remembered one bit each, in pages, so that a million of them stay small. There are two sets:
// the used ones have been seen in use since their range last wrapped, and the occupied ones are believed
// to have a guest. That is only a belief, since a guest can be destroyed without pvegate.

const idsPerPage = 1024

var (
	used     = record.Define[Page]("used")
	occupied = record.Define[Page]("occupied")
)

// Page is a part of a set of IDs.
type Page struct {
	Page int    `json:"page"`
	Bits []byte `json:"bits"`
}

func (p *Page) has(id int) bool { return p != nil && p.Bits[id%idsPerPage/8]&(1<<(id%8)) != 0 }

// with returns a copy of the page that has a span's IDs, or lacks them. It returns nil if that changes nothing.
func (p *Page) with(number int, s limits.Span, present bool) *Page {
	var changed *Page
	for id := max(s.From, number*idsPerPage); id <= min(s.To, (number+1)*idsPerPage-1); id++ {
		if p.has(id) == present {
			continue
		}
		if changed == nil && p == nil {
			changed = &Page{number, make([]byte, idsPerPage/8)}
		} else if changed == nil {
			changed = &Page{number, slices.Clone(p.Bits)}
		}
		changed.Bits[id%idsPerPage/8] ^= 1 << (id % 8)
	}
	return changed
}

// WasUsed reports whether an ID has been seen in use since its range last wrapped.
func (v View) WasUsed(id int) bool { return used.Get(v.records, strconv.Itoa(id/idsPerPage)).has(id) }

// Occupied reports whether an ID is believed to have a guest. Where reuse is forbidden, it stays so.
func (v View) Occupied(id int) bool {
	return occupied.Get(v.records, strconv.Itoa(id/idsPerPage)).has(id)
}

// Retired reports whether an ID may never be offered again, because reuse is forbidden.
func (v View) Retired(id int) bool { return v.Policy.NoReuse && (v.WasUsed(id) || v.Occupied(id)) }

func (tx *Tx) markUsed(id int) { tx.setUsed(id/idsPerPage, limits.Span{From: id, To: id}, true) }

func (tx *Tx) forgetUsed(s limits.Span) {
	for page := range used.Values(tx.records) {
		tx.setUsed(page.Page, s, false)
	}
}

func (tx *Tx) setUsed(number int, s limits.Span, present bool) {
	if page := used.Get(tx.records, strconv.Itoa(number)).with(number, s, present); page != nil {
		used.Put(tx.Batch, strconv.Itoa(number), *page)
	}
}

func (tx *Tx) setOccupied(id int, present bool) {
	if page := occupied.Get(tx.records, strconv.Itoa(id/idsPerPage)).with(id/idsPerPage, limits.Span{From: id, To: id}, present); page != nil {
		occupied.Put(tx.Batch, strconv.Itoa(page.Page), *page)
	}
}

// sawGuest notes that an ID has a guest.
func (tx *Tx) sawGuest(id int) {
	tx.markUsed(id)
	tx.setOccupied(id, true)
}

// sawNoGuest notes that an ID has none, or has lost it.
func (tx *Tx) sawNoGuest(id int) {
	if !tx.Policy.NoReuse {
		tx.setOccupied(id, false)
	}
}
