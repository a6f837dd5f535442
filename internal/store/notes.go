package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

// notesWithin gathers calls into one commit. A crash loses the history of that long.
const notesWithin = time.Second

// notes are calls that are on their way into the history.
type notes struct {
	mu      sync.Mutex
	waiting map[noteQueue][]core.Job
	// writing keeps commits in order, and to one while the store is down.
	writing sync.Mutex
}

// noteQueue keeps a flood from displacing other callers' calls, or the caller's own that were taken.
type noteQueue struct {
	caller string
	failed bool
}

// Note puts a call that is no job into the history, and does not wait for the store. See core.Tx.Remember.
func (l *Ledger) Note(call core.Job) {
	n, queue := &l.notes, noteQueue{call.Caller, call.Cause != ""}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting == nil {
		n.waiting = map[noteQueue][]core.Job{}
		time.AfterFunc(notesWithin, l.writeNotes)
	}
	calls, most := append(n.waiting[queue], call), 10*core.RefusalsKept
	if queue.failed {
		most = core.RefusalsKept
	}
	n.waiting[queue] = calls[max(len(calls)-most, 0):]
}

func (l *Ledger) writeNotes() {
	n := &l.notes
	n.writing.Lock()
	defer n.writing.Unlock()
	n.mu.Lock()
	waiting := n.waiting
	n.waiting = nil
	n.mu.Unlock()
	if waiting == nil {
		return
	}
	// A later word on a task must replace an earlier one, and searches count on this order.
	calls := slices.Concat(slices.Collect(maps.Values(waiting))...)
	slices.SortStableFunc(calls, func(a, b core.Job) int { return a.Ended.Compare(b.Ended) })
	_ = l.Do(l.life, func(tx *core.Tx) { // It fails only once the ledger is closed.
		for _, call := range calls {
			tx.Remember(call)
		}
	})
}

// FlushNotes returns once all that was noted is in the store. It does not wait for a store that is down.
func (l *Ledger) FlushNotes(ctx context.Context) {
	if _, down := l.Health(); down != nil {
		return
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		l.writeNotes()
	}()
	select {
	case <-written:
	case <-ctx.Done():
	}
}
