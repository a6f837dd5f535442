package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
)

// Proxmox's bounds on a VMID.
const (
	minVMID = 100
	maxVMID = 999_999_999
)

var spanDash = regexp.MustCompile(`\s*(-|–|—|\.\.)\s*`)

func parseSpans(values []string) ([]core.Span, error) {
	return each(parseSpan)(replaceInEach(values, spanDash, "-"))
}

// ParseRange reads a range of VMIDs, such as 1000-1999.
func ParseRange(value string) (core.Span, error) {
	value = spanDash.ReplaceAllString(value, "-")
	if !strings.Contains(value, "-") {
		return core.Span{}, fmt.Errorf("%s is not a range: give both ends, as in 1000-1999", quote(value))
	}
	return parseSpan(value)
}

func parseSpan(value string) (core.Span, error) {
	first, last, ranged := strings.Cut(value, "-")
	if !ranged {
		last = first
	}
	from, fromErr := strconv.Atoi(first)
	to, toErr := strconv.Atoi(last)
	switch {
	case fromErr != nil || toErr != nil:
		return core.Span{}, fmt.Errorf("%s is not a range of VMIDs: write it as 1000-1999", quote(value))
	case from > to:
		return core.Span{}, fmt.Errorf("%s runs backwards: put the lower VMID first", quote(value))
	case from < minVMID || to > maxVMID:
		return core.Span{}, fmt.Errorf("%s is outside Proxmox's VMIDs: stay within %d-%d", quote(value), minVMID, maxVMID)
	}
	return core.Span{From: from, To: to}, nil
}

func validateIDs(r core.Range) error {
	if r.Span == (core.Span{}) {
		return nil
	}
	free := r.Span.From
	for _, span := range slices.SortedFunc(slices.Values(r.Exclude), func(a, b core.Span) int { return cmp.Compare(a.From, b.From) }) {
		if span.From <= free {
			free = max(free, span.To+1)
		}
	}
	if free > r.Span.To {
		return errors.New("id-exclude leaves nothing of id-range: widen the range or exclude less")
	}
	return nil
}
