package engine

import (
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// tick is how late a backoff or an overlong turn may end.
	tick        = 250 * time.Millisecond
	upkeepEvery = time.Second
)

// keepUp is the timer loop. It applies time limits, renews this replica's lease, and probes obstacles.
func (e *Engine) keepUp() {
	lease, probes := e.Ledger.Policy().Lease, probes{}
	var lastUpkeep time.Time
	reached := time.Now()
	for ok := true; ok; ok = pause.Sleep(e.life, min(tick, lease/8)) {
		cutOff := e.cutOff()
		if !cutOff {
			reached = time.Now()
		}
		// Wait before handing over: a short outage may affect all replicas, and a task ID starts the client's timeout.
		e.setHandOver(time.Since(reached) > lease)
		due := time.Since(lastUpkeep) >= upkeepEvery
		if due {
			lastUpkeep = time.Now()
			_ = e.Ledger.Do(e.life, (*core.Tx).Upkeep) // A failure is retried next round.
		}
		if due || store.Read(e.Ledger, core.View.Unfinished) > 0 {
			_ = e.Ledger.Do(e.life, func(tx *core.Tx) {
				tx.NoteAlive()
				e.reap(tx)
				if cutOff {
					tx.HandOver()
				}
				tx.Schedule(e.takesWork())
			})
			if e.takesWork() {
				e.probe(probes)
			}
		}
	}
}

// reap frees the jobs of dead replicas. It waits after a store outage, because every lease has lapsed then, and
// live replicas need a moment to renew theirs.
func (e *Engine) reap(tx *core.Tx) {
	steady, err := e.Ledger.Health()
	if alone := !e.Ledger.Shared(); alone || (err == nil && steady > tx.Policy.Lease/2) {
		tx.Reap(alone)
	}
}
