package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
)

// ErrUnavailable wraps every failure to reach the store in time.
var ErrUnavailable = errors.New("the store is unavailable")

// ErrRejected means that a decision panicked, or wrote what no store can hold. It had no effect.
var ErrRejected = errors.New("an internal error stopped this request; pvegate's log has the details")

// Options configures a ledger.
type Options struct {
	Store Backend
	// Secret seals credentials. All replicas must have the same.
	Secret string
	// Replicated says that a commit which the store has acknowledged outlives a failover.
	Replicated bool
	Policy     limits.Policy
	Log        zerolog.Logger
}

// Ledger is safe for concurrent use.
type Ledger struct {
	*Sealer
	store   Backend
	policy  atomic.Pointer[limits.Policy]
	replica string
	log     zerolog.Logger

	replicated bool
	// synced is the store's time when the mirror was last current, and committed
	// this replica's own last commit. They belong to the writer.
	synced    time.Time
	committed Version
	// step is how far the store's clock has jumped, until the records have been moved with it.
	step     time.Duration
	race     race
	warnings warnings

	// state is the mirror: the live records as of version. Only the writer changes these, under mu.
	mu      sync.RWMutex
	state   *core.State
	version Version

	clock    atomic.Pointer[clockReading]
	health   atomic.Pointer[health]
	backlog  backlog
	notes    notes
	watchers watchers

	life context.Context
	end  context.CancelFunc
	wg   contain.Group
}

// Open loads the records and checks the secret against the store's.
func Open(ctx context.Context, o Options) (*Ledger, error) {
	sealer, err := NewSealer(o.Secret)
	if err != nil {
		return nil, err
	}
	l := &Ledger{
		Sealer: sealer, store: o.Store, replica: rand.Text()[:10], log: o.Log,
		replicated: o.Replicated, state: core.NewState(), backlog: backlog{wake: make(chan struct{}, 1)},
	}
	l.policy.Store(&o.Policy)
	l.health.Store(&health{since: time.Now()})
	if err := l.catchUp(ctx, 0); err != nil {
		return nil, fmt.Errorf("cannot read the store: %w", err)
	}
	l.committed = l.version
	l.life, l.end = context.WithCancel(context.WithoutCancel(ctx))
	l.wg.Keep(l.life, l.write)
	if l.store.Shared() {
		l.wg.Keep(l.life, l.follow)
	}
	if err := l.checkSecret(ctx); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close stops the ledger. It leaves the store open.
func (l *Ledger) Close() {
	l.end()
	l.wg.Wait()
}

// Replica names this process among those that share the store.
func (l *Ledger) Replica() string { return l.replica }

// Shared reports whether other replicas may use the store.
func (l *Ledger) Shared() bool { return l.store.Shared() }

// Policy returns the limits in force. A policy is replaced and never changed, so it may be kept.
func (l *Ledger) Policy() *limits.Policy { return l.policy.Load() }

// SetPolicy replaces the limits, and wakes all who wait: the scheduler may now have a job to start.
func (l *Ledger) SetPolicy(p limits.Policy) {
	l.policy.Store(&p)
	l.watchers.notifyAll()
}

// Read answers a question from this replica's mirror.
func Read[T any](l *Ledger, read func(core.View) T) T {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return read(l.state.At(l.Now(), l.Policy()))
}
