package certs

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pause"
)

const (
	lockPrefix = "lock/"
	// lockLease is how long a replica that died keeps others from the authority.
	lockLease     = time.Minute
	unlockTimeout = 5 * time.Second
)

// locker keeps replicas from ordering the same certificate. A lock is a lease by
// the store's clock, extended for as long as its holder lives.
type locker struct {
	shelf Shelf
	poll  time.Duration

	mu   sync.Mutex
	held map[string]heldLock
}

type lease struct {
	Holder  string    `json:"holder"`
	Expires time.Time `json:"expires"`
}

type heldLock struct {
	holder string
	// stop returns once the lease is no longer being extended.
	stop func()
}

func newLocker(shelf Shelf, poll time.Duration) *locker {
	return &locker{shelf: shelf, poll: poll, held: map[string]heldLock{}}
}

func (l *locker) Lock(ctx context.Context, name string) error {
	holder := rand.Text()
	for {
		if won, err := l.take(ctx, name, holder); err != nil {
			return err
		} else if won {
			break
		}
		if !pause.Sleep(ctx, l.poll) {
			return ctx.Err()
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var extender contain.Group
	extender.Keep(ctx, func() {
		for pause.Sleep(ctx, l.poll) {
			// At worst a lost lease costs a second certificate.
			_, _ = l.take(ctx, name, holder)
		}
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[name] = heldLock{holder: holder, stop: func() { cancel(); extender.Wait() }}
	return nil
}

func (l *locker) Unlock(ctx context.Context, name string) error {
	l.mu.Lock()
	lock, ok := l.held[name]
	delete(l.held, name)
	l.mu.Unlock()
	if !ok {
		return fmt.Errorf("lock %s is not held", name)
	}
	lock.stop()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	stored, current, err := l.read(ctx, name)
	if err == nil && current.Holder == lock.holder {
		_, err = l.shelf.Swap(ctx, lockPrefix+name, stored, nil)
	}
	return err
}

// take starts or extends holder's lease, unless another's is still running.
func (l *locker) take(ctx context.Context, name, holder string) (bool, error) {
	stored, current, err := l.read(ctx, name)
	now := l.shelf.Now()
	if err != nil || current.Holder != holder && current.Expires.After(now) {
		return false, err
	}
	next, err := json.Marshal(lease{Holder: holder, Expires: now.Add(lockLease)})
	if err != nil {
		return false, err
	}
	return l.shelf.Swap(ctx, lockPrefix+name, stored, next)
}

// read takes an absent or unreadable lease for one that has run out.
func (l *locker) read(ctx context.Context, name string) (stored []byte, current lease, err error) {
	if stored, err = l.shelf.Get(ctx, lockPrefix+name); json.Unmarshal(stored, &current) != nil {
		current = lease{}
	}
	return stored, current, err
}
