package store

import (
	"context"
	"sync"

	"github.com/pvegate/pvegate/internal/core"
)

// AnyKey makes Await and Watch wake at every change.
const AnyKey = ""

// Await returns nil once done is true of the mirror. It asks again whenever the
// record with that key changes, so that thousands may wait at little cost.
func (l *Ledger) Await(ctx context.Context, key string, done func(core.View) bool) error {
	changed, stop := l.Watch(key)
	defer stop()
	for !Read(l, done) {
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-l.life.Done():
			return ErrUnavailable
		}
	}
	return nil
}

// Watch signals after each change to a record, until stop is called.
func (l *Ledger) Watch(key string) (changed <-chan struct{}, stop func()) {
	w, signal := &l.watchers, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[string]signals{}
	}
	if w.byKey[key] == nil {
		w.byKey[key] = signals{}
	}
	w.byKey[key][signal] = true
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(w.byKey[key], signal); len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
}

type signals map[chan struct{}]bool

func (s signals) send() {
	for signal := range s {
		select {
		case signal <- struct{}{}:
		default:
		}
	}
}

type watchers struct {
	mu    sync.Mutex
	byKey map[string]signals
}

func (w *watchers) notify(changes []core.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, change := range changes {
		w.byKey[change.Key].send()
	}
	w.byKey[AnyKey].send()
}

func (w *watchers) notifyAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.byKey {
		s.send()
	}
}
