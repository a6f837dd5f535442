package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// commitDelay is well above the time from a decision to its commit.
const commitDelay = 10 * time.Second

// repair puts back what this replica knows and the store has lost. It merges
// into stored, which is the store's state at base, and returns the new version.
func (l *Ledger) repair(ctx context.Context, stored *core.State, base Version) (Version, error) {
	if l.replicated && l.committed.Rev > 0 {
		// If this replica's own commits stand, what it saw of others' may never have
		// been acknowledged. Their writers repeat or repair them.
		if own, err := l.store.Since(ctx, l.committed); err != nil || !own.Lost {
			return base, err
		}
	}
	if l.leftBehind(stored) {
		l.log.Warn().Msg("the store lost writes, and other replicas have carried on; this one follows them")
		l.committed = base
		return base, nil
	}
	changes, err := l.lostChanges(ctx, stored)
	if err != nil {
		return base, err
	}
	putBack := len(changes)
	tx := stored.At(l.Now(), l.Policy()).Begin(l.replica)
	tx.BeginRepair()
	changes = append(changes, tx.Finish("")...)

	version, err := l.commit(ctx, base, NewStamp(), changes)
	if err != nil {
		return base, err
	}
	for _, change := range changes {
		stored.Put(change.Key, change.Record)
	}
	l.committed = version
	l.log.Warn().Int("records", putBack).Msg("the store was emptied or lost writes; this replica has put back what it knew")
	return version, nil
}

// leftBehind reports whether others have worked without this replica for longer
// than a lease. Its mirror would then bring back what they have since ended.
func (l *Ledger) leftBehind(stored *core.State) bool {
	leaseAgo := l.Now().Add(-l.Policy().Lease)
	for key, theirs := range stored.Records() {
		mine := l.state.Record(key)
		unseen := mine == nil || theirs.Written.After(mine.Written)
		if unseen && theirs.Written.After(l.synced) && theirs.Written.Before(leaseAgo) {
			return true
		}
	}
	return false
}

func (l *Ledger) lostChanges(ctx context.Context, stored *core.State) ([]core.Change, error) {
	// A job may have ended and been forgotten since this replica saw it.
	ended, older := map[string]bool{}, 0
	err := l.History(ctx, func(key string, j *job.Job) bool {
		if ended[j.ID] = ended[j.ID] || !core.IsCall(key); j.End.At.Before(l.synced) {
			older++
		}
		return older <= l.Policy().Recent // A repair archives that many again, out of order.
	})
	if err != nil {
		return nil, err
	}
	var changes []core.Change
	for key, mine := range l.state.Records() {
		theirs := stored.Record(key)
		if theirs == nil && core.JobIn(mine) != nil && ended[core.JobIn(mine).ID] {
			continue
		}
		if theirs == nil || supersedes(mine, theirs) {
			changes = append(changes, core.Change{Key: key, Record: mine})
		}
	}
	for key, theirs := range stored.Records() {
		// An old snapshot brings back what was deleted since, such as a job that ran long ago.
		if l.state.Record(key) == nil && l.synced.Sub(theirs.Written) > commitDelay {
			changes = append(changes, core.Change{Key: key})
		}
	}
	return changes, nil
}

// supersedes goes by a job's progress before the time of writing. Two primaries
// may both have taken writes, and a job that steps back could be sent again.
func supersedes(mine, theirs *record.Record) bool {
	later := mine.Written.Compare(theirs.Written)
	if core.JobIn(mine) == nil || core.JobIn(theirs) == nil {
		return later > 0
	}
	return cmp.Or(slices.Compare(progress(core.JobIn(mine)), progress(core.JobIn(theirs))), later) > 0
}

// progress only ever rises in one history. Within an epoch, queued comes last: it is a retry.
func progress(j *job.Job) []int {
	if j.Finished() {
		return []int{1}
	}
	return []int{0, j.Attempt.Epoch, slices.Index([]job.State{job.Sending, job.Running, job.Queued}, j.State)}
}
