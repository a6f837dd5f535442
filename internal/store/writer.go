package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pause"
)

// retryEvery paces calls to a store that is failing.
const retryEvery = 200 * time.Millisecond

// write is the one goroutine that changes the mirror. Decisions that arrive while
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
		if l.race.thisTry = time.Now(); conflicts == 0 {
			l.race.firstTry = l.race.thisTry
		}
		var err error
		if fault := contain.Run(func() { batch, err = l.serve(batch) }); fault != nil {
			l.startOver(batch, fault)
			batch, err = nil, fault
		}
		switch {
		case err == nil:
			conflicts = 0
		case errors.Is(err, ErrConflict), errors.Is(err, ErrTooOld):
			// Jitter keeps equally fast replicas out of step. A slower one needs a turn.
			conflicts++
			pause.Sleep(l.life, rand.N(time.Duration(min(conflicts, 10))*200*time.Microsecond))
		default:
			pause.Sleep(l.life, retryEvery)
		}
	}
}

// startOver follows a panic outside any decision, which may have left the mirror half changed. The batch
// fails as it would if the store had fallen silent, and the next step reads all records afresh.
func (l *Ledger) startOver(batch []request, fault error) {
	l.setHealth(fault, false)
	l.mu.Lock()
	l.version = Version{}
	l.mu.Unlock()
	for _, r := range batch {
		select {
		case r.done <- ErrUnavailable:
		default: // It has been answered.
		}
	}
}

// serve takes one step, and returns the requests that are still to be answered.
func (l *Ledger) serve(batch []request) ([]request, error) {
	if err := l.catchUp(l.life, l.turnBeforeReading(batch)); err != nil {
		if !errors.Is(err, ErrConflict) { // That means that another replica is repairing the store too.
			l.setHealth(err, false)
		}
		return batch, err
	}
	_, down := l.Health()
	switch {
	case Read(l, core.View.Repairing):
		l.health.Store(&health{since: time.Now()})
		pause.Sleep(l.life, retryEvery/4)
		return slices.DeleteFunc(batch, func(r request) bool { return r.decide == nil && r.answer(nil) }), nil
	case down != nil:
		// An empty commit shows when writes work again, and risks nobody's decision meanwhile.
		return batch, l.save(NewStamp(), nil)
	case l.step != 0:
		return batch, l.followStep()
	}
	return l.decideAll(batch)
}

// decideAll commits a batch. If one of its decisions is at fault, it halves the
// batch until that one stands alone, so that it fails and the rest carry on.
func (l *Ledger) decideAll(batch []request) ([]request, error) {
	err := l.decide(inOrder(batch))
	switch {
	case err == nil:
		return slices.DeleteFunc(batch, func(r request) bool { return r.answer(nil) }), nil
	case !errors.Is(err, ErrInvalid):
		return batch, err
	case len(batch) == 1:
		l.log.Error().Err(err).Msg("a decision was rejected")
		batch[0].answer(ErrRejected)
		return nil, nil
	}
	left, err := l.decideAll(slices.Clone(batch[:len(batch)/2]))
	return append(left, batch[len(batch)/2:]...), err
}

func inOrder(batch []request) func(*core.Tx) {
	return func(tx *core.Tx) {
		for _, r := range batch {
			if r.decide != nil {
				r.decide(tx)
			}
		}
	}
}

// decide runs decisions on the mirror, and commits what they wrote.
func (l *Ledger) decide(decisions func(*core.Tx)) error {
	stamp := NewStamp()
	changes, err := l.run(decisions, fmt.Sprintf("%020d-%s", l.version.Rev+1, stamp))
	if err != nil || len(changes) == 0 {
		return err
	}
	return l.save(stamp, changes)
}

func (l *Ledger) run(decisions func(*core.Tx), commit string) (changes []core.Change, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	tx := l.state.At(l.Now(), l.Policy()).Begin(l.replica)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: panic: %v\n%s", ErrInvalid, cause, debug.Stack())
		}
		changes = tx.Finish(commit)
	}()
	decisions(tx)
	return nil, nil
}

// save commits changes on top of the mirror, and applies them to it.
func (l *Ledger) save(stamp string, changes []core.Change) error {
	version, err := l.commit(l.life, l.version, stamp, changes)
	if err == nil {
		l.committed = version
		l.setHealth(nil, false)
		l.apply(version, changes)
	}
	return err
}

// commit repeats one commit until the store says that it did or did not apply.
// Deciding afresh after a timeout could apply a decision twice. After a very long
// pause the store cannot say; by then the lease is gone, and admission goes by job ID.
func (l *Ledger) commit(ctx context.Context, base Version, stamp string, changes []core.Change) (Version, error) {
	c, err := NewCommit(base, stamp, changes)
	if err != nil {
		return base, err
	}
	c.Turn, c.KeepFor = l.turnWanted(), l.Policy().HistoryKeep
	for {
		err := l.store.Commit(ctx, c)
		if err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrTooOld) || errors.Is(err, ErrInvalid) || ctx.Err() != nil {
			return c.Version(), err
		}
		if _, down := l.Health(); down == nil { // Say so at once, as the probe below may take seconds.
			l.setHealth(err, false)
		}
		// No record has this key, so a store that can still be read answers ErrNotFound.
		_, probe := l.store.Archived(ctx, stamp)
		if l.setHealth(err, errors.Is(probe, ErrNotFound)); errors.Is(err, ErrRefused) {
			return base, err
		}
		pause.Sleep(ctx, retryEvery)
	}
}

func (l *Ledger) apply(version Version, changes []core.Change) {
	defer l.watchers.notify(changes)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, change := range changes {
		l.state.Put(change.Key, change.Record)
	}
	l.version = version
}
