package engine

import (
	"context"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
)

// Found is the result of one look for a request whose reply was lost. If it is empty, the search goes on.
type Found struct {
	// Task is the task that the request started.
	Task string
	// Outcome is certain, and Fallback is what to conclude if nothing better shows in time.
	Outcome, Fallback *core.Result
}

// NoTrace is a look that has found nothing.
var NoTrace = Found{Fallback: &core.Result{Outcome: job.NoTrace}}

// search finds out what became of a request whose reply was lost. The time limit for finding nothing starts only
// once the node's daemon has answered a later request, which shows that it has got as far as ours.
func (a *Attempt) search(ctx context.Context, sent time.Time) *core.Result {
	policy := a.engine.Ledger.Policy()
	patience := policy.LostAfter
	if a.Job.Synchronous() { // It may be waiting for the lock, with no task to show for it.
		patience += policy.LockTimeout
	}
	a.lostAt = sent
	var reached time.Time
	for {
		overdue := !reached.IsZero() && time.Since(reached) > patience
		found, err := a.look(ctx)
		if err == nil && found.Task == "" && found.Outcome == nil && reached.IsZero() {
			if err = a.awaitDaemon(ctx); err == nil {
				reached = time.Now()
			}
		}
		if err != nil {
			if outcome, goOn := a.afterFailedRead(ctx, err); !goOn {
				return outcome
			}
			continue
		}
		a.silentSince = time.Time{}
		switch {
		case found.Task != "":
			a.Reply = nil
			return a.follow(ctx, found.Task)
		case found.Outcome != nil:
			return found.Outcome
		case overdue && found.Fallback != nil:
			return new(*found.Fallback)
		case !pause.Sleep(ctx, policy.LostAfter/10):
			return nil
		}
	}
}

func (a *Attempt) look(ctx context.Context) (Found, error) {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	if a.kind.Find != nil {
		return a.kind.Find(ctx, a)
	}
	return FindTask(ctx, a)
}

func (a *Attempt) awaitDaemon(ctx context.Context) error {
	own, _ := pve.ParseUPID(a.Job.TaskLike())
	return a.Proxmox.AwaitDaemon(ctx, own)
}

// Candidates lists, newest first, the tasks that may be the lost request's: those of
// its type, guest and caller that began since it was sent and belong to no job.
// An equal task that the same caller started without pvegate cannot be told from it.
func (a *Attempt) Candidates(ctx context.Context) ([]pve.Task, error) {
	like, _ := pve.ParseUPID(a.Job.TaskLike())
	tasks, err := a.Proxmox.TasksLike(ctx, like, a.engine.Ledger.Now().Sub(a.lostAt))
	if request, differs := like.UnderHA(); differs && err == nil && len(tasks) == 0 {
		tasks, err = a.Proxmox.TasksLike(ctx, request, a.engine.Ledger.Now().Sub(a.lostAt))
	}
	return slices.DeleteFunc(tasks, func(t pve.Task) bool {
		return a.View(func(v core.View) bool { return v.JobByTask(t.UPID) != nil })
	}), err
}

// FindTask is the default Kind.Find. It recognises the request by its task's type, guest and caller.
func FindTask(ctx context.Context, a *Attempt) (Found, error) {
	tasks, err := a.Candidates(ctx)
	switch {
	case len(tasks) == 0:
		return NoTrace, err
	case a.View(func(v core.View) bool { return v.HasLookalike(a.Job) }):
		const why = "Proxmox's reply was lost, and its task cannot be told from another request's"
		return Found{Fallback: &core.Result{Outcome: job.OutcomeUnknown, Exit: why}}, nil
	}
	return Found{Task: tasks[0].UPID}, nil
}
