package engine

import (
	"maps"
	"os"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/store"
)

// This file has the loops that a replica runs of its own accord.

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

// answerRoll answers each roll call, and updates the answer when this replica's state changes.
func (e *Engine) answerRoll() {
	called, stop := e.Ledger.Watch(core.RollKey)
	defer stop()
	host, _ := os.Hostname() // It only helps a person to find the replica.
	own := func() core.Presence {
		return core.Presence{Host: host, Rules: e.Ledger.Policy().Digests, Helps: e.takesWork() && !e.withdrawn.Load(), Quorate: e.Quorate()}
	}
	_ = e.Ledger.Do(e.life, (*core.Tx).CallRoll) // This clears out a predecessor that crashed.
	for recheck := time.Tick(upkeepEvery); ; {
		answered := store.Read(e.Ledger, func(v core.View) bool {
			roll, _ := v.Roll()
			given, now := roll[e.Ledger.Replica()], own()
			return given.Helps == now.Helps && given.Quorate == now.Quorate && maps.Equal(given.Rules, now.Rules)
		})
		if !answered {
			_ = e.Ledger.Do(e.life, func(tx *core.Tx) { tx.AnswerRoll(own()) }) // A failure is retried next round.
		}
		select {
		case <-called:
		case <-recheck:
		case <-e.life.Done():
			return
		}
	}
}

// HasPeer reports whether another replica could take over this one's jobs.
func (e *Engine) HasPeer() bool { return store.Read(e.Ledger, e.hasPeer) }

func (e *Engine) hasPeer(v core.View) bool { return v.HasPeer(e.Ledger.Replica()) }
