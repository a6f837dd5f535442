package engine

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
)

// replyWithin is well past the 30 s after which Proxmox itself answers 596.
const replyWithin = time.Minute

// send makes the job's call, once.
func (r *runner) send(ctx context.Context) *core.Outcome {
	if outcome := r.confirmGuest(ctx); outcome != nil {
		return outcome
	}
	r.confirmNoVolume(ctx)
	deadline := r.sendBy()
	// With that much time, a request that stays unsent is the node's fault.
	hurried := time.Until(deadline) < r.ledger.Policy().Lease/4
	sendCtx, cancel := context.WithTimeout(upstream.SendBy(ctx, deadline), replyWithin)
	reply, err := r.proxmox.Do(sendCtx, r.order.Request)
	cancel()
	switch {
	case errors.Is(err, upstream.ErrNotSent) && hurried:
		return &core.Outcome{Result: core.NotSent}
	case errors.Is(err, upstream.ErrNotSent), err == nil && reply.Status == pve.StatusUnreachable:
		return &core.Outcome{Result: core.Unreachable}
	case err != nil || pve.RelayFailed(reply.Status):
		if ctx.Err() == nil {
			r.log.Warn().Str("job", r.job.ID).Int("vmid", r.job.VMID).Msg("Proxmox's reply was lost; looking for the task")
		}
		return r.search(ctx, r.job.Sent)
	case !reply.OK():
		return r.refusal(reply)
	}
	answer, _ := pve.Decode[string](reply) // A call that is done at once has other data.
	if _, isTask := pve.ParseUPID(answer.Data); isTask {
		return r.follow(ctx, answer.Data)
	}
	return r.success(reply)
}

// sendBy is the last moment at which the job is surely still this replica's.
func (r *runner) sendBy() time.Time {
	now := time.Now()
	return store.Read(r.ledger, func(v core.View) time.Time {
		end := v.LeaseEnd(r.ledger.Replica())
		if end.IsZero() || v.Owned(r.job.Run(), r.ledger.Replica()) == nil {
			return now
		}
		return now.Add(end.Sub(v.Now) - v.Policy.Lease/8)
	})
}

// confirmGuest keeps a delayed call from hitting the next guest with its ID.
func (r *runner) confirmGuest(ctx context.Context) *core.Outcome {
	if r.job.Identity == "" {
		return nil
	}
	config, err := r.proxmox.Config(ctx, r.guest(r.job.Node), "")
	if reply, ok := errors.AsType[*pve.Reply](err); ok && !pve.RelayFailed(reply.Status) {
		return r.refusal(reply)
	} else if err != nil {
		return &core.Outcome{Result: core.Unreachable}
	}
	if config.Identity() != r.job.Identity {
		return &core.Outcome{Result: core.GuestChanged}
	}
	return nil
}

// confirmNoVolume keeps an older volume from passing for the one that a lost request made.
func (r *runner) confirmNoVolume(ctx context.Context) {
	if r.order.Trace.Volume != "" {
		id, err := r.findVolume(ctx)
		r.volumeIsNew = id == "" && err == nil
	}
}

func (r *runner) guest(node string) pve.Guest {
	return pve.Guest{Node: node, Type: r.job.GuestType, VMID: r.job.VMID}
}

func (r *runner) success(reply *pve.Reply) *core.Outcome {
	r.mailboxes.deliver(r.job.ID, reply)
	return &core.Outcome{Result: core.Succeeded, Exit: "OK"}
}

func (r *runner) refusal(reply *pve.Reply) *core.Outcome {
	r.mailboxes.deliver(r.job.ID, reply)
	switch text := reply.Explain(); {
	case reply.Status == http.StatusUnauthorized:
		return &core.Outcome{Result: core.Unauthorized}
	case pve.WorkerNotStarted(text) && (!r.job.Claims || (r.job.Source != 0 && r.job.GuestType == pve.QEMU)):
		// Other ways of making a guest have written its config by then.
		return &core.Outcome{Result: core.NotStarted, Exit: text}
	case r.job.Destroys && pve.SaysMissing(text):
		return &core.Outcome{Result: core.GuestGone, Exit: text}
	case reply.Status == http.StatusInternalServerError, pve.StorageTimeout(text): // A forced unlink reports it as a 400.
		return r.failure(text)
	default:
		return &core.Outcome{Result: core.Errored, Exit: text}
	}
}
