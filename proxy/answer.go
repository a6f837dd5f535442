package proxy

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// hold waits until the job has a task ID or has ended. A client that cannot wait
// so long, or whose replica is stopping, gets an issued task ID.
func (x *exchange) hold(job *core.Job) (*core.Job, error) {
	id, policy := job.ID, x.Ledger.Policy()
	deadline := x.arrived.Add(policy.QueueWait + policy.NodeDown)
	if job.Patience > 0 {
		deadline = time.Now().Add(policy.NodeDown)
	} else if !x.client.Hold {
		deadline = x.arrived.Add(x.client.AnswerAfter)
	}
	ctx, cancel := context.WithDeadline(x.ctx(), deadline)
	defer cancel()
	if job.Patience == 0 {
		defer context.AfterFunc(x.Dispatcher.Leaving(), cancel)()
	}
	err := x.Ledger.Await(ctx, core.JobKey(id), func(v core.View) bool {
		job = v.Job(id)
		return answerable(job)
	})
	if err != nil && x.ctx().Err() == nil {
		job, err = decide(x, func(tx *core.Tx) (*core.Job, error) { return tx.Promise(id), nil })
	}
	if err == nil && (job == nil || !answerable(job)) {
		err = ownError("the request was accepted, but its outcome is unknown")
	}
	return job, err
}

func answerable(job *core.Job) bool { return job == nil || job.UPID != "" || job.Finished() }

// answer tells the client its task ID, or why there is none.
func (x *exchange) answer(job *core.Job, withID bool) *pve.Reply {
	own := x.Dispatcher.Collect(job.ID)
	switch {
	case job.UPID != "":
		envelope := pve.Envelope[string]{Data: job.UPID}
		if withID {
			envelope.VMID = job.VMID
			x.w.Header().Set("X-Pvegate-Vmid", strconv.Itoa(job.VMID))
		}
		return envelope.Reply(http.StatusOK, "OK")
	case job.Cause == core.ByBypass:
		return pve.Failure(http.StatusBadRequest, job.Exit)
	case job.State == core.Done && (own == nil || !own.OK()): // Another replica took the job over.
		return pve.Success[*string](nil)
	case own != nil && (job.State == core.Done || job.Cause == core.ByProxmox || job.Cause == core.ByAbsence || job.Cause == core.ByCredential):
		return own
	}
	return pve.Failure(http.StatusInternalServerError, job.Exit)
}
