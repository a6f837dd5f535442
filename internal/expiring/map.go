// Package expiring has a bounded map whose entries expire.
package expiring

import (
	"sync"
	"time"

	"github.com/jellydator/ttlcache/v3"
)

// capacity is the most entries in one map. A full map drops the one that was used least recently.
const capacity = 50_000

// Map is safe for concurrent use, and its zero value is ready. It has no goroutine, so it need not be closed.
type Map[K comparable, V any] struct {
	once  sync.Once
	cache *ttlcache.Cache[K, V]
}

func (m *Map[K, V]) entries() *ttlcache.Cache[K, V] {
	m.once.Do(func() {
		m.cache = ttlcache.New(ttlcache.WithCapacity[K, V](capacity), ttlcache.WithDisableTouchOnHit[K, V]())
	})
	return m.cache
}

// Get returns a value that has not expired. Reading does not prolong it.
func (m *Map[K, V]) Get(key K) (value V, ok bool) {
	if item := m.entries().Get(key); item != nil {
		return item.Value(), true
	}
	return value, false
}

// Put keeps a value until the given time, and frees those that have expired.
func (m *Map[K, V]) Put(key K, value V, until time.Time) {
	m.entries().DeleteExpired()
	// ttlcache takes a lifetime of zero or less to mean for ever.
	m.entries().Set(key, value, max(time.Until(until), time.Nanosecond))
}

// DeleteFunc drops the entries whose keys match.
func (m *Map[K, V]) DeleteFunc(matches func(K) bool) {
	for _, key := range m.entries().Keys() {
		if matches(key) {
			m.entries().Delete(key)
		}
	}
}
