package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/store"
)

// One commit has at most so many records and, but for its last, bytes. Redis serves nobody else meanwhile.
const batchRecords, batchBytes = 500, 1 << 20

// ErrNotEmpty refuses a store that has, or gets, records of its own.
var ErrNotEmpty = errors.New("the store is in use or not empty, and a restore never overwrites")

// Restore fills an empty store, and returns how many jobs it has parked.
//
// Its first commit leaves a mark at which any pvegate refuses to start, and its last takes
// that away. If it is interrupted, a restore of the same backup can finish the work.
func (b *Backup) Restore(ctx context.Context, s store.Backend, policy limits.Policy) (parked int, err error) {
	mark := store.Record{Key: store.UnfinishedKey, Value: fmt.Appendf(nil, "backup %x", b.sum)}
	found, err := s.Since(ctx, store.Version{})
	if err != nil {
		return 0, err
	}
	resumes := slices.ContainsFunc(found.Live, func(r store.Record) bool { return r.Key == mark.Key && bytes.Equal(r.Value, mark.Value) })
	if found.Version.Rev > 0 && !resumes {
		return 0, ErrNotEmpty
	}
	// A replica that runs on a store which was just emptied puts back what it knows, and the first commit then conflicts.
	if s.Shared() && !resumes && !pause.Sleep(ctx, 2*store.WaitLimit) {
		return 0, ctx.Err()
	}

	tx := b.state.At(found.Now, &policy).Begin("restore")
	tx.Restored()
	for j := range tx.Jobs() {
		if j.Control.Parked && j.State == job.Queued {
			parked++
		}
	}
	// A job that was archived again while the backup was taken may have been missed. It was live, though.
	var changes []core.Change
	archived := map[string]bool{}
	for _, r := range b.Archive {
		archived[r.Key] = true
	}
	for key, r := range b.state.Records() {
		if core.JobIn(r) != nil && core.JobIn(r).Finished() && !archived[core.JobIn(r).ArchiveKey()] {
			changes = append(changes, core.Change{Key: key, Record: r})
		}
	}
	amended, err := store.NewCommit(store.Version{}, "", append(changes, tx.Finish("restore")...))
	if err != nil {
		return 0, err
	}

	commits := []store.Commit{{Live: []store.Record{mark}}}
	for _, batch := range batches(slices.Concat(b.Archive, amended.Archive)) {
		commits = append(commits, store.Commit{Archive: batch})
	}
	for _, batch := range batches(slices.Concat(b.Live, amended.Live)) {
		commits = append(commits, store.Commit{Live: batch})
	}
	version := found.Version
	for _, c := range append(commits, store.Commit{Live: []store.Record{{Key: mark.Key}}}) {
		c.Base, c.Stamp = version, store.NewStamp()
		if err := s.Commit(ctx, c); errors.Is(err, store.ErrConflict) {
			return 0, ErrNotEmpty
		} else if err != nil {
			return 0, fmt.Errorf("the restore did not finish, so run it again: %w", err)
		}
		version = c.Version()
	}
	return parked, nil
}

func batches(records []store.Record) (all [][]store.Record) {
	start, size := 0, 0
	for i, r := range records {
		if size += r.Size(); size >= batchBytes || i+1-start == batchRecords || i+1 == len(records) {
			all, start, size = append(all, records[start:i+1]), i+1, 0
		}
	}
	return all
}
