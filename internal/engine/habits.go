package engine

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/store"
)

// This file tracks what clients do from one call to the next. Nothing here waits out a store outage.

// guardWithin is how long a refusal waits for its guard to be stored.
const guardWithin = time.Second

// ListedGuests notes a read of the cluster's guests. If the client then hangs up, its guest exists and its offered ID is not needed.
func (e *Engine) ListedGuests(c *Call) {
	if !c.Client.RerunsPlays {
		return
	}
	caller, conn := c.Caller, c.Conn // No need to verify: the caller was verified when it got the offer.
	c.OnHangUp(func() {
		if store.Read(e.Ledger, func(v core.View) bool { return len(v.IDs().OffersOn(caller, conn)) == 1 }) {
			e.Ledger.Later(func(tx *core.Tx) { tx.IDs().FoundItsGuest(caller, conn) })
		}
	})
}

// Picked notes which ID a verified caller is about to make a guest with.
func (e *Engine) Picked(c *Call, vmid int) {
	if c.Client.PicksFromList {
		e.Ledger.Later(func(tx *core.Tx) { tx.IDs().PickedAnother(vmid, c.Caller, c.Conn) })
	}
}

// TurnedAway notes that a verified caller's request for a new guest has been answered with an error.
func (e *Engine) TurnedAway(c *Call, j job.Job) {
	if !c.Client.Adopts {
		return
	}
	e.Ledger.Later(func(tx *core.Tx) { tx.IDs().TurnedAway(&j) })
	ctx, cancel := context.WithTimeout(c.Ctx, guardWithin)
	defer cancel()
	_ = e.Ledger.Do(ctx, func(*core.Tx) {}) // The client looks for the guest at once, perhaps at another replica.
}

// noteWatching notes a poll of a job that makes a guest. If the client then hangs up, it has given up on the job.
func (e *Engine) noteWatching(c *Call, j *job.Job) {
	if !c.Client.RerunsPlays || j.Asked.Caller != c.Caller || j.Asked.Effect != job.Makes || j.Finished() {
		return
	}
	id := j.ID
	if j.Reply.GivenUp {
		e.setGivenUp(id, false)
	}
	c.OnHangUp(func() { e.setGivenUp(id, true) })
}

func (e *Engine) setGivenUp(id string, givenUp bool) {
	e.Ledger.Later(func(tx *core.Tx) { tx.SetGivenUp(id, givenUp) })
}
