package engine

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// Most jobs are starts or config writes that did not have to wait, so their client has Proxmox's own task ID and
// nobody needs their log. Such a job is watched quietly: we learn its status from the client's polls, and seldom
// poll ourselves. That keeps the load on Proxmox close to what it is without pvegate.

// awaitEndQuietly returns a result if the task succeeds. It returns nil if normal watching must take over: the
// task failed, its status could not be read, or another job has begun to wait for this one.
func (a *Attempt) awaitEndQuietly(ctx context.Context, task pve.UPID) *core.Result {
	timer := time.NewTimer(slowestPoll)
	defer timer.Stop()
	for {
		var exit string
		var err error
		select {
		case exit = <-a.runner.polled:
		case <-timer.C:
			exit, err = a.exitOf(ctx, task)
		case <-a.runner.wanted:
			return nil
		case <-ctx.Done():
			return nil
		}
		switch {
		case pve.Succeeded(exit):
			return &core.Result{Outcome: job.Succeeded, Exit: exit}
		case exit != "", err != nil:
			return nil
		}
		timer.Reset(slowestPoll)
	}
}

func (a *Attempt) exitOf(ctx context.Context, task pve.UPID) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	return a.Proxmox.TaskExit(ctx, task)
}

// Refresh returns a job as it stands after a client's poll. If the job is watched quietly,
// or cannot be watched because its credential has died, the poll goes to Proxmox.
func (e *Engine) Refresh(c *Call, j *job.Job) *job.Job {
	lockedOut := j.Attempt.Phase == job.LockedOut
	if !j.Quiet() && !lockedOut {
		return j
	}
	task, _ := pve.ParseUPID(j.Task())
	exit, err := c.Proxmox.TaskExit(c.Ctx, task)
	r := e.runnerOf(j.Run())
	if err == nil && r != nil {
		r.tell(exit)
	}
	if exit == "" {
		return j
	}
	if lockedOut {
		e.Ledger.Later(func(tx *core.Tx) { e.sawEnd(tx, j, exit) })
	}
	if _, down := e.Ledger.Health(); down == nil && (r != nil || lockedOut) {
		// The client's next call should find the guest free, and a failure may yet be repeated.
		ctx, cancel := context.WithTimeout(c.Ctx, issueWithin)
		defer cancel()
		_ = e.Ledger.Await(ctx, core.JobKey(j.ID), func(v core.View) bool { return v.Job(j.ID) == nil || v.Job(j.ID).Task() != j.Task() })
	}
	if now := Read(c, func(v core.View) *job.Job { return v.Job(j.ID) }); now != nil && now.Finished() {
		return now
	}
	if j.Quiet() && pve.Succeeded(exit) { // Another replica owns the job, and will soon record this.
		j = new(*j)
		j.State, j.End.Exit = job.Done, exit
	}
	return j
}
