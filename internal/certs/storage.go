package certs

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
)

const storagePrefix = "acme/"

// storage is certmagic's storage on a Shelf. Keys are paths with slashes.
type storage struct {
	*locker
	shelf Shelf

	mu sync.Mutex
	// seen remembers certificates and the account. certmagic renews only what it
	// can load, so without this a store that was emptied would let them expire.
	seen map[string][]byte
}

func newStorage(shelf Shelf, poll time.Duration) *storage {
	return &storage{locker: newLocker(shelf, poll), shelf: shelf, seen: map[string][]byte{}}
}

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	// The shelf takes nil for "absent".
	return s.put(ctx, key, append([]byte{}, value...))
}

func (s *storage) Load(ctx context.Context, key string) ([]byte, error) {
	value, err := s.shelf.Get(ctx, storagePrefix+key)
	if err != nil {
		return nil, err
	}
	if value != nil {
		s.remember(key, value)
		return value, nil
	}
	s.mu.Lock()
	value = s.seen[key]
	s.mu.Unlock()
	if value == nil {
		return nil, fs.ErrNotExist
	}
	_, err = s.shelf.Swap(ctx, storagePrefix+key, nil, value)
	return value, err
}

func (s *storage) Delete(ctx context.Context, key string) error {
	keys, err := s.below(ctx, key)
	if err != nil {
		return err
	}
	for _, key := range append(keys, key) {
		if err := s.put(ctx, key, nil); err != nil {
			return err
		}
	}
	return nil
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Stat(ctx, key)
	return err == nil
}

func (s *storage) List(ctx context.Context, dir string, recursive bool) ([]string, error) {
	keys, err := s.below(ctx, dir)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, fs.ErrNotExist
	}
	if !recursive {
		for i, key := range keys {
			child, _, _ := strings.Cut(strings.TrimPrefix(key, dir+"/"), "/")
			keys[i] = dir + "/" + child
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

func (s *storage) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	value, err := s.shelf.Get(ctx, storagePrefix+key)
	if err == nil && value == nil {
		_, err = s.List(ctx, key, true)
	}
	return certmagic.KeyInfo{Key: key, Size: int64(len(value)), IsTerminal: value != nil}, err
}

func (s *storage) below(ctx context.Context, dir string) ([]string, error) {
	keys, err := s.shelf.Keys(ctx, storagePrefix+dir+"/")
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, storagePrefix)
	}
	return keys, err
}

// put replaces whatever the key holds. Nil deletes it.
func (s *storage) put(ctx context.Context, key string, value []byte) error {
	for ctx.Err() == nil {
		old, err := s.shelf.Get(ctx, storagePrefix+key)
		if err != nil {
			return err
		}
		done := old == nil && value == nil
		if !done {
			if done, err = s.shelf.Swap(ctx, storagePrefix+key, old, value); err != nil {
				return err
			}
		}
		if done {
			s.remember(key, value)
			return nil
		}
	}
	return ctx.Err()
}

func (s *storage) remember(key string, value []byte) {
	if !strings.Contains(key, "/challenge_tokens/") {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen[key] = value
	}
}
