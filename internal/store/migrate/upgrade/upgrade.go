// Package upgrade brings a store of an older format to today's, when a replica starts.
//
// It makes sure that no old replica is alive, saves a backup, and then replaces the live records in one
// commit. That commit also sets the store's format, which shuts out any old replica that was missed. So
// a crash leaves the old store or the new, and of two replicas that start at once only one commits.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/backup"
	"github.com/pvegate/pvegate/internal/store/format"
	"github.com/pvegate/pvegate/internal/store/migrate"
	"github.com/pvegate/pvegate/internal/wholefile"
)

const (
	// baitTakenWithin is three times as long as an old replica needs to remove the bait.
	baitTakenWithin = 3 * time.Second
	// A commit that gets no answer is repeated this often, since a large one can outlast a call's time.
	commitTries = 10
)

// ErrOldReplica refuses to change the store under a replica that could no longer read it.
var ErrOldReplica = errors.New("a replica of an older pvegate is using this store, and this one must change the store's format: " +
	"stop every replica, then start the new ones. The store has been left as it was")

// Options says how to upgrade.
type Options struct {
	Secret string
	// BackupFile is where the store is saved first.
	BackupFile string
	Log        zerolog.Logger
}

// Run returns nil once the store has today's format.
func Run(ctx context.Context, s store.Backend, o Options) error {
	old, err := s.Since(ctx, store.Version{})
	if err != nil {
		return fmt.Errorf("cannot read the store: %w", err)
	}
	if !backup.IsOld(old.Live) {
		return nil
	}
	err = convert(ctx, s, old, o)
	if errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrTooOld) {
		// Another replica has written. A new one has done this work, and an old one has not.
		var now store.Changes
		now, err = s.Since(ctx, store.Version{})
		if err == nil && backup.IsOld(now.Live) {
			return ErrOldReplica
		}
	}
	if err != nil {
		return fmt.Errorf("cannot upgrade the store: %w", err)
	}
	return nil
}

// convert returns store.ErrConflict if anyone else writes meanwhile.
func convert(ctx context.Context, s store.Backend, old store.Changes, o Options) error {
	sealer, err := store.NewSealer(o.Secret)
	if err != nil {
		return err
	}
	if s.Shared() { // A data file is locked by the process that uses it.
		old, err = awaitQuiet(ctx, s, old)
		if err != nil {
			return err
		}
	}
	file, err := backup.Take(ctx, s, sealer)
	if err != nil {
		return err
	}
	if err := unchanged(ctx, s, old.Version); err != nil { // Or the backup could be a mixture, and replace another replica's good one.
		return err
	}
	live, _, err := backup.Convert(old.Live, old.Now, sealer)
	if err != nil {
		return err
	}

	saved := o.BackupFile
	err = wholefile.Replace(o.BackupFile, file, 0o600)
	if err != nil && !s.Shared() {
		return fmt.Errorf("its backup could not be saved (%w): free some space in the data directory", err)
	} else if err != nil {
		o.Log.Warn().Err(err).Msg("the backup before the upgrade is only in Redis: `pvegate backup --before-upgrade` saves it to a file")
		saved = "in Redis"
	}
	if s.Shared() {
		kept, err := keep(old, sealer)
		if err != nil {
			return err
		}
		live = append(live, kept...)
	}

	if err := commit(ctx, s, store.Commit{Base: old.Version, Live: replace(old.Live, live)}); err != nil {
		return err
	}
	if redis, ok := s.(interface {
		DropKey(context.Context, string) error
	}); ok {
		_ = redis.DropKey(ctx, migrate.UnusedRedisKey) // If it stays, it only takes room.
	}
	o.Log.Info().Int("format", format.Version).Str("backup", saved).Msg("the store has been upgraded; to go back, restore the backup with the older pvegate")
	return nil
}

// awaitQuiet lays the bait for old replicas, and returns the store's records if nothing has been written after it.
func awaitQuiet(ctx context.Context, s store.Backend, old store.Changes) (store.Changes, error) {
	isBait := func(r store.Record) bool { return r.Key == migrate.BaitKey }
	if !slices.ContainsFunc(old.Live, isBait) {
		bait := store.Record{Key: migrate.BaitKey, Value: []byte(migrate.Bait)}
		err := commit(ctx, s, store.Commit{Base: old.Version, Live: []store.Record{bait}, KeepFormat: true})
		if err != nil && !errors.Is(err, store.ErrConflict) { // Another new replica may have laid it first.
			return old, err
		}
		old, err = s.Since(ctx, store.Version{})
		if err != nil {
			return old, err
		}
	}
	if !slices.ContainsFunc(old.Live, isBait) {
		return old, store.ErrConflict
	}
	const looks = 30
	for range looks {
		pause.Sleep(ctx, baitTakenWithin/looks)
		if err := unchanged(ctx, s, old.Version); err != nil {
			return old, err
		}
	}
	return old, nil
}

func unchanged(ctx context.Context, s store.Backend, v store.Version) error {
	now, err := s.Since(ctx, v)
	if err == nil && now.Version != v {
		return store.ErrConflict
	}
	return err
}

// replace returns the writes that put one set of records in the place of another.
func replace(old, live []store.Record) []store.Record {
	stays := map[string]bool{}
	for _, r := range live {
		stays[r.Key] = true
	}
	for _, r := range old {
		if !stays[r.Key] {
			live = append(live, store.Record{Key: r.Key})
		}
	}
	return live
}

func commit(ctx context.Context, s store.Backend, c store.Commit) (err error) {
	c.Stamp = store.NewStamp()
	for range commitTries {
		err = s.Commit(ctx, c)
		if err == nil || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrInvalid) || !pause.Sleep(ctx, store.WaitLimit/2) {
			break
		}
	}
	return err
}
