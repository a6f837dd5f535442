// Package engine is one replica at work on one cluster. It admits the jobs that
// package rules has planned, sends each when core gives it its locks, watches its
// task, and finds out what became of a request whose reply was lost.
//
// A call enters at Submit, NextID or Task. What is particular to one kind of call
// comes in as a Kind.
package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve/access"
	"github.com/pvegate/pvegate/internal/store"
)

// Options are the parts that an engine works with.
type Options struct {
	Rules  Rules
	Ledger *store.Ledger
	// Access reaches Proxmox for calls made while handling a request. Transport does so for jobs.
	Access    *access.Access
	Transport http.RoundTripper
	// Reachable reports whether this replica reaches any Proxmox node.
	Reachable func() bool
	// Quorate reports whether one of those has quorum, as far as is known.
	Quorate func() bool
	// LacksQuorum reports whether a node has lately been seen without quorum.
	LacksQuorum func(node string) bool
	// LocalNode names the node that "localhost" reaches, or returns "".
	LocalNode func() string
	Log       zerolog.Logger
}

// Engine is safe for concurrent use.
type Engine struct {
	Options
	kinds map[string]*Kind
	// byTask has the kinds by the type of their tasks.
	byTask map[string]*Kind
	facts  facts
	polls  *rate.Limiter
	// choosing is a mutex for requests in which pvegate picks the ID, so that two do not pick the same one.
	choosing chan struct{}

	mu      sync.Mutex
	runners map[job.Run]*runner
	// handOver is closed while waiting clients should take a task ID, so that another replica can run their jobs.
	handOver chan struct{}

	jobCount atomic.Uint64

	// These track the stages of shutdown in stop.go. Each context is cancelled at its stage.
	withdrawn               atomic.Bool
	queueing, leaving, life context.Context
	closeQueue, leave, end  context.CancelFunc
	wg                      contain.Group
}

// Start begins to run jobs, and to take over those of replicas that have died.
func Start(o Options) *Engine {
	e := &Engine{
		Options: o, kinds: map[string]*Kind{}, byTask: map[string]*Kind{}, choosing: make(chan struct{}, 1),
		runners: map[job.Run]*runner{}, handOver: make(chan struct{}), polls: rate.NewLimiter(pollsPerSecond, pollsPerSecond/5),
	}
	e.jobCount.Store(rand.Uint64())
	for _, route := range o.Rules.Routes {
		if route.Kind != nil {
			for name, task := range route.Kind.Tasks {
				e.kinds[name], e.byTask[task] = route.Kind, route.Kind
			}
		}
	}
	e.life, e.end = context.WithCancel(context.Background())
	e.leaving, e.leave = context.WithCancel(e.life)
	e.queueing, e.closeQueue = context.WithCancel(context.Background())
	if e.Ledger.Shared() {
		e.wg.Keep(e.life, e.answerRoll)
	}
	e.wg.Keep(e.life, e.supervise)
	e.wg.Keep(e.life, e.keepUp)
	return e
}

// cutOff reports whether this replica reaches no node, while another might.
func (e *Engine) cutOff() bool { return e.Ledger.Shared() && !e.Reachable() }

func (e *Engine) takesWork() bool { return e.leaving.Err() == nil && !e.cutOff() }

// schedule starts the jobs that can now run. Call it after queueing a job or freeing a lock, in the same commit.
func (e *Engine) schedule(tx *core.Tx) {
	tx.NoteAlive()
	tx.ScheduleChanged(e.takesWork())
}

func (e *Engine) setHandOver(on bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	on = on || e.leaving.Err() != nil
	select {
	case <-e.handOver:
		if !on {
			e.handOver = make(chan struct{})
		}
	default:
		if on {
			close(e.handOver)
		}
	}
}

func (e *Engine) handingOver() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.handOver
}

// busyStoreWait is how much longer a call waits for a store that is slow but not down.
const busyStoreWait = 30 * time.Second

// decide commits a decision for a client. If the store is down, it waits for at most patience.
func decide[T any](c *Call, patience time.Duration, rule func(*core.Tx) (T, error)) (T, error) {
	ledger := c.Engine.Ledger
	ctx, cancel := context.WithTimeout(c.Ctx, patience+busyStoreWait)
	defer cancel()
	impatient := time.AfterFunc(patience, contain.Func(func() {
		if _, err := ledger.Health(); err != nil {
			cancel()
		}
	}))
	defer impatient.Stop()
	return store.Decide(ctx, ledger, rule)
}

func (c *Call) storeWait() time.Duration {
	return cmp.Or(c.Client.StoreWait, c.Engine.Ledger.Policy().QueueWait)
}

// AwaitStore waits out a store outage. Call it before asking Proxmox, or that answer may be stale when it is used.
func (c *Call) AwaitStore() error {
	if _, err := c.Engine.Ledger.Health(); err == nil {
		return nil
	}
	_, err := decide(c, c.storeWait(), func(*core.Tx) (bool, error) { return true, nil })
	return err
}
