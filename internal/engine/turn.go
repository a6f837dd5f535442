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

// needsTurn reports whether a task is to keep its storage for longer than its phase alone would let it.
func (t *tail) needsTurn(policy *limits.Policy) bool {
	elapsed := time.Since(t.stepBegan)
	if !t.step.Copying {
		return t.step.Allocating && (t.keepsTurn || elapsed > policy.Turn/renewals)
	}
	// The task comes back for its next disk without asking. If one allocation takes about as long as
	// Proxmox waits for the lock, no other job may begin a turn that could last until then.
	if !t.step.MoreDisks || t.allocation < policy.LockTimeout*9/10 {
		return false
	}
	othersTurn := usualDisks * t.allocation
	if t.step.Percent == 0 {
		return elapsed < othersTurn
	}
	return float64(elapsed)*(100-t.step.Percent)/t.step.Percent < float64(othersTurn)
}

// reviewTurn decides that anew, and reports whether the job's record, last saved at that time, must be told.
func (t *tail) reviewTurn(policy *limits.Policy, saved time.Time) bool {
	kept := t.keepsTurn
	t.keepsTurn = t.needsTurn(policy)
	return t.keepsTurn != kept || (kept && time.Since(saved) > policy.Turn/renewals)
}
