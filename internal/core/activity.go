package core

import (
	"fmt"
)

const awaitingTurn = "waiting for its turn"

// Activity says in words what an unfinished job does or waits for. It names
// another job only if that is the same caller's, or sees allows it.
func (t *Table) Activity(j *Job, sees func(caller string) bool) string {
	switch {
	case j.Finished():
		return ""
	case j.State == Queued:
		return t.waitInWords(j, sees)
	case j.Phase == LockedOut:
		return "out of sight: its credential has expired"
	case j.Phase == Silent:
		return "out of sight: its node does not answer"
	case j.State == Sending:
		return "starting"
	case j.Phase == Copying:
		return "copying"
	case j.Source != 0:
		return "allocating"
	}
	return "working"
}

func (t *Table) waitInWords(j *Job, sees func(caller string) bool) string {
	wait, blocked := t.Wait(j)
	switch {
	case blocked && wait.Holder != nil:
		return "waiting for " + wait.Holder.String()
	case t.Now.Before(j.NotBefore):
		return "pausing before another attempt"
	case !blocked || wait.Lock.Kind == storageKind || wait.Lock.Kind == workerKind:
		return awaitingTurn
	case wait.Lock.Kind == copyKind:
		return "waiting for a copy to end"
	case wait.Lock.Kind == sourceKind:
		return "waiting for its source"
	case wait.Jobs[0].Claims() && wait.Jobs[0].VMID == wait.Lock.Guest:
		return fmt.Sprintf("waiting until guest %d is made", wait.Lock.Guest)
	}
	return fmt.Sprintf("waiting for guest %d, behind %s", wait.Lock.Guest, wait.Jobs[0].nameFor(j, sees))
}

// Explain is Wait for a job that may also be next, or pausing. It then names the lock that the job will need last, with no holder.
func (t *Table) Explain(j *Job) Wait {
	wait, blocked := t.Wait(j)
	if !blocked && len(j.Locks) > 0 {
		wait.Lock = j.Locks[len(j.Locks)-1].Lock
	}
	return wait
}

// Holders names whoever has the lock that j waits for.
func (w Wait) Holders(j *Job, sees func(caller string) bool) []string {
	if w.Holder != nil {
		return []string{w.Holder.String()}
	}
	names := make([]string, len(w.Jobs))
	for i, other := range w.Jobs {
		names[i] = other.nameFor(j, sees)
	}
	return names
}

func (j *Job) nameFor(waiting *Job, sees func(caller string) bool) string {
	if j.Caller != waiting.Caller && !sees(j.Caller) {
		return "another caller's job"
	}
	return fmt.Sprintf("job %s (%s)", j.ID, j.Kind)
}
