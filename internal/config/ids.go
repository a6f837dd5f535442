package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Proxmox's bounds on a VMID.
const (
	minVMID = 100
	maxVMID = 999_999_999
)

var spanDash = regexp.MustCompile(`\s*(-|–|—|\.\.)\s*`)

func parseSpans(list string) ([]Span, error) {
	return each(parseSpan)(spanDash.ReplaceAllString(list, "-"))
}

func parseRange(value string) (Span, error) {
	value = spanDash.ReplaceAllString(value, "-")
	if !strings.Contains(value, "-") {
		return Span{}, fmt.Errorf("%s is not a range: give both ends, as in 1000-1999", quote(value))
	}
	return parseSpan(value)
}

func parseSpan(value string) (Span, error) {
	first, last, ranged := strings.Cut(value, "-")
	if !ranged {
		last = first
	}
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(last)
	switch {
	case fromErr != nil || toErr != nil:
		return Span{}, fmt.Errorf("%s is not a range of VMIDs: write it as 1000-1999", quote(value))
	case from > to:
		return Span{}, fmt.Errorf("%s runs backwards: put the lower VMID first", quote(value))
	case from < minVMID || to > maxVMID:
		return Span{}, fmt.Errorf("%s is outside Proxmox's VMIDs: stay within %d-%d", quote(value), minVMID, maxVMID)
	}
	return Span{From: from, To: to}, nil
}

func (r IDRange) validate() error {
	if r.Range == (Span{}) {
		return nil
	}
	free := r.Range.From
	for _, span := range slices.SortedFunc(slices.Values(r.Exclude), func(a, b Span) int { return cmp.Compare(a.From, b.From) }) {
		if span.From <= free {
			free = max(free, span.To+1)
		}
	}
	if free > r.Range.To {
		return errors.New("id-exclude leaves nothing of id-range: widen the range or exclude less")
	}
	return nil
}
