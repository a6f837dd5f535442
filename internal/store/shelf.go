package store

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

// Shelf keeps sealed values, such as certificates, for all replicas.
type Shelf struct {
	ledger *Ledger
	prefix string
}

// Shelf returns the shelf of that name.
func (l *Ledger) Shelf(name string) Shelf { return Shelf{l, name + "/"} }

// Get returns a value, or nil. While the store is down it gives the last one known.
func (s Shelf) Get(ctx context.Context, key string) ([]byte, error) {
	stale := s.ledger.Fresh(ctx)
	sealed := Read(s.ledger, func(v core.View) []byte { return v.Sealed(s.prefix + key) })
	if sealed == nil {
		return nil, stale
	}
	return s.ledger.Unseal(s.prefix+key, sealed)
}

// Swap replaces a value if it is still old. Nil means absent.
func (s Shelf) Swap(ctx context.Context, key string, old, next []byte) (bool, error) {
	name := s.prefix + key
	return Update(ctx, s.ledger, func(tx *core.Tx) bool {
		sealed := tx.Sealed(name)
		if (sealed == nil) != (old == nil) {
			return false
		}
		if current, err := s.ledger.Unseal(name, sealed); sealed != nil && (err != nil || !bytes.Equal(current, old)) {
			return false
		}
		if sealed = nil; next != nil {
			sealed = s.ledger.Seal(name, next)
		}
		tx.Keep(name, sealed)
		return true
	})
}

// Keys lists the keys that begin with prefix.
func (s Shelf) Keys(ctx context.Context, prefix string) ([]string, error) {
	if err := s.ledger.Fresh(ctx); err != nil {
		return nil, err
	}
	keys := Read(s.ledger, func(v core.View) []string { return v.SealedNames(s.prefix + prefix) })
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, s.prefix)
	}
	return keys, nil
}

// Now is the store's clock.
func (s Shelf) Now() time.Time { return s.ledger.Now() }
