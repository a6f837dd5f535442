package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Attempt sends one step of a job and follows it to a result. Its methods return that result, or nil if this
// replica no longer owns the job.
type Attempt struct {
	Job     *job.Job
	Payload Payload
	Proxmox pve.Client
	// Reply is what Proxmox answered, if that was not a task.
	Reply *pve.Reply
	// Log has the first and the last lines of its task's log, if that has failed.
	Log []string
	// SawNoEffect is set by a Kind that has looked, before the call was sent, and found its effect not yet there.
	SawNoEffect bool
	// VolumesBefore is set by a Kind that has listed some storages before the call was sent. It has the volumes of each.
	VolumesBefore map[string][]string

	engine *Engine
	runner *runner
	kind   *Kind
	// silentSince is when the node stopped answering, and zero while it answers.
	silentSince time.Time
	// guestIsMissing is set if a refusal has turned out to mean that the step's node lacks the guest.
	guestIsMissing bool
	// lostAt is when the request was sent that is being looked for.
	lostAt time.Time
}

// attempt is the body of a runner's goroutine. A panic fails this job only.
func (e *Engine) attempt(ctx context.Context, job *job.Job, r *runner) {
	if err := contain.Run(func() { e.carryOut(ctx, job, r) }); err != nil {
		e.Log.Error().Str("job", job.ID).Err(err).Msg("a job panicked")
		e.abort(r.run)
	}
}

func (e *Engine) carryOut(ctx context.Context, j *job.Job, r *runner) {
	a, err := e.attemptAt(j)
	outcome := &core.Result{Outcome: job.FailedInProxmox, Exit: "pvegate: the stored request cannot be unsealed"}
	if err == nil {
		a.runner = r
		outcome = a.resume(ctx)
	}
	if outcome != nil && ctx.Err() == nil { // If ctx has ended, the job's next owner records the result.
		r.final.Store(a.Reply)
		a.record(ctx, func(tx *core.Tx) *job.Job { return tx.Conclude(r.run, *outcome) })
	}
}

func (e *Engine) abort(run job.Run) { e.Ledger.Later(func(tx *core.Tx) { tx.Abort(run) }) }

// resume continues from the job's stored state: it watches the task, looks for a lost request, or sends the call.
func (a *Attempt) resume(ctx context.Context) (outcome *core.Result) {
	switch {
	case a.Job.State == job.Running:
		outcome = a.watch(ctx)
	case a.Job.Attempt.TakenOver:
		outcome = a.search(ctx, a.Job.Attempt.Sent)
	default:
		outcome = a.send(ctx)
	}
	if outcome != nil && outcome.Outcome == job.IDTaken && !a.Job.Untraced.IsZero() && !a.idHasMovedOn(ctx, a.Job.Untraced) {
		// The guest may be our own, made by an earlier attempt that arrived late or that a restored backup does not show.
		outcome = a.search(ctx, a.Job.Untraced)
	}
	if outcome == nil {
		return nil
	}
	a.lookElsewhere(ctx, outcome)
	if outcome.Outcome == job.Succeeded && a.Job.Claims() && a.Job.At == 0 && len(a.Job.Steps) > 1 {
		a.meetNewGuest(ctx, outcome)
	}
	if a.kind.After != nil {
		a.kind.After(ctx, a, outcome)
	}
	return outcome
}

// Await calls look, ever less often, until it says that the wait is over. It returns Proxmox's refusal
// if look meets one. Other errors are waited out as for a task's log, and o says so if they last.
func (a *Attempt) Await(ctx context.Context, o *core.Result, look func(context.Context) (over bool, err error)) error {
	for began := time.Now(); ; {
		limited, cancel := context.WithTimeout(ctx, pollWithin)
		over, err := look(limited)
		cancel()
		if pve.Unanswered(err) || pve.StatusOf(err) == http.StatusUnauthorized {
			outcome, goOn := a.afterFailedRead(ctx, err)
			if outcome != nil {
				o.Outcome, o.Exit = outcome.Outcome, outcome.Exit
			}
			if !goOn {
				return nil
			}
			continue
		}
		a.silentSince = time.Time{}
		if over || err != nil || !pause.Sleep(ctx, min(max(time.Since(began)/10, fastestPoll), slowestPoll/2)) {
			return err
		}
	}
}

// record commits a change to the job, and reports whether this attempt still owns it.
func (a *Attempt) record(ctx context.Context, step func(*core.Tx) *job.Job) bool {
	e, run := a.engine, a.Job.Run()
	job, err := store.Update(ctx, e.Ledger, func(tx *core.Tx) *job.Job {
		job := step(tx)
		e.schedule(tx)
		return job
	})
	if errors.Is(err, store.ErrRejected) {
		e.abort(run)
	}
	if job == nil || job.Attempt.Owner == "" {
		return false
	}
	a.Job = job
	return true
}

// Guest is the job's guest, or the one that it copies, as seen from the job's node.
func (a *Attempt) Guest(vmid int) pve.Guest {
	return pve.Guest{Node: a.Job.Node(), Type: a.Job.Asked.GuestType, VMID: vmid}
}

// Params returns the parameters of the job's call.
func (a *Attempt) Params() pve.Params {
	request := a.Payload.Request
	call, _ := pve.ParseCall(request.Target)
	params, _ := pve.ParseParams(call.Query, request.ContentType, request.Body) // They were read on arrival.
	return params
}

// View answers a question from this replica's copy of the records.
func (a *Attempt) View(holds func(core.View) bool) bool { return store.Read(a.engine.Ledger, holds) }

// afterFailedRead decides whether to read again. A failed read says nothing about the task,
// so the attempt goes on unless the credential or the node is gone for good.
func (a *Attempt) afterFailedRead(ctx context.Context, err error) (outcome *core.Result, goOn bool) {
	if a.silentSince.IsZero() {
		a.silentSince = time.Now()
	}
	policy, silent := a.engine.Ledger.Policy(), time.Since(a.silentSince)
	loseSight := func(phase job.Phase) bool {
		run := a.Job.Run()
		return a.record(ctx, func(tx *core.Tx) *job.Job { return tx.LostSight(run, phase) })
	}
	switch {
	case ctx.Err() != nil:
		return nil, false
	case pve.StatusOf(err) == http.StatusUnauthorized:
		return nil, a.switchTicket() || loseSight(job.LockedOut)
	case silent > policy.NodeDown && !a.engine.cutOff():
		a.engine.Log.Warn().Err(err).Str("job", a.Job.ID).Msg("giving up on a task that cannot be read")
		why := fmt.Sprintf("node %s has not answered about the task for %s", a.Job.Node(), policy.NodeDown)
		return &core.Result{Outcome: job.OutcomeUnknown, Exit: why}, false
	case silent > policy.Turn && a.Job.Attempt.Phase != job.Silent:
		return nil, loseSight(job.Silent)
	}
	return nil, pause.Sleep(ctx, policy.Backoff/2)
}
