package engine

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/store"
)

// These follow what a client does between its calls. None of them delays an answer for a store that is down.

// guardWithin is how long a refusal waits for its guard to be stored.
const guardWithin = time.Second

// ListedGuests notes a read of the cluster's list. If that is the client's last call, it has found the guest that it had asked an ID for.
func (e *Engine) ListedGuests(c *Call) {
	if !c.Client.RerunsPlays {
		return
	}
	caller, conn := c.Caller, c.Conn // The offer on that connection was made to a caller whom Proxmox had accepted.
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

// noteWatching notes a poll of a job that makes a guest. Its client has given up on the job if it hangs up next.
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
