package store

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/contain"
)

const (
	// PageLength is the most records in a Page.
	PageLength = 1024
	// PageBytes ends a Page early, with the record that reaches it.
	PageBytes = 1 << 20
	// newest is above every place in an archive, and exact as a Redis score.
	newest = 1 << 53
)

// Page is a run of archived records, newest first.
type Page struct {
	Records []Record
	// Last is the place of the oldest of them in the archive's order, or zero past its end.
	Last uint64
}

// ScanPages visits an archive a page at a time, so that no lock is held while visit runs.
// Meanwhile it reads the next page.
func ScanPages(ctx context.Context, visit func(Record) bool, before func(place uint64) (Page, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	page, err := before(newest)
	for err == nil && page.Last != 0 {
		records, read := page.Records, make(chan struct{})
		contain.Go(func() {
			defer close(read)
			if fault := contain.Run(func() { page, err = before(page.Last) }); fault != nil {
				err = fault
			}
		})
		stopped := slices.ContainsFunc(records, func(r Record) bool { return !visit(r) })
		if <-read; stopped {
			return nil
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return err
}
