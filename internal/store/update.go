package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

const (
	// maxBatch bounds one commit, and the time that readers are kept out.
	maxBatch = 256
	// maxBacklog bounds the decisions that Later piles up while the store is down.
	maxBacklog = 100_000
	// freshWithin is how long a read waits to be up to date.
	freshWithin = 2 * time.Second
)

// request is a decision waiting for the writer. With no decide, it only waits
// for the mirror to catch up.
type request struct {
	ctx    context.Context
	decide func(*core.Tx)
	done   chan error
}

func (r request) abandoned() bool { return r.ctx.Err() != nil }

// answer returns true, so that it can serve as a filter.
func (r request) answer(err error) bool {
	r.done <- err
	return true
}

// Update runs decide on current records and commits what it wrote. decide may
// run more than once, so it must do nothing else. After ErrUnavailable its writes
// may still take effect, if they were on their way when the store fell silent.
func Update[T any](ctx context.Context, l *Ledger, decide func(*core.Tx) T) (T, error) {
	var result, zero T
	if err := l.Do(ctx, func(tx *core.Tx) { result = decide(tx) }); err != nil {
		return zero, err
	}
	return result, nil
}

// Decide is Update for a decision that can refuse. What it wrote is committed even then.
func Decide[T any](ctx context.Context, l *Ledger, decide func(*core.Tx) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	a, err := Update(ctx, l, func(tx *core.Tx) answer {
		value, err := decide(tx)
		return answer{value, err}
	})
	return a.value, cmp.Or(err, a.err)
}

// Do is Update for a decision with no result.
func (l *Ledger) Do(ctx context.Context, decide func(*core.Tx)) error {
	r := request{ctx, decide, make(chan error, 1)}
	l.backlog.add(r)
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
	case <-l.life.Done():
	}
	if _, err := l.Health(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return ErrUnavailable
}

// Later commits a decision in its turn, however long the store is down.
func (l *Ledger) Later(decide func(*core.Tx)) {
	if l.backlog.len() < maxBacklog {
		l.backlog.add(request{l.life, decide, make(chan error, 1)})
	}
}

// Fresh returns nil once the mirror has all that other replicas had committed
// when it was called. It does not wait for a store that is down.
func (l *Ledger) Fresh(ctx context.Context) error {
	if !l.Shared() {
		return nil
	}
	if _, err := l.Health(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	ctx, cancel := context.WithTimeout(ctx, freshWithin)
	defer cancel()
	return l.Do(ctx, nil)
}

type backlog struct {
	mu       sync.Mutex
	requests []request
	wake     chan struct{}
	// sweepAt is the length at which to drop abandoned requests, should the writer be stuck.
	sweepAt int
}

func (b *backlog) add(r request) {
	b.mu.Lock()
	if b.requests = append(b.requests, r); len(b.requests) > b.sweepAt {
		b.requests = slices.DeleteFunc(b.requests, request.abandoned)
		b.sweepAt = 2*len(b.requests) + maxBatch
	}
	b.mu.Unlock()
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

func (b *backlog) len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.requests)
}

// refill tops a batch up in order of arrival, and drops what nobody waits for.
func (b *backlog) refill(batch []request) []request {
	batch = slices.DeleteFunc(batch, request.abandoned)
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(maxBatch-len(batch), len(b.requests))
	batch = append(batch, b.requests[:n]...)
	clear(b.requests[:n])
	b.requests = b.requests[n:]
	return slices.DeleteFunc(batch, request.abandoned)
}
