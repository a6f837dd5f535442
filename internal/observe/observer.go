// Package observe hands what pvegate has decided and answered to those who only
// read it: the log, the metrics and the findings. None of them can delay or undo a
// decision, because they get its events from the store, after the commit.
package observe

import (
	"context"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/store"
)

// discardEvery gathers the removal of many reports into one commit.
const discardEvery = time.Second

// Answer is a request and the status line that answers it.
type Answer struct {
	// Call is filled in as far as the request was read.
	*engine.Call
	Request *http.Request
	Status  int
	Reason  string
	// Passed means that the call was passed through, not answered by pvegate.
	Passed bool
}

// Options says who reads what.
type Options struct {
	Ledger *store.Ledger
	Log    zerolog.Logger
	// OnAnswer run on each request's path, so they must be quick.
	OnAnswer []func(Answer)
	// OnEvent hear of this replica's decisions, in order.
	OnEvent []func(core.Event)
	// OnAnyEvent also hear of those of a replica that died before it had read them, so they may hear one twice.
	OnAnyEvent []func(core.Event)
}

// Observer is safe for concurrent use.
type Observer struct {
	Options
	// read has the reports that have been handed on and are still in the store.
	mu   sync.Mutex
	read map[string]bool
	stop context.CancelFunc
	wg   sync.WaitGroup
}

// Start begins to read events.
func Start(o Options) *Observer {
	life, stop := context.WithCancel(context.Background())
	observer := &Observer{Options: o, read: map[string]bool{}, stop: stop}
	observer.wg.Go(func() { observer.follow(life) })
	return observer
}

// Close stops reading. What is left is read by another replica, or after a restart.
func (o *Observer) Close() {
	o.stop()
	o.wg.Wait()
}

// Saw hands on an answer.
func (o *Observer) Saw(a Answer) { tell(o, o.OnAnswer, a) }

// tell keeps a reader's panic to that reader.
func tell[T any](o *Observer, readers []func(T), news T) {
	for _, reader := range readers {
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					o.Log.Error().Str("stack", string(debug.Stack())).Msgf("an observer panicked: %v", cause)
				}
			}()
			reader(news)
		}()
	}
}

func (o *Observer) follow(life context.Context) {
	changed, stop := o.Ledger.Watch(store.AnyKey)
	defer stop()
	for discard := time.Tick(discardEvery); ; {
		o.CatchUp()
		select {
		case <-changed:
		case <-discard:
			if _, down := o.Ledger.Health(); down == nil {
				o.discard()
			}
		case <-life.Done():
			return
		}
	}
}

// CatchUp returns once every event committed so far has been handed on.
func (o *Observer) CatchUp() {
	o.mu.Lock()
	defer o.mu.Unlock()
	replica, abandonedAfter := o.Ledger.Replica(), time.Duration(0)
	if o.Ledger.Shared() {
		abandonedAfter = o.Ledger.Policy().Lease
	}
	for _, report := range store.Read(o.Ledger, func(v core.View) []core.Report { return v.Reports(replica, abandonedAfter, o.read) }) {
		o.read[report.Key] = true
		for _, e := range report.Events {
			if tell(o, o.OnAnyEvent, e); report.Replica == replica {
				tell(o, o.OnEvent, e)
			}
		}
	}
}

// discard removes the reports that have been read. It queues behind whatever their readers have asked to store.
func (o *Observer) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	var keys []string
	for key := range o.read {
		if store.Read(o.Ledger, func(v core.View) bool { return v.HasReport(key) }) {
			keys = append(keys, key)
		} else {
			delete(o.read, key)
		}
	}
	if len(keys) > 0 {
		o.Ledger.Later(func(tx *core.Tx) { tx.Discard(keys) })
	}
}
