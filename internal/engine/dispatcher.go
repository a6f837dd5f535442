// Package engine runs jobs: it sends those whose turn has come, watches their
// tasks, and finds out what became of a request whose reply was lost. What a
// job does next is for the rules to say.
package engine

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
)

// Dispatcher runs the jobs that this replica owns.
type Dispatcher struct {
	ledger    *store.Ledger
	transport http.RoundTripper
	log       zerolog.Logger
	mailboxes mailboxes

	// leaving ends when the replica begins to stop, and life when it has.
	leaving, life context.Context
	leave, end    context.CancelFunc
	wg            sync.WaitGroup
}

// Start begins to run jobs, and to take over those of replicas that have died.
func Start(l *store.Ledger, transport http.RoundTripper, log zerolog.Logger) *Dispatcher {
	d := &Dispatcher{ledger: l, transport: transport, log: log}
	d.life, d.end = context.WithCancel(context.Background())
	d.leaving, d.leave = context.WithCancel(d.life)
	l.FinishWith(func(tx *core.Tx) { tx.Schedule(d.leaving.Err() != nil) })
	d.wg.Go(d.supervise)
	d.wg.Go(d.keepUp)
	return d
}

// Leave makes the replica start no more jobs, so that held clients get a task ID instead.
func (d *Dispatcher) Leave() { d.leave() }

// Leaving is done once Leave has been called.
func (d *Dispatcher) Leaving() context.Context { return d.leaving }

// Stop waits for replies that are on their way, and hands the running jobs over.
// If ctx ends first, other replicas take them when the lease lapses.
func (d *Dispatcher) Stop(ctx context.Context) error {
	d.Leave()
	_ = d.ledger.Fresh(ctx) // A batch that began before Leave may yet start a job.
	patience, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = d.ledger.Await(patience, store.AnyKey, func(v core.View) bool { // The next owner can look for a reply too.
		for j := range v.Started() {
			if j.Owner == d.ledger.Replica() && j.State == core.Sending && !j.Inherited {
				return false
			}
		}
		return true
	})
	d.Halt()
	return d.ledger.Do(ctx, (*core.Tx).HandOver)
}

// Halt stops at once and hands nothing over, as a crash would.
func (d *Dispatcher) Halt() {
	d.end()
	d.ledger.FinishWith(func(*core.Tx) {})
	d.wg.Wait()
}

// supervise keeps exactly one runner for each spell of ownership. A spell stays
// in the map until it is over, so no request is sent twice.
func (d *Dispatcher) supervise() {
	changed, stop := d.ledger.Watch(store.AnyKey)
	defer stop()
	runners := map[core.Run]context.CancelFunc{}
	for {
		owned := store.Read(d.ledger, d.owned)
		for run, cancel := range runners {
			if owned[run] == nil {
				cancel()
				delete(runners, run)
			}
		}
		for run, job := range owned {
			if runners[run] == nil {
				ctx, cancel := context.WithCancel(d.life)
				runners[run] = cancel
				d.wg.Go(func() { d.run(ctx, job) })
			}
		}
		select {
		case <-changed:
		case <-d.life.Done():
			return
		}
	}
}

func (d *Dispatcher) owned(v core.View) map[core.Run]*core.Job {
	owned := map[core.Run]*core.Job{}
	for j := range v.Started() {
		if j.Owner == d.ledger.Replica() {
			owned[j.Run()] = j
		}
	}
	return owned
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
