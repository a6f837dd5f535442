package engine

import (
	"context"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Most jobs are a start or a config write that went straight to Proxmox, and whose client has Proxmox's own
// task ID. Nothing waits for their log. Such a job is watched quietly: its client's polls stand in for pvegate's
// own, so that Proxmox gets no more calls than it would have without pvegate.

// awaitEndQuietly returns nil once the task has ended, or another job has begun to wait for this one.
// It returns an outcome if the task has succeeded, since the log of a success is not needed.
func (a *Attempt) awaitEndQuietly(ctx context.Context, task pve.UPID) *core.Outcome {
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
			return &core.Outcome{Result: core.Succeeded, Exit: exit}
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

// Refresh returns a job as it stands after a client's poll. If nobody watches its task closely, the poll goes to Proxmox.
func (e *Engine) Refresh(c *Call, job *core.Job) *core.Job {
	if !job.Quiet() {
		return job
	}
	task, _ := pve.ParseUPID(job.Task())
	exit, err := c.Proxmox.TaskExit(c.Ctx, task)
	if err != nil {
		return job
	}
	r := e.runnerOf(job.Run())
	if r != nil {
		r.tell(exit)
	}
	if _, down := e.Ledger.Health(); exit != "" && r != nil && down == nil {
		// The client's next call should find the guest free, and a failure may yet be repeated.
		ctx, cancel := context.WithTimeout(c.Ctx, issueWithin)
		defer cancel()
		_ = e.Ledger.Await(ctx, core.JobKey(job.ID), func(v core.View) bool { return v.Owned(job.Run(), job.Owner) == nil })
	}
	if now := store.Read(e.Ledger, func(v core.View) *core.Job { return v.Job(job.ID) }); now != nil && now.Finished() {
		return now
	}
	if pve.Succeeded(exit) { // Its owner is another replica, which will find the same.
		job = new(*job)
		job.State, job.Exit = core.Done, exit
	}
	return job
}
