// Package bolt is the embedded backend of the store: one bbolt file, which one process owns.
package bolt

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pvegate/pvegate/internal/store"
)

// embedded is a store in one file, which one process owns.
type embedded struct {
	file *dataFile
	keep store.Retention

	mu sync.Mutex
	// log ends with the present version. It starts anew with each process, as the mirror does.
	log []logEntry
	// latest has the values that the last commit wrote, which spares its writer a disk read.
	latest map[string][]byte
	// moved is closed and replaced by each commit.
	moved chan struct{}
}

type logEntry struct {
	store.Version
	keys []string
}

// Open opens the store in the file at path, and creates it if there is none.
// A zero field of keep sets no bound.
func Open(path string, keep store.Retention) (store.Backend, error) {
	file, err := openDataFile(path)
	if err != nil {
		return nil, err
	}
	v, err := file.version()
	if err != nil {
		file.db.Close()
		return nil, err
	}
	return &embedded{file: file, keep: keep, log: []logEntry{{Version: v}}, moved: make(chan struct{})}, nil
}

func (e *embedded) head() store.Version { return e.log[len(e.log)-1].Version }

// logged returns the version that the store had at rev, if it remembers.
func (e *embedded) logged(rev uint64) (store.Version, bool) {
	if rev < e.log[0].Rev || rev > e.head().Rev {
		return store.Version{}, false
	}
	return e.log[rev-e.log[0].Rev].Version, true
}

func (e *embedded) Since(ctx context.Context, v store.Version) (store.Changes, error) {
	if err := ctx.Err(); err != nil {
		return store.Changes{}, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()

	then, remembered := e.logged(v.Rev)
	ch := store.Changes{Version: e.head(), Now: time.Now()}
	ch.Lost = v.Rev > ch.Version.Rev || remembered && then != v
	ch.Full = ch.Lost || !remembered || v.Rev == 0
	var err error
	if ch.Full {
		ch.Live, err = e.file.allLive()
	} else {
		ch.Live, err = e.changedBy(e.log[v.Rev-e.log[0].Rev+1:])
	}
	if err != nil {
		return store.Changes{}, err
	}
	return ch, nil
}

func (e *embedded) changedBy(commits []logEntry) ([]store.Record, error) {
	var records []store.Record
	var onDisk []string
	seen := map[string]bool{}
	for _, entry := range commits {
		for _, key := range entry.keys {
			if seen[key] {
				continue
			}
			seen[key] = true
			if value, ok := e.latest[key]; ok {
				records = append(records, store.Record{Key: key, Value: bytes.Clone(value)})
			} else {
				onDisk = append(onDisk, key)
			}
		}
	}
	if len(onDisk) == 0 {
		return records, nil
	}
	older, err := e.file.live(onDisk)
	return append(records, older...), err
}

func (e *embedded) Commit(ctx context.Context, c store.Commit) error {
	if err := c.Validate(); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}

	if c.Base != e.head() {
		switch next, remembered := e.logged(c.Base.Rev + 1); {
		case next == c.Version():
			return nil
		case !remembered && c.Base.Rev < e.head().Rev:
			return store.ErrTooOld
		}
		return store.ErrConflict
	}

	err := e.file.update(func(tx *bbolt.Tx) error { return apply(tx, c, e.keep, time.Now()) })
	if err != nil {
		// A commit can fail at its last sync and still be in the file.
		if v, unread := e.file.version(); unread == nil && v == c.Base {
			return fmt.Errorf("%w: %w", store.ErrRefused, err)
		} else if v != c.Version() {
			return err
		}
	}
	e.remember(c)
	return err
}

func (e *embedded) remember(c store.Commit) {
	entry := logEntry{Version: c.Version(), keys: make([]string, len(c.Live))}
	e.latest = make(map[string][]byte, len(c.Live))
	for i, r := range c.Live {
		entry.keys[i] = r.Key
		e.latest[r.Key] = bytes.Clone(r.Value)
	}
	if len(e.log) == store.LogLength {
		e.log = e.log[1:]
	}
	e.log = append(e.log, entry)
	close(e.moved)
	e.moved = make(chan struct{})
}

func (e *embedded) Wait(ctx context.Context, v store.Version) error {
	e.mu.Lock()
	head, moved := e.head(), e.moved
	e.mu.Unlock()
	if head == v {
		select {
		case <-moved:
		case <-time.After(store.WaitLimit):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (e *embedded) Archived(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return e.file.archived(key)
}

func (e *embedded) ScanArchive(ctx context.Context, visit func(store.Record) bool) error {
	return store.ScanPages(ctx, visit, e.file.archivePage)
}

func (e *embedded) Shared() bool { return false }

func (e *embedded) Close() error { return e.file.db.Close() }
