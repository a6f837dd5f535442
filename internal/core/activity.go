package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

// Activity says in words what an unfinished job does, or what it waits for and who has that.
// The dashboard, the commands and the task's log all show these words. They name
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
	}
	if h := t.outsider(j); h != nil {
		return "waiting for " + h.String()
	} else if j.Source != 0 {
		return "allocating"
	}
	return "working"
}

func (t *Table) waitInWords(j *Job, sees func(caller string) bool) string {
	wait := t.RootCause(j)
	switch {
	case j.Parked:
		return "parked after a restore or a long stop, until its client asks about it or `pvegate unpark`"
	case wait.Holder != nil:
		return "waiting for " + wait.Holder.String()
	case t.Now.Before(j.NotBefore):
		return "pausing before another attempt"
	case len(wait.Jobs) == 0 && len(j.Lanes) > 0:
		return "waiting for a turn on " + j.LaneNames()
	case len(wait.Jobs) == 0:
		return "waiting for its turn"
	}
	ahead, behind := slices.MinFunc(wait.Jobs, byArrival), "another caller's job"
	if ahead.knownTo(j, sees) {
		behind = strings.TrimSuffix(fmt.Sprint(ahead.Kind, " ", ahead.VMID), " 0")
	}
	if len(wait.Jobs) > 1 {
		behind += fmt.Sprintf(" and %d more", len(wait.Jobs)-1)
	}
	if wait.Lock == GuestLock(ahead.VMID) && ahead.Claims() {
		return fmt.Sprintf("waiting until guest %d is made, behind %s", ahead.VMID, behind)
	}
	return "waiting for " + wait.Lock.inWords() + ", behind " + behind
}

// inWords completes "waiting for".
func (l Lock) inWords() string {
	switch l.Kind {
	case copyKind:
		return "a copy to end on " + l.Lane.String()
	case sourceKind:
		return "its source, " + l.Lane.String()
	case workerKind:
		return "a worker on " + l.Node
	case teamKind:
		return "a place among the max-running of " + l.Node
	case guestKind:
		return l.Lane.String()
	case fileKind:
		return "the file " + l.File
	}
	return "a turn on " + l.Lane.String()
}

// Explain is Wait for a job that may also be next, or pausing. It then names the lock that the job will need last, with no holder.
func (t *Table) Explain(j *Job) Wait {
	wait, blocked := t.Wait(j)
	if !blocked && len(j.Locks) > 0 {
		wait.Lock = j.Locks[len(j.Locks)-1].Lock
	}
	return wait
}

// RootCause is Explain, but looks past jobs that are themselves kept from the storage by an outsider.
func (t *Table) RootCause(j *Job) Wait {
	wait := t.Explain(j)
	if wait.Holder == nil && wait.Lock.counted() {
		if h := t.outsider(j); h != nil {
			return Wait{Lock: h.Lock, Holder: h}
		}
	}
	return wait
}

// Holders names whoever has the lock that j waits for.
func (w Wait) Holders(j *Job, sees func(caller string) bool) []string {
	if w.Holder != nil {
		return []string{w.Holder.String()}
	}
	names := make([]string, len(w.Jobs))
	for i, other := range slices.SortedFunc(slices.Values(w.Jobs), byArrival) {
		if names[i] = "another caller's job"; other.knownTo(j, sees) {
			names[i] = fmt.Sprintf("job %s (%s)", other.ID, other.Kind)
		}
	}
	return names
}

func (j *Job) knownTo(waiting *Job, sees func(caller string) bool) bool {
	return j.Caller == waiting.Caller || sees(j.Caller)
}

// seesNoOthers is for words that whoever may read a job's task can read.
func seesNoOthers(string) bool { return false }

// LogOf returns a job's log as people are shown it. It ends with how the job ended or, while
// it is queued, with what it waits for now. That replaces what it waited for when it was last stored.
func (v View) LogOf(j *Job) []string {
	shown := *j
	switch {
	case j.Finished():
		return append(slices.Clip(j.Log), pve.LastLine(j.Exit))
	case j.State == Queued && v.Job(j.ID) == j:
		if last := len(j.Log) - 1; last >= 0 && strings.HasPrefix(j.Log[last], "pvegate: waiting ") {
			shown.Log = j.Log[:last]
		}
		shown.note(v.TableWithLine().Activity(j, seesNoOthers))
	}
	return shown.Log
}
