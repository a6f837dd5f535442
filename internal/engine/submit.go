package engine

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Submit turns a plan into a job, and returns once the client can be answered.
//
// A stop or an Immediate call is safe without the store, so it passes through if it cannot be stored quickly.
func (e *Engine) Submit(c *Call, p *Plan) Result {
	e.prepare(c, p)
	hasty := p.Asked.Emergency || p.Asked.Immediate
	if _, down := e.Ledger.Health(); down != nil && hasty {
		return e.withoutStore(c, p)
	}
	if err := c.AwaitStore(); err != nil {
		return Fail(err)
	}
	departure := core.Departure{Job: p.jobID()}
	// This runs even if admission timed out, so that a job which gets stored late is dropped.
	defer func() {
		e.Ledger.Later(func(tx *core.Tx) {
			tx.Leave(departure)
			e.schedule(tx)
		})
	}()

	admit := e.admit
	if p.IDParam != "" {
		admit = e.admitWithNewID
	} else if hasty {
		admit = e.admitInHaste
	}
	j, err := admit(c, p)
	if err != nil && hasty && !errors.Is(err, core.ErrWouldWait) && c.Ctx.Err() == nil {
		return e.withoutStore(c, p)
	}
	if conflict, ok := errors.AsType[ids.ConflictError](err); ok {
		return Fail(pve.Failure(http.StatusBadRequest, conflict.Error()))
	} else if err != nil {
		return Fail(err)
	} else if j == nil { // pvegate has begun to stand aside.
		return Pass
	}
	c.IsJob = true
	c.Queued()
	if j.Asked.Effect == job.Removes && Read(c, func(v core.View) bool { return v.Locks().Claim(j.Asked.VMID) != nil }) {
		e.Ledger.Later(func(tx *core.Tx) { tx.CallOff(j.Asked.VMID) })
	}
	w := waiter{Call: c, job: j, joined: j.ID != p.jobID(), showsID: p.IDParam != "", errorAsTask: p.ErrorAsTask}
	result := w.answer()
	if !w.joined || w.departure.Answered {
		departure = w.departure
	}
	return result
}

// application builds the plan's job and, if it claims an ID, asks Proxmox whether that is in use.
func (e *Engine) application(c *Call, p *Plan) (a core.Application, err error) {
	a = core.Application{Job: e.jobOf(c, p, p.request(c)), Asked: e.Ledger.Now(), MayBeRerun: c.Client.RerunsPlays, Joins: p.Joins}
	if a.Job.Claims() {
		a.Exists, err = c.Proxmox.Exists(c.Ctx, p.Asked.VMID)
	}
	return a, err
}

// admit returns the plan's job, or the one that it duplicates, or nil if pvegate stands aside.
func (e *Engine) admit(c *Call, p *Plan) (*job.Job, error) {
	for waited := false; ; waited = true {
		a, err := e.application(c, p)
		if err != nil {
			return nil, err
		}
		// Some clients never configure their guest after an error. If their team's queue is full, they wait instead of being refused.
		a.Waited, a.CanWait = waited, c.Client.SkipsSetupAfterError && time.Since(c.Arrived) < e.Ledger.Policy().QueueWait
		job, err := decide(c, c.storeWait(), func(tx *core.Tx) (*job.Job, error) { return e.enter(tx, a) })
		notYet, undecided := errors.AsType[core.NotYetError](err)
		if !undecided {
			return job, err
		}
		ctx, cancel := context.WithTimeout(c.Ctx, 2*e.Ledger.Policy().Lease)
		_ = e.Ledger.Await(ctx, store.AnyKey, notYet.Settled) // After a timeout, just apply again.
		cancel()
	}
}

// hasteWithin is well inside the 5 s after which the least patient client gives up.
const hasteWithin = 2 * time.Second

// admitInHaste is admit with a timeout of hasteWithin.
func (e *Engine) admitInHaste(c *Call, p *Plan) (*job.Job, error) {
	hasty := *c
	var cancel context.CancelFunc
	hasty.Ctx, cancel = context.WithTimeout(c.Ctx, hasteWithin)
	defer cancel()
	return e.admit(&hasty, p)
}

func (e *Engine) enter(tx *core.Tx, a core.Application) (*job.Job, error) {
	if tx.LeavesAlone(a.Job.Step().Locks...) || (tx.StandsAside() && a.Job.Claims()) {
		return nil, nil
	}
	defer e.schedule(tx)
	return tx.Admit(a)
}

// admitWithNewID picks an ID and claims it in one commit, so that a refusal leaves nothing reserved.
func (e *Engine) admitWithNewID(c *Call, p *Plan) (*job.Job, error) {
	select {
	case e.choosing <- struct{}{}:
		defer func() { <-e.choosing }()
	case <-c.Ctx.Done():
		return nil, c.Ctx.Err()
	}
	search, err := e.newSearch(c, 0)
	for err == nil {
		if err = skipGuests(c, &search); err != nil {
			break
		}
		original := ReadFresh(c, func(v core.View) int { return v.UnansweredID(p.Asked.Digest) })
		vmid := cmp.Or(original, Read(c, func(v core.View) int { return v.IDs().Pick(search) }))
		if vmid == 0 {
			return decide(c, c.storeWait(), func(tx *core.Tx) (*job.Job, error) { return nil, tx.IDs().Exhausted(search) })
		}
		chosen := *p
		chosen.Asked.VMID = vmid
		chosen.Step.Take(job.GuestLock(vmid), job.Exclusive)
		var a core.Application
		if a, err = e.application(c, &chosen); err != nil {
			break
		}
		if a.Exists && original == 0 {
			search.Misses = append(search.Misses, vmid)
			continue
		}
		var j *job.Job
		j, err = decide(c, c.storeWait(), func(tx *core.Tx) (*job.Job, error) {
			if original == 0 {
				if tx.Job(a.Job.ID) == nil && !tx.IDs().Available(vmid) {
					return nil, errOutpaced
				}
				tx.IDs().NoteSearch(search, vmid)
			}
			return e.enter(tx, a)
		})
		if !errors.Is(err, errOutpaced) {
			return j, err
		}
		err = nil
	}
	return nil, err
}

var errOutpaced = errors.New("another request took the ID first")

// NoteError remembers that a request for a new guest got a 5xx.
func (e *Engine) NoteError(c *Call, vmid int) {
	e.Ledger.Later(func(tx *core.Tx) { tx.IDs().NoteError(vmid, c.Caller) })
}
