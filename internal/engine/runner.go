package engine

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// runner takes one job through one attempt. Its steps return the attempt's
// outcome, or nil if the job is no longer this replica's to conclude.
type runner struct {
	*Dispatcher
	job     *core.Job
	order   Order
	proxmox pve.Client
	// silentSince is when the node stopped answering, and zero while it answers.
	silentSince time.Time
	// volumeIsNew means that the volume to allocate was not there before the request.
	volumeIsNew bool
}

func (d *Dispatcher) run(ctx context.Context, job *core.Job) {
	order, err := d.unseal(job)
	r := &runner{Dispatcher: d, job: job, order: order, proxmox: d.client(order)}
	var outcome *core.Outcome
	switch {
	case err != nil:
		outcome = &core.Outcome{Result: core.Errored, Exit: "pvegate: the stored request cannot be unsealed"}
	case job.State == core.Running:
		outcome = r.watch(ctx)
	case job.Inherited:
		outcome = r.search(ctx, job.Sent)
	default:
		outcome = r.send(ctx)
	}
	if outcome != nil && outcome.Result == core.IDTaken && !job.Unsure.IsZero() {
		// What took the ID may be an earlier attempt that arrived late.
		outcome = r.search(ctx, job.Unsure)
	}
	if outcome != nil && ctx.Err() == nil {
		_ = d.ledger.Do(ctx, func(tx *core.Tx) { tx.Conclude(job.Run(), *outcome) }) // If not, the next owner concludes.
	}
}

// follow records the job's task and watches it.
func (r *runner) follow(ctx context.Context, task string) *core.Outcome {
	run := r.job.Run()
	if !r.record(ctx, func(tx *core.Tx) *core.Job { return tx.Begun(run, task) }) {
		return nil
	}
	return r.watch(ctx)
}

// record stores a step, and reports whether the job is still this runner's.
func (r *runner) record(ctx context.Context, step func(*core.Tx) *core.Job) bool {
	job, _ := store.Update(ctx, r.ledger, step)
	if job != nil {
		r.job = job
	}
	return job != nil
}

// failure classifies the text of a failed call or task.
func (r *runner) failure(text string) *core.Outcome {
	result := core.Errored
	switch makes := r.job.Claims && !r.job.Overwrites; {
	case pve.StorageTimeout(text):
		result = core.StorageTimeout
	case r.job.Source != 0 && pve.ConfigTimeout(text):
		result = core.GuestTimeout
	case makes && pve.IDInUse(text):
		result = core.IDTaken
	}
	return &core.Outcome{Result: result, Exit: text}
}

// endure deals with a read that failed. A failed read says nothing about the
// task, so the runner goes on unless the credential or the node is gone for good.
func (r *runner) endure(ctx context.Context, err error) (outcome *core.Outcome, goOn bool) {
	if r.silentSince.IsZero() {
		r.silentSince = time.Now()
	}
	policy, silent, run := r.ledger.Policy(), time.Since(r.silentSince), r.job.Run()
	expired := pve.StatusOf(err) == http.StatusUnauthorized
	switch {
	case ctx.Err() != nil:
		return nil, false
	case !expired && silent > policy.NodeDown:
		r.log.Warn().Err(err).Str("job", r.job.ID).Msg("giving up on a task that cannot be read")
		why := fmt.Sprintf("node %s has not answered about the task for %s", r.job.Node, policy.NodeDown)
		return &core.Outcome{Result: core.Unknown, Exit: why}, false
	case expired || (silent > policy.Turn && r.job.Blind.IsZero()):
		goOn = r.record(ctx, func(tx *core.Tx) *core.Job {
			tx.LostSight(run, expired)
			return tx.Owned(run, tx.Replica)
		})
		return nil, goOn
	}
	return nil, sleep(ctx, policy.Backoff/2)
}
