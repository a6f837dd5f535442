// Package bolt is the embedded backend of the store: one bbolt file, which one process owns.
package bolt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pvegate/pvegate/internal/store"
)

// backend is a store in one file, which one process owns.
type backend struct {
	file *dataFile
	keep store.Retention

	mu sync.Mutex
	// log ends with the present version. It starts anew with each process, as the mirror does.
	log      []logEntry
	archived archiveSize
	// moved is closed and replaced by each commit.
	moved chan struct{}
}

type logEntry struct {
	store.Version
	keys []string
}

// Open opens the store in the file at path, and creates it if there is none.
func Open(path string, keep store.Retention) (store.Backend, error) {
	file, err := openDataFile(path)
	if err != nil {
		return nil, err
	}
	v, versionErr := file.version()
	archived, err := file.measureArchive()
	if err := cmp.Or(versionErr, err); err != nil {
		file.db.Close()
		return nil, err
	}
	return &backend{file: file, keep: keep, archived: archived, log: []logEntry{{Version: v}}, moved: make(chan struct{})}, nil
}

func (s *backend) head() store.Version { return s.log[len(s.log)-1].Version }

// logged returns the version that the store had at rev, if it remembers.
func (s *backend) logged(rev uint64) (store.Version, bool) {
	if rev < s.log[0].Rev || rev > s.head().Rev {
		return store.Version{}, false
	}
	return s.log[rev-s.log[0].Rev].Version, true
}

func (s *backend) Since(ctx context.Context, v store.Version) (store.Changes, error) {
	if err := ctx.Err(); err != nil {
		return store.Changes{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	then, remembered := s.logged(v.Rev)
	ch := store.Changes{Version: s.head(), Now: time.Now()}
	ch.Lost = v.Rev > ch.Version.Rev || remembered && then != v
	ch.Full = ch.Lost || !remembered || v.Rev == 0
	var err error
	if ch.Full {
		ch.Live, err = s.file.allLive()
	} else {
		ch.Live, err = s.file.live(keysOf(s.log[v.Rev-s.log[0].Rev+1:]))
	}
	return ch, err
}

// keysOf lists the keys that some commits changed, each once.
func keysOf(commits []logEntry) (keys []string) {
	for _, entry := range commits {
		keys = append(keys, entry.keys...)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (s *backend) Commit(ctx context.Context, c store.Commit) error {
	if err := c.Validate(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}

	if c.Base != s.head() {
		switch next, remembered := s.logged(c.Base.Rev + 1); {
		case next == c.Version():
			return nil
		case !remembered && c.Base.Rev < s.head().Rev:
			return store.ErrTooOld
		}
		return store.ErrConflict
	}

	archived, keep := s.archived, s.keep
	keep.Age = cmp.Or(c.KeepFor, keep.Age)
	err := s.file.update(func(tx *bbolt.Tx) error {
		if err := apply(tx, c); err != nil {
			return err
		}
		return updateArchive(tx, &archived, c.Archive, keep, time.Now())
	})
	if err != nil {
		// A commit can fail at its last sync and still be in the file.
		if v, unread := s.file.version(); unread == nil && v == c.Base {
			return fmt.Errorf("%w: %w", store.ErrRefused, err)
		} else if v != c.Version() {
			return err
		}
	}
	s.archived = archived
	s.remember(c)
	return err
}

func (s *backend) remember(c store.Commit) {
	entry := logEntry{Version: c.Version(), keys: make([]string, len(c.Live))}
	for i, r := range c.Live {
		entry.keys[i] = r.Key
	}
	if len(s.log) == store.LogLength {
		s.log = s.log[1:]
	}
	s.log = append(s.log, entry)
	close(s.moved)
	s.moved = make(chan struct{})
}

func (s *backend) Wait(ctx context.Context, v store.Version) error {
	s.mu.Lock()
	head, moved := s.head(), s.moved
	s.mu.Unlock()
	if head == v {
		select {
		case <-moved:
		case <-time.After(store.WaitLimit):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (s *backend) Archived(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.file.archived(key)
}

func (s *backend) ScanArchive(ctx context.Context, visit func(store.Record) bool) error {
	return store.ScanPages(ctx, visit, s.file.archivePage)
}

func (s *backend) Shared() bool { return false }

func (s *backend) Close() error { return s.file.db.Close() }
