package store

import "context"

const (
	// PageLength is the most records in a Page.
	PageLength = 256
	// PageBytes ends a Page early, with the record that reaches it.
	PageBytes = 1 << 20
	// newest is above every place in an archive, and exact as a Redis score.
	newest = 1 << 53
)

// Page is a run of archived records, newest first.
type Page struct {
	Records []Record
	// Last is the place of the oldest of them in the archive's order.
	Last uint64
}

// ScanPages visits an archive a page at a time, so that no lock is held while visit runs.
func ScanPages(ctx context.Context, visit func(Record) bool, before func(place uint64) (Page, error)) error {
	for place := uint64(newest); ; {
		if err := ctx.Err(); err != nil {
			return err
		}
		page, err := before(place)
		if err != nil || len(page.Records) == 0 {
			return err
		}
		for _, r := range page.Records {
			if !visit(r) {
				return nil
			}
		}
		place = page.Last
	}
}
