package engine

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// A ticket lasts two hours, and may be about to expire when its job is queued. pvegate never renews tickets.
// When a client renews its own, that user's jobs switch to the new one.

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
	jobs := store.Read(e.Ledger, func(v core.View) []*job.Job { return v.OnOtherLogins(newer.Credential.Name(), login) })
	if len(jobs) == 0 || e.Access.Verify(ctx, newer, true) != nil {
		return
	}
	for batch := range slices.Chunk(jobs, resealBatch) {
		sealed := map[*job.Job][][]byte{}
		for _, j := range batch {
			if e.hasOlderTicket(j, newer.Credential) {
				sealed[j] = e.resealed(j, newer.Credential)
			}
		}
		e.Ledger.Later(func(tx *core.Tx) {
			for j, steps := range sealed {
				tx.Reseal(j.ID, j.Asked.Login, login, steps)
			}
		})
	}
}

// hasOlderTicket reports whether the job's ticket differs from newer and was issued no later.
func (e *Engine) hasOlderTicket(j *job.Job, newer pve.Credential) bool {
	payload, err := e.open(j, j.At)
	old := payload.Credential
	return err == nil && old.Ticket != "" && old.Ticket != newer.Ticket && old.Issued() <= newer.Issued()
}

// resealed returns the payloads of a job's steps with another credential. One that does not open stays as it is.
func (e *Engine) resealed(j *job.Job, newer pve.Credential) [][]byte {
	sealed := make([][]byte, len(j.Steps))
	for i, step := range j.Steps {
		sealed[i] = step.Sealed
		if payload, err := e.open(j, i); err == nil {
			payload.Credential = newer
			sealed[i] = e.seal(j.ID, i, payload)
		}
	}
	return sealed
}

// takePollersTicket is TakeTicket for a client that asks about its own job. It costs nothing while the job's ticket is the newest.
func (e *Engine) takePollersTicket(c *Call, job *job.Job) {
	if job.Asked.Caller != c.Caller || job.Finished() || c.Proxmox.Credential.CSRF == "" {
		return
	}
	if e.hasOlderTicket(job, c.Proxmox.Credential) {
		e.TakeTicket(c.Ctx, c.Proxmox)
	}
}

// switchTicket switches to a newer ticket, if the job has got one since this attempt began, and reports whether it did.
func (a *Attempt) switchTicket() bool {
	job := store.Read(a.engine.Ledger, func(v core.View) *job.Job { return v.Job(a.Job.ID) })
	if job == nil {
		return false
	}
	payload, err := a.engine.open(job, job.At)
	if err != nil || payload.Credential == a.Payload.Credential {
		return false
	}
	a.Payload.Credential, a.Proxmox.Credential = payload.Credential, payload.Credential
	return true
}
