package store

import (
	"errors"
	"fmt"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/store/format"
)

// UnfinishedKey marks a store that is being filled from a backup.
const UnfinishedKey = "unfinished-restore"

// Decode reads a live record.
func Decode(stored Record) (*record.Record, error) {
	if stored.Key == UnfinishedKey {
		return nil, errors.New("a restore into it has not finished: wait for it, or run `pvegate restore` again with the same backup")
	}
	return format.Decode(stored.Key, stored.Value)
}

// NewCommit encodes changes. The commit that ends a job also archives it.
func NewCommit(base Version, stamp string, changes []core.Change) (Commit, error) {
	c := Commit{Base: base, Stamp: stamp}
	for _, change := range changes {
		var value []byte
		var err error
		key, ended := change.Key, change.Past
		if r := change.Record; r != nil {
			value, err = format.Encode(r)
			if j := core.JobIn(r); j != nil && j.Finished() && !format.SameInArchive(core.JobIn(change.Before), j) {
				key, ended = j.ArchiveKey(), j
			}
		}
		if change.Past == nil {
			c.Live = append(c.Live, Record{change.Key, value})
		}
		if ended != nil && err == nil {
			value, err = format.Archive(ended, key)
			c.Archive = append(c.Archive, Record{key, value})
		}
		if err != nil {
			return c, fmt.Errorf("%w: record %q: %w", ErrInvalid, change.Key, err)
		}
	}
	return c, nil
}
