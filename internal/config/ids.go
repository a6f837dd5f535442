package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core/limits"
)

// Proxmox's bounds on a VMID.
const (
	minVMID = 100
	maxVMID = 999_999_999
)

var spanDash = regexp.MustCompile(`\s*(-|–|—|\.\.)\s*`)

func parseSpans(values []string) ([]limits.Span, error) {
	return each(parseSpan)(replaceInEach(values, spanDash, "-"))
}

// ParseRange reads a range of VMIDs, such as 1000-1999.
func ParseRange(value string) (limits.Span, error) {
	value = spanDash.ReplaceAllString(value, "-")
	if !strings.Contains(value, "-") {
		return limits.Span{}, fmt.Errorf("%s is not a range: give both ends, as in 1000-1999", quote(value))
	}
	return parseSpan(value)
}

func parseSpan(value string) (limits.Span, error) {
	first, last, ranged := strings.Cut(value, "-")
	if !ranged {
		last = first
	}
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(last)
	switch {
	case fromErr != nil || toErr != nil:
		return limits.Span{}, fmt.Errorf("%s is not a range of VMIDs: write it as 1000-1999", quote(value))
	case from > to:
		return limits.Span{}, fmt.Errorf("%s runs backwards: put the lower VMID first", quote(value))
	case from < minVMID || to > maxVMID:
		return limits.Span{}, fmt.Errorf("%s is outside Proxmox's VMIDs: stay within %d-%d", quote(value), minVMID, maxVMID)
	}
	return limits.Span{From: from, To: to}, nil
}

func validateIDs(r limits.Range) error {
	if r.Span == (limits.Span{}) {
		return nil
	}
	free := r.Span.From
	for _, span := range slices.SortedFunc(slices.Values(r.Exclude), func(a, b limits.Span) int { return cmp.Compare(a.From, b.From) }) {
		if span.From <= free {
			free = max(free, span.To+1)
		}
	}
	if free > r.Span.To {
		return errors.New("id-exclude leaves nothing of id-range: widen the range or exclude less")
	}
	return nil
}
