package store

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pause"
)

// follow has the writer catch up whenever another replica commits.
func (l *Ledger) follow() {
	for l.life.Err() == nil {
		l.mu.RLock()
		version := l.version
		l.mu.RUnlock()
		if l.store.Wait(l.life, version) != nil {
			pause.Sleep(l.life, retryEvery)
		}
		_ = l.Do(l.life, nil) // It fails only once the ledger is closed.
	}
}

// catchUp brings the mirror to the store's present version. Unless turn is zero, it asks for one.
func (l *Ledger) catchUp(ctx context.Context, turn time.Duration) error {
	asked := time.Now()
	since, err := l.since(ctx, turn)
	if err != nil {
		return err
	}
	if l.Shared() && l.clock.Load() != nil { // The first reading sets the clock.
		if l.race.reading = time.Since(asked); since.Version != l.version {
			l.race.rivalSeen = asked
		}
		l.watchDistance(l.race.reading)
		l.watchLease()
	}
	changes := make([]core.Change, len(since.Live))
	for i, stored := range since.Live {
		changes[i].Key = stored.Key
		if stored.Value == nil {
			continue
		}
		if changes[i].Record, err = Decode(stored); err != nil {
			return err
		}
	}
	l.readClock(since.Now, asked, changes)
	if since.Full {
		state := core.NewState()
		for _, change := range changes {
			state.Put(change.Key, change.Record)
		}
		if since.Lost {
			if since.Version, err = l.repair(ctx, state, since.Version); err != nil {
				return err
			}
		}
		l.mu.Lock()
		l.state, l.version = state, since.Version
		l.mu.Unlock()
		l.watchers.notifyAll()
	} else if since.Version != l.version {
		l.apply(since.Version, changes)
	}
	// Whatever stopped this replica for so long may have stopped the others' renewals too.
	if _, down := l.Health(); down == nil && l.Now().Sub(l.synced) > max(l.Policy().Lease/2, 2*time.Second) {
		l.health.Store(&health{since: time.Now()})
	}
	l.synced = since.Now.Add(-l.step)
	return nil
}
