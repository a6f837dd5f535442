package engine

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// A ticket lasts two hours, and may be nearly that old when its job is queued. pvegate renews none.
// But clients do, and a job goes on with its own user's newer ticket.

// resealBatch bounds the requests that one commit rewrites.
const resealBatch = 100

func (e *Engine) loginOf(c pve.Credential) string {
	sum := c.Sum()
	return e.Ledger.Digest(sum[:])
}

// TakeTicket hands a ticket to the jobs that have an older one of the same user, once Proxmox has accepted it for writing.
func (e *Engine) TakeTicket(ctx context.Context, newer pve.Client) {
	if newer.Credential.CSRF == "" { // Then it cannot write. A token has none either.
		return
	}
	login := e.loginOf(newer.Credential)
	jobs := store.Read(e.Ledger, func(v core.View) []*core.Job { return v.OnOtherLogins(newer.Credential.Name(), login) })
	if len(jobs) == 0 || e.Access.Verify(ctx, newer, true) != nil {
		return
	}
	for batch := range slices.Chunk(jobs, resealBatch) {
		sealed := map[*core.Job][]byte{}
		for _, job := range batch {
			if payload, older := e.hasOlderTicket(job, newer.Credential); older {
				payload.Credential = newer.Credential
				sealed[job] = e.seal(job.ID, payload)
			}
		}
		e.Ledger.Later(func(tx *core.Tx) {
			for job, request := range sealed {
				tx.Reseal(job.ID, job.Login, login, request)
			}
		})
	}
}

// hasOlderTicket opens a job, and reports whether it has another ticket than newer, which was not issued later.
func (e *Engine) hasOlderTicket(job *core.Job, newer pve.Credential) (Payload, bool) {
	payload, err := e.open(job.ID, job.Sealed)
	old := payload.Credential
	return payload, err == nil && old.Ticket != "" && old.Ticket != newer.Ticket && old.Issued() <= newer.Issued()
}

// takePollersTicket is TakeTicket for a client that asks about its own job. It costs nothing while the job's ticket is the newest.
func (e *Engine) takePollersTicket(c *Call, job *core.Job) {
	if job.Caller != c.Caller || job.Finished() || c.Proxmox.Credential.CSRF == "" {
		return
	}
	if _, older := e.hasOlderTicket(job, c.Proxmox.Credential); older {
		e.TakeTicket(c.Ctx, c.Proxmox)
	}
}

// switchTicket goes on with the ticket that the job has been handed since this attempt began, and reports whether there is one.
func (a *Attempt) switchTicket() bool {
	job := store.Read(a.engine.Ledger, func(v core.View) *core.Job { return v.Job(a.Job.ID) })
	if job == nil {
		return false
	}
	payload, err := a.engine.open(job.ID, job.Sealed)
	if err != nil || payload.Credential == a.Payload.Credential {
		return false
	}
	a.Payload.Credential, a.Proxmox.Credential = payload.Credential, payload.Credential
	return true
}
