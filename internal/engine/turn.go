package engine

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/limits"
)

const (
	// renewals is how often a turn is renewed within Policy.Turn. A quick allocation ends before the first, and so costs no commit.
	renewals = 3
	// usualDisks is how many allocations another job's turn is expected to have, at most.
	usualDisks = 3
)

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
