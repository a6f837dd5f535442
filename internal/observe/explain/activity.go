// Package explain says in words what each job waits for, and forecasts when it will start. It decides nothing.
package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/pve"
)

// Table is the lock table at one moment, with all else that is known then.
type Table struct {
	*locks.Table
	All core.View
}

// Of returns the table for a view.
func Of(v core.View) *Table { return &Table{v.Table(), v} }

// WithLine is Of, but can also say which queued job another is behind. That costs a look at every queue.
func WithLine(v core.View) *Table { return &Table{v.Table().WithLine(), v} }

// Activity says in words what an unfinished job does, or what it waits for and who has that.
// The dashboard, the commands and the task's log all show these words. They name
// another job only if that is the same caller's, or sees allows it.
func (t *Table) Activity(j *job.Job, sees func(caller string) bool) string {
	switch {
	case j.Finished():
		return ""
	case j.State == job.Queued:
		return t.waitInWords(j, sees)
	case j.Attempt.Phase == job.LockedOut:
		return "out of sight: its credential has expired"
	case j.Attempt.Phase == job.Silent:
		return "out of sight: its node does not answer"
	case j.State == job.Sending:
		return "starting"
	case j.Attempt.AsksHA:
		return "waiting for HA to do the work"
	case j.Attempt.Phase == job.Copying:
		return "copying"
	}
	if h := t.outsider(j); h != nil {
		return "waiting for " + h.String()
	} else if j.Asked.Source != 0 && j.At == 0 {
		return "allocating"
	}
	return "working"
}

func (t *Table) waitInWords(j *job.Job, sees func(caller string) bool) string {
	wait := t.RootCause(j)
	switch {
	case j.Control.Parked:
		return "parked after a restore or a long stop, until its client asks about it or `pvegate unpark`"
	case wait.Obstacle != nil:
		return "waiting for " + wait.Obstacle.String()
	case t.Now.Before(j.Waiting.NotBefore):
		return "pausing before another attempt"
	case len(wait.Jobs) == 0 && len(j.Step().Lanes) > 0:
		return "waiting for a turn on " + j.LaneNames()
	case len(wait.Jobs) == 0:
		return "waiting for its turn"
	}
	ahead, behind := slices.MinFunc(wait.Jobs, job.ByArrival), "another caller's job"
	if knownTo(ahead, j, sees) {
		behind = strings.TrimSuffix(fmt.Sprint(ahead.Asked.Kind, " ", ahead.Asked.VMID), " 0")
	}
	if len(wait.Jobs) > 1 {
		behind += fmt.Sprintf(" and %d more", len(wait.Jobs)-1)
	}
	if wait.Lock == job.GuestLock(ahead.Asked.VMID) && ahead.Claims() {
		return fmt.Sprintf("waiting until guest %d is made, behind %s", ahead.Asked.VMID, behind)
	}
	return "waiting for " + lockInWords(wait.Lock) + ", behind " + behind
}

// lockInWords completes "waiting for".
func lockInWords(l job.Lock) string {
	switch l.Kind {
	case job.CopyKind:
		return "a copy to end on " + l.Lane.String()
	case job.SourceKind:
		return "its source, " + l.Lane.String()
	case job.WorkerKind:
		return "a worker on " + l.Node
	case job.TeamKind:
		return "a place among the max-running of " + l.Node
	case job.GuestKind:
		return l.Lane.String()
	case job.FileKind:
		return "the file " + l.File
	}
	return "a turn on " + l.Lane.String()
}

// Explain is Wait, but also covers a job that is next or pausing. For those it names the last lock that the job needs.
func (t *Table) Explain(j *job.Job) locks.Wait {
	wait, blocked := t.Wait(j)
	if !blocked && len(j.Step().Locks) > 0 {
		wait.Lock = j.Step().Locks[len(j.Step().Locks)-1].Lock
	}
	return wait
}

// RootCause is Explain, but looks past jobs that are themselves kept from the storage by an outsider.
func (t *Table) RootCause(j *job.Job) locks.Wait {
	wait := t.Explain(j)
	if wait.Obstacle == nil && wait.Lock.Counted() {
		if h := t.outsider(j); h != nil {
			return locks.Wait{Lock: h.Lock, Obstacle: h}
		}
	}
	return wait
}

// Holders names whoever has the lock that j waits for.
func Holders(w locks.Wait, j *job.Job, sees func(caller string) bool) []string {
	if w.Obstacle != nil {
		return []string{w.Obstacle.String()}
	}
	names := make([]string, len(w.Jobs))
	for i, other := range slices.SortedFunc(slices.Values(w.Jobs), job.ByArrival) {
		names[i] = "another caller's job"
		if knownTo(other, j, sees) {
			names[i] = fmt.Sprintf("job %s (%s)", other.ID, other.Asked.Kind)
		}
	}
	return names
}

func knownTo(j *job.Job, waiting *job.Job, sees func(caller string) bool) bool {
	return j.Asked.Caller == waiting.Asked.Caller || sees(j.Asked.Caller)
}

// SeesNoOthers is for words that whoever may read a job's task can read.
func SeesNoOthers(string) bool { return false }

// LogOf returns a job's log as people are shown it. It ends with how the job ended or, while
// it is queued, with what it waits for now. That replaces what it waited for when it was last stored.
func LogOf(v core.View, j *job.Job) []string {
	shown := *j
	switch {
	case j.Finished():
		return append(slices.Clip(j.Log), pve.LastLine(j.End.Exit))
	case j.State == job.Queued && v.Job(j.ID) == j:
		if last := len(j.Log) - 1; last >= 0 && strings.HasPrefix(j.Log[last], "pvegate: waiting ") {
			shown.Log = j.Log[:last]
		}
		shown.Note(WithLine(v).Activity(j, SeesNoOthers))
	}
	return shown.Log
}
