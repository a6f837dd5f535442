package access

import (
	"maps"
	"sync"
	"time"
)

const (
	maxRemembered = 50_000
	sweepEvery    = 10 * time.Second
)

type key struct {
	sum   sum
	topic string
}

type remembered[V any] struct {
	value V
	until time.Time
}

// memory is a bounded map whose entries expire.
type memory[V any] struct {
	mu      sync.RWMutex
	entries map[key]remembered[V]
	swept   time.Time
}

func (m *memory[V]) get(k key) (value V, ok bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if entry, ok := m.entries[k]; ok && time.Now().Before(entry.until) {
		return entry.value, true
	}
	return value, false
}

func (m *memory[V]) put(k key, value V, until time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); now.Sub(m.swept) > sweepEvery {
		m.swept = now
		maps.DeleteFunc(m.entries, func(_ key, entry remembered[V]) bool { return now.After(entry.until) })
	}
	if m.entries == nil || len(m.entries) >= maxRemembered {
		m.entries = map[key]remembered[V]{}
	}
	m.entries[k] = remembered[V]{value, until}
}

// forget drops everything about one credential.
func (m *memory[V]) forget(s sum) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(k key, _ remembered[V]) bool { return k.sum == s })
}
