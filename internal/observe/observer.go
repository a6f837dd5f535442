// Package observe hands what pvegate has decided and answered to those who only
// read it: the log, the metrics, the findings and the notifications. None of them can
// delay or undo a decision, because they get its events from the store, after the commit.
package observe

import (
	"context"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// discardEvery gathers the removal of many reports into one commit.
	discardEvery = time.Second
	// anyAge takes in other replicas' reports however new they are, even by a clock that is ahead.
	anyAge = time.Duration(math.MinInt64)
)

// Answer is a request and the status line that answers it.
type Answer struct {
	// Call is filled in as far as the request was read.
	*engine.Call
	Request *http.Request
	Status  int
	Reason  string
	// Heard is the whole reply, but for a relayed one that NeedsBody only its start, and for any other relayed one no body.
	Heard *pve.Reply
	// Passed means that the call was passed through, not answered by pvegate, and Relayed that the answer is Proxmox's.
	Passed, Relayed bool
}

// IsWrite reports whether the call may change something, or opens a console.
func (a Answer) IsWrite() bool {
	return (a.Method != http.MethodGet && a.Method != http.MethodHead) || a.Request.Header.Get("Upgrade") != ""
}

// PollsTask reports whether the call reads a task's status.
func (a Answer) PollsTask() bool {
	path := a.Target.Path
	return !a.IsWrite() && len(path) == 5 && path[2] == "tasks" && path[4] == "status"
}

// GivesID reports whether the call is a nextid that Proxmox answers by itself.
func (a Answer) GivesID() bool {
	return a.Aside && slices.Equal(a.Target.Path, []string{"cluster", "nextid"})
}

// NeedsBody reports whether the readers need more than the status line.
func (a Answer) NeedsBody() bool { return a.IsWrite() || a.PollsTask() || a.GivesID() }

// Options says who reads what.
type Options struct {
	Ledger *store.Ledger
	// OnAnswer run on each request's path, so they must be quick.
	OnAnswer []func(Answer)
	// OnEvent hear of this replica's decisions, in order.
	OnEvent []func(event.Event)
	// OnAnyEvent also hear of those of a replica that died before it had read them, so they may hear one twice.
	OnAnyEvent []func(event.Event)
	// OnDiscard runs in the commit that discards an event, so what it stores is stored exactly once. It must be quick.
	OnDiscard func(*core.Tx, event.Event)
}

// Observer is safe for concurrent use.
type Observer struct {
	Options
	// read has the reports that have been handed on and are still in the store.
	mu   sync.Mutex
	read map[string]bool
	stop context.CancelFunc
	wg   contain.Group
}

// Start begins to read events.
func Start(o Options) *Observer {
	life, stop := context.WithCancel(context.Background())
	observer := &Observer{Options: o, read: map[string]bool{}, stop: stop}
	// What a stopped replica left is dealt with before upkeep forgets the jobs that it is about.
	observer.CatchUp()
	observer.discard()
	observer.wg.Keep(life, func() { observer.follow(life) })
	return observer
}

// Close stops reading. What is left is read by another replica, or after a restart.
func (o *Observer) Close() {
	o.stop()
	o.wg.Wait()
}

// Saw hands on an answer.
func (o *Observer) Saw(a Answer) { tell(o.OnAnswer, a) }

// tell calls each reader. A panic in one does not affect the others.
func tell[T any](readers []func(T), news T) {
	for _, reader := range readers {
		contain.Each(func() { reader(news) })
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
	for _, report := range store.Read(o.Ledger, func(v core.View) []event.Report { return v.Reports(replica, abandonedAfter, o.read) }) {
		o.read[report.Key] = true
		for _, e := range report.Events {
			tell(o.OnAnyEvent, e)
			if report.Replica == replica {
				tell(o.OnEvent, e)
			}
		}
	}
}

// discard removes the reports that have been read. It queues behind whatever their readers have asked to store.
func (o *Observer) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.read, func(key string, _ bool) bool {
		return !store.Read(o.Ledger, func(v core.View) bool { return v.HasReport(key) })
	})
	if len(o.read) == 0 {
		return
	}
	read := maps.Clone(o.read)
	o.Ledger.Later(func(tx *core.Tx) {
		keep := []func(event.Event){func(e event.Event) { o.OnDiscard(tx, e) }}
		// Only those still stored count: another replica may have read and discarded the same ones.
		for _, report := range tx.Reports(tx.Replica, anyAge, nil) {
			if read[report.Key] {
				for _, e := range report.Events {
					tell(keep, e)
				}
				tx.Discard(report.Key)
			}
		}
	})
}
