package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

// follow has the writer catch up whenever another replica commits.
func (l *Ledger) follow() {
	for l.life.Err() == nil {
		l.mu.RLock()
		version := l.version
		l.mu.RUnlock()
		if l.store.Wait(l.life, version) != nil {
			l.pause(retryEvery)
		}
		_ = l.Do(l.life, nil) // It fails only once the ledger is closed.
	}
}

// catchUp brings the copy to the store's present version.
func (l *Ledger) catchUp(ctx context.Context) error {
	asked := time.Now()
	since, err := l.store.Since(ctx, l.version)
	if err != nil {
		return err
	}
	l.readClock(since.Now, asked)
	changes := make([]core.Change, len(since.Live))
	for i, stored := range since.Live {
		changes[i].Key = stored.Key
		if changes[i].Record, err = decode(stored); err != nil {
			return err
		}
	}
	if since.Full {
		state := core.NewState()
		for _, change := range changes {
			state.Set(change.Key, change.Record)
		}
		if since.Lost {
			if since.Version, err = l.restore(ctx, state, since.Version); err != nil {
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
	if _, down := l.Health(); down == nil && since.Now.Sub(l.synced) > max(l.policy.Lease/2, 2*time.Second) {
		l.health.Store(&health{since: time.Now()})
	}
	l.synced = since.Now
	return nil
}

func encode(r *core.Record) []byte {
	if r == nil {
		return nil
	}
	value, err := json.Marshal(r)
	if err != nil {
		panic(err) // A record is plain data.
	}
	return value
}

func decode(stored Record) (*core.Record, error) {
	if stored.Value == nil {
		return nil, nil
	}
	var r core.Record
	err := json.Unmarshal(stored.Value, &r)
	if r.Format > core.Format {
		return nil, fmt.Errorf("record %q has format %d and this pvegate reads up to %d: run a newer pvegate", stored.Key, r.Format, core.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("record %q is damaged (%w): restore the store from a backup, or start with an empty one", stored.Key, err)
	}
	return &r, nil
}
