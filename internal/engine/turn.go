package engine

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core/limits"
)

const (
	// renewals is how often a turn is renewed within Policy.Turn. A quick allocation ends before the first, and so costs no commit.
	renewals = 3
	// usualDisks is how many allocations another job's turn is expected to have, at most.
	usualDisks = 3
	// lookEvery spaces the calls of Kind.IsCopying by an eighth of the time that the stage has taken. They cost
	// Proxmox more than a poll, and a narrow token may never get a yes.
	lookEvery = 8
)

// lookForCopy ends a turn whose end the log does not show.
func (a *Attempt) lookForCopy(ctx context.Context, t *tail) {
	logTells := t.closing || t.stage.Copying || t.stage.Allocating
	if a.kind.IsCopying == nil || logTells || !a.Job.Copies() || time.Since(t.looked) < time.Since(t.stageBegan)/lookEvery {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	if a.kind.IsCopying(ctx, a) {
		t.advance(Stage{Copying: true, Disks: t.stage.Disks})
	}
	t.looked = time.Now()
}

// needsTurn reports whether the task must keep its storage lock beyond the usual time, or while it copies.
func (t *tail) needsTurn(policy *limits.Policy) bool {
	elapsed := time.Since(t.stageBegan)
	if !t.stage.Copying {
		return t.stage.Allocating && (t.keepsTurn || elapsed > policy.Turn/renewals)
	}
	// The task will take Proxmox's lock again for its next disk, and we cannot delay that. If one allocation takes
	// nearly as long as the lock's timeout, no other job may start allocating when that moment is near.
	if !t.stage.MoreDisks || t.allocation < policy.LockTimeout*9/10 {
		return false
	}
	othersTurn := usualDisks * t.allocation
	if t.stage.Percent == 0 {
		return elapsed < othersTurn
	}
	return float64(elapsed)*(100-t.stage.Percent)/t.stage.Percent < float64(othersTurn)
}

// reviewTurn updates keepsTurn, and reports whether the job must be saved to record or renew it.
func (t *tail) reviewTurn(policy *limits.Policy, saved time.Time) bool {
	kept := t.keepsTurn
	t.keepsTurn = t.needsTurn(policy)
	return t.keepsTurn != kept || (kept && time.Since(saved) > policy.Turn/renewals)
}
