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

// keepUp lets time pass for the records, and renews this replica's lease.
func (e *Engine) keepUp() {
	lease, probes := e.Ledger.Policy().Lease, probes{}
	var lastUpkeep time.Time
	reached := time.Now()
	for ok := true; ok; ok = pause.Sleep(e.life, min(tick, lease/8)) {
		cutOff := e.cutOff()
		if !cutOff {
			reached = time.Now()
		}
		// A short outage may be Proxmox's own, and a client with a task ID starts to time its task.
		e.setHandOver(time.Since(reached) > lease)
		due := time.Since(lastUpkeep) >= upkeepEvery
		if due {
			lastUpkeep = time.Now()
			_ = e.Ledger.Do(e.life, (*core.Tx).Upkeep) // If it fails, the next one serves.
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

// reap holds back after an outage of the store, in which every lease lapses:
// the other replicas are probably alive, and need a moment to renew.
func (e *Engine) reap(tx *core.Tx) {
	steady, err := e.Ledger.Health()
	if alone := !e.Ledger.Shared(); alone || (err == nil && steady > tx.Policy.Lease/2) {
		tx.Reap(alone)
	}
}
