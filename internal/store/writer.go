package store

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

// retryEvery paces calls to a store that is failing.
const retryEvery = 200 * time.Millisecond

// write is the one goroutine that changes the copy. Decisions that arrive while
// a commit is under way share the next one.
func (l *Ledger) write() {
	var batch []request
	for conflicts := 0; l.life.Err() == nil; {
		if batch = l.backlog.refill(batch); len(batch) == 0 {
			if l.backlog.len() == 0 {
				select {
				case <-l.backlog.wake:
				case <-l.life.Done():
				}
			}
			continue
		}
		if err := l.catchUp(l.life); errors.Is(err, ErrConflict) { // Another replica is restoring too.
			continue
		} else if err != nil {
			l.setHealth(err)
			l.pause(retryEvery)
			continue
		}
		if Read(l, core.View.Restoring) {
			l.health.Store(&health{since: time.Now()})
			batch = release(batch, false)
			l.pause(retryEvery / 4)
			continue
		}
		if err := l.decide(batch); err != nil {
			// Jitter keeps a replica from losing every race to a faster one.
			conflicts++
			l.pause(mathrand.N(time.Duration(min(conflicts, 10)) * 200 * time.Microsecond))
			continue
		}
		l.setHealth(nil)
		batch, conflicts = release(batch, true), 0
	}
}

// release answers the requests that only waited to catch up, or all of them.
func release(batch []request, all bool) []request {
	return slices.DeleteFunc(batch, func(r request) bool {
		if all || r.decide == nil {
			close(r.done)
			return true
		}
		return false
	})
}

func (l *Ledger) decide(batch []request) error {
	l.mu.Lock()
	tx := l.state.At(l.Now(), &l.policy).Begin(l.replica)
	for _, r := range batch {
		if r.decide != nil {
			r.decide(tx)
		}
	}
	if finish := l.finisher.Load(); finish != nil {
		(*finish)(tx)
	}
	changes, events := tx.Undo()
	l.mu.Unlock()

	if len(changes) > 0 {
		version, err := l.commit(l.life, l.version, changes)
		if err != nil {
			return err
		}
		l.committed = version
		l.apply(version, changes)
	}
	for _, event := range events {
		l.onEvent(event)
	}
	return nil
}

// commit repeats one commit until the store says that it did or did not apply.
// Deciding afresh after a timeout could apply a decision twice. After a very long
// pause the store cannot say; by then the lease is gone, and admission goes by job ID.
func (l *Ledger) commit(ctx context.Context, base Version, changes []core.Change) (Version, error) {
	c := Commit{Base: base, Stamp: rand.Text()[:12]}
	for _, change := range changes {
		value := encode(change.Record)
		c.Live = append(c.Live, Record{Key: change.Key, Value: value})
		if r := change.Record; r != nil && r.Job != nil && r.Job.Finished() {
			c.Archive = append(c.Archive, Record{Key: r.Job.ArchiveKey(), Value: value})
		}
	}
	for {
		err := l.store.Commit(ctx, c)
		if err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrTooOld) || ctx.Err() != nil {
			return Version{Rev: base.Rev + 1, Stamp: c.Stamp}, err
		}
		l.setHealth(err)
		l.pause(retryEvery)
	}
}

func (l *Ledger) apply(version Version, changes []core.Change) {
	l.mu.Lock()
	for _, change := range changes {
		l.state.Set(change.Key, change.Record)
	}
	l.version = version
	l.mu.Unlock()
	l.watchers.notify(changes)
}

func (l *Ledger) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-l.life.Done():
	}
}
