package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
)

// notesWithin gathers notes into one commit. A crash loses those of that long.
const notesWithin = time.Second

// maxGiven bounds the IDs in one such commit, since any caller may check as many as it likes.
const maxGiven = 100

// notes are what is on its way into the store, and is not worth a commit each.
type notes struct {
	mu sync.Mutex
	// waiting has calls for the history, seen the jobs whose result has been read, and given counts the
	// IDs that Proxmox has given out. All are nil while no commit is due.
	waiting map[noteQueue][]job.Job
	seen    map[string]bool
	given   map[int]int
	// writing keeps commits in order, and to one while the store is down.
	writing sync.Mutex
}

// noteQueue keeps a flood from displacing other callers' calls, or the caller's own that were taken.
type noteQueue struct {
	caller string
	failed bool
}

// Note puts a call that is no job into the history, and does not wait for the store. See core.Tx.Remember.
func (l *Ledger) Note(call job.Job) {
	queue, most := noteQueue{call.Account(), call.End.Outcome != "" && call.End.Outcome != job.Succeeded}, 10*core.RefusalsKept
	if queue.failed {
		most = core.RefusalsKept
	}
	l.addNote(func(n *notes) {
		calls := append(n.waiting[queue], call)
		n.waiting[queue] = calls[max(len(calls)-most, 0):]
	})
}

// NoteSeen records that a job's client has read its result, and does not wait for the store. See core.Tx.MarkSeen.
func (l *Ledger) NoteSeen(job string) { l.addNote(func(n *notes) { n.seen[job] = true }) }

// NoteGiven records that Proxmox's own nextid has called an ID free, and does not wait for the store. See core.Tx.SawGiven.
func (l *Ledger) NoteGiven(vmid int) {
	l.addNote(func(n *notes) {
		if len(n.given) < maxGiven {
			n.given[vmid]++
		}
	})
}

func (l *Ledger) addNote(add func(*notes)) {
	n := &l.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting == nil {
		n.waiting, n.seen, n.given = map[noteQueue][]job.Job{}, map[string]bool{}, map[int]int{}
		time.AfterFunc(notesWithin, contain.Func(l.writeNotes))
	}
	add(n)
}

func (l *Ledger) writeNotes() {
	n := &l.notes
	n.writing.Lock()
	defer n.writing.Unlock()
	n.mu.Lock()
	waiting, seen, given := n.waiting, n.seen, n.given
	n.waiting, n.seen, n.given = nil, nil, nil
	n.mu.Unlock()
	if waiting == nil {
		return
	}
	// A later word on a task must replace an earlier one, and searches count on this order.
	calls := slices.Concat(slices.Collect(maps.Values(waiting))...)
	slices.SortStableFunc(calls, func(a, b job.Job) int { return a.End.At.Compare(b.End.At) })
	_ = l.Do(l.life, func(tx *core.Tx) { // It fails only once the ledger is closed.
		for vmid, times := range given {
			tx.SawGiven(vmid, times)
		}
		for _, call := range calls {
			tx.Remember(call)
		}
		for job := range seen {
			tx.MarkSeen(job)
		}
	})
}

// FlushNotes returns once all that was noted is in the store. It does not wait for a store that is down.
func (l *Ledger) FlushNotes(ctx context.Context) {
	if _, down := l.Health(); down != nil {
		return
	}
	written := make(chan struct{})
	contain.Go(func() {
		defer close(written)
		l.writeNotes()
	})
	select {
	case <-written:
	case <-ctx.Done():
	}
}
