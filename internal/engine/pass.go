package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Some calls do not become jobs: an upload is too large to store, and a firewall change needs no guest lock.
// They pass through, but first wait for any jobs that they would disturb.

// AwaitJobs blocks until each job has ended, or is running and goesOn says that the call can go ahead anyway. It
// waits at most GuestWait for another caller's job.
func (e *Engine) AwaitJobs(c *Call, jobs []*job.Job, goesOn func(*job.Job) bool) error {
	e.Ledger.Later(func(tx *core.Tx) { tx.Hurry(jobs) })
	c.Queued()
	e.Log.Info().Str("caller", c.Caller).Str("job", jobs[0].ID).Int("jobs", len(jobs)).Msg("a call waits for earlier jobs")
	for _, job := range jobs {
		if err := e.awaitJob(c, job.ID, goesOn); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) awaitJob(c *Call, id string, goesOn func(*job.Job) bool) error {
	changed, stop := e.Ledger.Watch(core.JobKey(id))
	defer stop()
	for recheck := time.Tick(tick); ; {
		j := Read(c, func(v core.View) *job.Job { return v.Job(id) })
		if j == nil {
			return nil
		}
		makesIt := j.Asked.Effect == job.Makes && j.Asked.VMID == c.Guest.VMID
		outwaited := j.Asked.Caller != c.Caller && time.Since(c.Arrived) >= e.Ledger.Policy().GuestWait
		down, storeErr := e.Ledger.Health()
		switch {
		case makesIt && (j.State == job.Failed || j.Control.Parked || outwaited):
			return limits.RefusalError(fmt.Sprintf("guest %d has not been made, so this call was not sent", j.Asked.VMID))
		case j.Finished(), j.Control.Parked, outwaited:
			return nil
		case j.State == job.Running && goesOn(j):
			if built, err := decide(c, 0, func(tx *core.Tx) (bool, error) { return tx.BuildOn(j.Run()), nil }); built || err != nil {
				return nil // With the store down, no other attempt can start either.
			}
		case storeErr != nil && down > c.storeWait():
			return store.ErrUnavailable
		}
		select {
		case <-changed:
		case <-recheck:
		case <-c.Ctx.Done():
			return c.Ctx.Err()
		case <-e.queueing.Done():
			return errQueueClosed
		}
	}
}

// PassAndTrack passes a call through. If it starts a task, that becomes a job with the plan's locks, which later calls wait for.
func (e *Engine) PassAndTrack(c *Call, p *Plan) Result {
	e.prepare(c, p)
	job := e.jobOf(c, p, pve.Request{})
	job.Asked.At = c.ArrivedAt()
	c.OnTask = func(task string) {
		if _, down := e.Ledger.Health(); down != nil {
			return
		}
		ctx, cancel := context.WithTimeout(c.Ctx, issueWithin) // The task has started, whether or not the store hears of it.
		defer cancel()
		tracked, _ := store.Update(ctx, e.Ledger, func(tx *core.Tx) bool {
			tx.Track(job, task)
			e.schedule(tx)
			return tx.Job(job.ID) != nil
		})
		c.IsJob = tracked
	}
	return Pass
}

// withoutStore passes a call through when it cannot be stored, unless its guest has a job that is not running
// yet. A stop always passes. Once the store is back, the queued jobs that it has made pointless are cancelled.
func (e *Engine) withoutStore(c *Call, p *Plan) Result {
	own := *p.Draft()
	own.ID, own.Asked.At = p.jobID(), c.ArrivedAt()
	unsent := func(j *job.Job) bool { return j.State != job.Running && j.ID != own.ID }
	if own.Asked.Emergency {
		c.OnTask = func(string) { e.Ledger.Later(func(tx *core.Tx) { tx.Overtook(&own) }) }
	} else if slices.ContainsFunc(Read(c, func(v core.View) []*job.Job { return v.Locks().Writes(own.Asked.VMID) }), unsent) {
		return Fail(core.ErrWouldWait)
	}
	return Pass
}
