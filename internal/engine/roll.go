package engine

import (
	"maps"
	"os"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
)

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
