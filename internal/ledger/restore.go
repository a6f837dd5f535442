package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/pvegate/pvegate/internal/rules"
	"github.com/pvegate/pvegate/internal/store"
)

// commitDelay is well above the time from a decision to its commit.
const commitDelay = 10 * time.Second

// restore puts back what this replica knows and the store has lost. It merges
// into stored, which is the store's state at base, and returns the new version.
func (l *Ledger) restore(ctx context.Context, stored *rules.State, base store.Version) (store.Version, error) {
	var changes []rules.Change
	for key, mine := range l.state.Records() {
		theirs := stored.Record(key)
		if theirs == nil && base.Rev > 0 && mine.Job != nil && !mine.Job.Finished() {
			// This replica may be the one that is behind.
			if _, err := l.store.Archived(ctx, mine.Job.ArchiveKey()); err == nil {
				continue
			} else if !errors.Is(err, store.ErrNotFound) {
				return base, err
			}
		}
		if theirs == nil || supersedes(mine, theirs) {
			changes = append(changes, rules.Change{Key: key, Record: mine})
		}
	}
	for key, theirs := range stored.Records() {
		// An old snapshot can bring back, as queued, a job that ran long ago.
		if theirs.Job != nil && l.state.Record(key) == nil && l.synced.Sub(theirs.Written) > commitDelay {
			changes = append(changes, rules.Change{Key: key})
		}
	}
	putBack := len(changes)
	tx := stored.At(l.Now(), &l.policy).Begin(l.replica)
	tx.BeginRestoring()
	flag, _ := tx.Undo()
	changes = append(changes, flag...)

	version, err := l.commit(ctx, base, changes)
	if errors.Is(err, store.ErrConflict) {
		return base, errors.New("another replica is restoring it")
	} else if err != nil {
		return base, err
	}
	for _, change := range changes {
		stored.Set(change.Key, change.Record)
	}
	l.log.Warn().Int("records", putBack).Msg("the store was emptied or lost writes; this replica has put back what it knew")
	return version, nil
}

func supersedes(mine, theirs *rules.Record) bool {
	if mine.Job != nil && theirs.Job != nil && mine.Job.Finished() != theirs.Job.Finished() {
		return mine.Job.Finished()
	}
	return mine.Written.After(theirs.Written)
}
