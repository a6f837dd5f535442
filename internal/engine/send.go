package engine

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
)

// replyWithin is well past the 30 s after which Proxmox itself answers 596.
const replyWithin = time.Minute

// send makes the job's call, once, and follows its task.
func (a *Attempt) send(ctx context.Context) *core.Result {
	outcome := a.reasonToWait(ctx)
	if outcome == nil {
		outcome = a.confirmPremises(ctx)
	}
	if outcome == nil && a.kind.Before != nil {
		outcome = a.kind.Before(ctx, a)
	}
	if outcome != nil {
		return outcome
	}
	if a.View(func(v core.View) bool { return v.MustNotSend(a.Job.ID) }) { // The checks above took time.
		return &core.Result{Outcome: job.NotSent}
	}
	deadline := a.sendBy()
	// With less time than this, a failure to send is not blamed on the node.
	hurried := time.Until(deadline) < a.engine.Ledger.Policy().Lease/4
	sendCtx, cancel := context.WithTimeout(upstream.SendBy(ctx, deadline), replyWithin)
	request := a.Payload.Request
	if node := a.Job.Step().Node; node != "" { // The step may have followed its guest.
		request = request.OnNode(node)
	}
	reply, err := a.Proxmox.Do(sendCtx, request)
	cancel()
	switch {
	case errors.Is(err, upstream.ErrNotSent) && hurried:
		return &core.Result{Outcome: job.NotSent}
	case errors.Is(err, upstream.ErrNotSent):
		return a.undelivered(err)
	case err == nil && reply.Status == pve.StatusUnreachable:
		return a.undelivered(reply)
	case (err != nil || pve.RelayFailed(reply.Status)) && a.Job.Asked.Immediate && a.Job.Synchronous():
		a.Reply = reply // It leaves no task or disk to look for.
		return &core.Result{Outcome: job.OutcomeUnknown, Exit: "Proxmox's reply was lost"}
	case err != nil || pve.RelayFailed(reply.Status):
		if ctx.Err() == nil {
			a.engine.Log.Warn().Str("job", a.Job.ID).Int("vmid", a.Job.Asked.VMID).Msg("Proxmox's reply was lost; looking for the task")
		}
		return a.search(ctx, a.Job.Attempt.Sent)
	case !reply.OK():
		return a.refused(ctx, reply)
	}
	if task, ok := reply.Task(); ok {
		return a.follow(ctx, task)
	}
	a.Reply = reply
	return &core.Result{Outcome: job.Succeeded, Exit: "OK"}
}

// sendBy is the deadline for sending the call. After it, our lease may lapse and another replica take the job over.
func (a *Attempt) sendBy() time.Time {
	now, replica := time.Now(), a.engine.Ledger.Replica()
	return store.Read(a.engine.Ledger, func(v core.View) time.Time {
		end := v.LeaseEnd(replica)
		if end.IsZero() || v.Owned(a.Job.Run(), replica) == nil {
			return now
		}
		return now.Add(end.Sub(v.Now) - v.Policy.Lease/8)
	})
}

// undelivered is the result for a call that did not reach its node. It blames the node, unless this replica is cut off.
func (a *Attempt) undelivered(err error) *core.Result {
	if reply, ok := errors.AsType[*pve.Reply](err); ok {
		a.Reply = reply
		return &core.Result{Outcome: job.Unreachable, Exit: reply.Error()}
	} else if a.engine.cutOff() {
		return &core.Result{Outcome: job.NotSent}
	}
	return &core.Result{Outcome: job.Unreachable}
}

func (a *Attempt) refused(ctx context.Context, reply *pve.Reply) *core.Result {
	a.Reply = reply
	switch text := reply.Explain(); {
	case reply.Status == http.StatusUnauthorized:
		return &core.Result{Outcome: job.CredentialRefused, Login: a.engine.loginOf(a.Payload.Credential)}
	case reply.Status == http.StatusInternalServerError, pve.StorageTimeout(text) != "": // A change that stays pending is a 400.
		return a.judge(ctx, text)
	default:
		return &core.Result{Outcome: job.FailedInProxmox, Exit: text}
	}
}

// ErrReplyLost is the error for a write that may or may not have run.
const ErrReplyLost = limits.RefusalError("Proxmox's reply was lost, so the outcome is unknown")
