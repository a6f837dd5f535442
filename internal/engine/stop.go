package engine

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/store"
)

// A replica stops in up to four steps: Withdraw, CloseQueue if nobody will take its place, Leave and Stop.

const errQueueClosed = limits.RefusalError("stopping, so this request cannot wait for its turn and was not run; send it again later")

// Withdraw tells the other replicas not to count on this one, and calls the roll so that HasPeer is current. The
// replica keeps working. If the store is down, HasPeer uses the last roll call.
func (e *Engine) Withdraw() {
	e.withdrawn.Store(true)
	if _, down := e.Ledger.Health(); down != nil || !e.Ledger.Shared() {
		return
	}
	ctx, cancel := context.WithTimeout(e.life, e.Ledger.Policy().Lease/2)
	defer cancel()
	expected, _ := store.Update(ctx, e.Ledger, func(tx *core.Tx) bool {
		defer tx.CallRoll()
		return tx.HasPeer(tx.Replica) && tx.Unfinished() > 0
	})
	if expected {
		_ = e.Ledger.Await(ctx, store.AnyKey, e.hasPeer) // One that stays silent for so long is no help.
	}
}

// Remaining is the work that a client would lose if nobody answered it any more.
type Remaining struct {
	// Jobs counts unfinished jobs. Results counts finished ones whose client is still expected to read the result.
	Jobs, Results int
	// Held counts the clients that wait at this replica, and that Leave would answer with a task ID.
	Held int
	// Idle is how long ago the last job of a program ended. Its next call is likely to follow.
	Idle time.Duration
}

// Remaining looks at the jobs of all replicas, as the last one to stop must finish them all.
func (e *Engine) Remaining() Remaining {
	return store.Read(e.Ledger, func(v core.View) Remaining {
		left := Remaining{Idle: v.Policy.RecentFor, Results: len(v.Outstanding().Results)}
		for j := range v.Jobs() {
			switch {
			case j.StaysParked():
			case j.Quiet(), j.Uneventful(): // Proxmox can answer for it.
			case !j.Finished():
				left.Jobs++
				if j.Reply.WaitsAt == e.Ledger.Replica() && !j.Reply.HasTask() && !j.Synchronous() {
					left.Held++
				}
			case j.Reply.HasTask() && !v.Policy.Client(j.Asked.Client).Person:
				left.Idle = min(left.Idle, v.Now.Sub(j.End.At))
			}
		}
		return left
	})
}

// CloseQueue is for a replica that is stopping with no other to take over. It issues no more task IDs, and
// refuses the requests that are waiting for one, so that no job runs later without its client knowing.
func (e *Engine) CloseQueue() { e.closeQueue() }

// Leave makes the replica start no more jobs. Unless the queue is closed, waiting clients get a task ID instead.
func (e *Engine) Leave() {
	e.leave()
	e.setHandOver(true)
}

// Stop waits for replies that are on their way, and hands the running jobs over.
// If ctx ends first, other replicas take them when the lease lapses.
func (e *Engine) Stop(ctx context.Context) error {
	e.Leave()
	_ = e.Ledger.Do(ctx, nil) // A batch that began before Leave may yet start a job.
	patience, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = e.Ledger.Await(patience, store.AnyKey, func(v core.View) bool { // The next owner can look for a reply too.
		for j := range v.Started() {
			if j.Attempt.Owner == e.Ledger.Replica() && j.State == job.Sending && !j.Attempt.TakenOver {
				return false
			}
		}
		return true
	})
	e.Halt()
	e.Ledger.FlushNotes(ctx)
	return e.Ledger.Do(ctx, (*core.Tx).Retire)
}

// Halt stops at once and hands nothing over, as a crash would.
func (e *Engine) Halt() {
	e.mu.Lock() // No attempt begins after this.
	e.end()
	e.mu.Unlock()
	e.wg.Wait()
}
