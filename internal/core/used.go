package core

import (
	"slices"
	"strconv"
)

const idsPerPage = 1024

func usedKey(page int) string { return "used/" + strconv.Itoa(page) }

// Used marks, one bit each, the IDs of a page that have been seen in use since
// their range last wrapped.
type Used struct {
	Page int    `json:"page"`
	Bits []byte `json:"bits"`
}

// WasUsed reports whether an ID has been seen in use since its range last wrapped.
func (v View) WasUsed(id int) bool {
	page, bit := v.state.used[id/idsPerPage], id%idsPerPage
	return page != nil && page.Bits[bit/8]&(1<<(bit%8)) != 0
}

func (tx *Tx) markUsed(id int) {
	if tx.WasUsed(id) {
		return
	}
	bits := make([]byte, idsPerPage/8)
	if page := tx.state.used[id/idsPerPage]; page != nil {
		copy(bits, page.Bits)
	}
	bits[id%idsPerPage/8] |= 1 << (id % 8)
	tx.put(usedKey(id/idsPerPage), Record{Used: &Used{Page: id / idsPerPage, Bits: bits}})
}

func (tx *Tx) forgetUsed(s Span) {
	var cleared []*Used
	for n, page := range tx.state.used {
		bits := slices.Clone(page.Bits)
		for id := max(s.From, n*idsPerPage); id <= min(s.To, (n+1)*idsPerPage-1); id++ {
			bits[id%idsPerPage/8] &^= 1 << (id % 8)
		}
		if !slices.Equal(bits, page.Bits) {
			cleared = append(cleared, &Used{Page: n, Bits: bits})
		}
	}
	for _, page := range cleared {
		tx.put(usedKey(page.Page), Record{Used: page})
	}
}
