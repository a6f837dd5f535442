package store

import "context"

const (
	pageLength = 256
	// newest is above every place in an archive, and exact as a Redis score.
	newest = 1 << 53
)

// archivePage is a run of archived records, newest first.
type archivePage struct {
	records []Record
	// last is the place of the oldest of them in the archive's order.
	last uint64
}

// scanPages visits an archive a page at a time, so that no lock is held while visit runs.
func scanPages(ctx context.Context, visit func(Record) bool, before func(place uint64) (archivePage, error)) error {
	for place := uint64(newest); ; {
		if err := ctx.Err(); err != nil {
			return err
		}
		page, err := before(place)
		if err != nil {
			return err
		}
		for _, r := range page.records {
			if !visit(r) {
				return nil
			}
		}
		if len(page.records) < pageLength {
			return nil
		}
		place = page.last
	}
}
