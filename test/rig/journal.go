package rig

import (
	"strings"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/observe"
)

// journal collects the logs and decisions of all replicas.
type journal struct {
	mu      sync.Mutex
	lines   []string
	events  []event.Event
	changed chan struct{}
	readers []*observe.Observer
}

// catchUp brings in the events that have been committed and not yet read.
func (j *journal) catchUp() {
	j.mu.Lock()
	readers := j.readers
	j.mu.Unlock()
	for _, reader := range readers {
		reader.CatchUp()
	}
}

func (j *journal) Write(line []byte) (int, error) {
	j.change(func() { j.lines = append(j.lines, string(line)) })
	return len(line), nil
}

func (j *journal) record(e event.Event) { j.change(func() { j.events = append(j.events, e) }) }

func (j *journal) change(apply func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	apply()
	if j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
}

func (j *journal) next() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	return j.changed
}

func (j *journal) tail(n int) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.lines[max(len(j.lines)-n, 0):], "")
}

// Log returns all that the replicas have logged.
func (r *Rig) Log() string {
	r.journal.catchUp()
	return r.journal.tail(1 << 30)
}

// Events returns the decisions of one kind so far.
func (r *Rig) Events(d event.Decision) []event.Event {
	r.journal.catchUp()
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	var events []event.Event
	for _, e := range r.journal.events {
		if e.Decision == d {
			events = append(events, e)
		}
	}
	return events
}

// AwaitEvents waits for n decisions of one kind.
func (r *Rig) AwaitEvents(d event.Decision, n int) []event.Event {
	r.t.Helper()
	r.awaitJournal(string(d), func() bool { return len(r.Events(d)) >= n })
	return r.Events(d)
}

// AwaitLog waits until some text has been logged n times.
func (r *Rig) AwaitLog(text string, n int) {
	r.t.Helper()
	r.awaitJournal(text, func() bool { return strings.Count(r.Log(), text) >= n })
}

func (r *Rig) awaitJournal(what string, done func() bool) {
	r.t.Helper()
	for changed := r.journal.next(); !done(); changed = r.journal.next() {
		select {
		case <-changed:
		case <-r.Ctx.Done():
			require.FailNow(r.t, "never saw: "+what)
		}
	}
}
