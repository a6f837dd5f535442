package proxy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// submit turns a call into a job: plan it, check the caller, admit it, and hold
// the client until there is something to tell.
func (x *exchange) submit() (*pve.Reply, error) {
	if x.draining() && x.route.method != del {
		return nil, errPass
	}
	if err := x.readParams(); err != nil {
		return nil, err
	}
	p := x.newPlan()
	x.answered = append(x.answered, func(status int) { x.noteError(&p.job, status) })
	if err := x.route.job.plan(p); err != nil {
		return nil, err
	}
	if !p.job.Claims && !p.job.Destroys && len(p.job.Lanes) == 0 {
		return nil, errPass
	}
	if err := p.authorize(); err != nil {
		return nil, err
	}
	if err := x.awaitStore(); err != nil {
		return nil, err
	}
	if err := p.settleID(); err != nil {
		return nil, err
	}

	id := p.seal()
	x.Dispatcher.Expect(id)
	told := false
	x.answered = append(x.answered, func(status int) {
		_ = x.Dispatcher.Collect(id)
		delivered := told && status != 0
		x.Ledger.Later(func(tx *core.Tx) { tx.Part(id, delivered) })
	})
	job, err := x.admit(p)
	if err == nil {
		job, err = x.hold(job)
	}
	if err != nil {
		return nil, err
	}
	told = true
	return x.answer(job, p.choosesID), nil
}

// noteError remembers a 5xx, after which bpg repeats the call and misreads a conflict.
func (x *exchange) noteError(job *core.Job, status int) {
	if vmid := job.VMID; job.Claims && vmid != 0 && status >= 500 && x.Access.Familiar(x.proxmox.Credential) {
		x.Ledger.Later(func(tx *core.Tx) { tx.NoteError(vmid, x.caller) })
	}
}

// digest recognises a repeat of this request, however it is spelled.
func (x *exchange) digest() string {
	params, _ := json.Marshal(x.params) // A map of strings always encodes, in order.
	return x.Ledger.Digest(fmt.Appendf(nil, "%q %s %q %s", x.caller, x.r.Method, x.call.Path, params))
}

// seal completes the planned job with its identity and its order.
func (p *plan) seal() string {
	random := rand.Uint64() >> 16
	login := p.proxmox.Credential.Sum()
	j := &p.job
	j.ID, j.Digest, j.Login = fmt.Sprintf("%012x", random), p.digest(), p.Ledger.Digest(login[:])
	j.Spare = pve.IssueUPID(j.Node, cmp.Or(p.taskType, "call"), p.taskID, j.Caller, random, p.Ledger.Now()).String()
	j.Request = p.Dispatcher.Seal(j.ID, engine.Order{
		Request: p.request(), Credential: p.proxmox.Credential, Address: p.proxmox.Address, Trace: p.trace,
	})
	return j.ID
}

func (x *exchange) admit(p *plan) (*core.Job, error) {
	for patient := false; ; patient = true {
		application := core.Application{Job: p.job, Asked: x.Ledger.Now(), Patient: patient}
		if p.job.Claims {
			var err error
			if application.Exists, err = x.proxmox.Exists(x.ctx(), p.job.VMID); err != nil {
				return nil, err
			}
		}
		job, err := decide(x, func(tx *core.Tx) (*core.Job, error) {
			// In a drain, a destroy must still call off a job that is making its guest.
			if tx.Draining() && (!p.job.Destroys || tx.Claim(p.job.VMID) == nil) {
				return nil, errPass
			}
			return tx.Admit(application)
		})
		twin, undecided := errors.AsType[core.TwinError](err)
		if !undecided {
			return job, err
		}
		ctx, cancel := context.WithTimeout(x.ctx(), 2*x.Ledger.Policy().Lease)
		_ = x.Ledger.Await(ctx, store.AnyKey, twin.Settled) // Running out of time leaves a conflict.
		cancel()
	}
}
