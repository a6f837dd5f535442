package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// Plan is a call that has been checked, and is ready to become a job.
type Plan struct {
	Job   core.Job
	Notes Notes
	// TaskAbout is what Proxmox will put in the ID field of its task.
	TaskAbout string
	// IDParam, if set, names the parameter in which pvegate is to put an ID of its own choosing.
	IDParam string
	// ErrorAsTask answers a refusal with a task that has failed.
	ErrorAsTask bool
}

// Submit makes a job of a plan, and returns once there is something to tell its client.
//
// A stop, and a call that can start at once, need no store to be safe. If it cannot take them in a moment, they pass through.
func (e *Engine) Submit(c *Call, p *Plan) Result {
	hasty := p.Job.Emergency || p.Job.Immediate
	if _, down := e.Ledger.Health(); down != nil && hasty {
		return e.withoutStore(c, p)
	}
	if err := c.AwaitStore(); err != nil {
		return Fail(err)
	}
	if p.Job.ID == "" {
		e.prepare(c, p)
	}
	departure := core.Departure{Job: p.Job.ID}
	// This also follows an admission that timed out. Should that take effect later, the job is dropped.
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
	job, err := admit(c, p)
	if err != nil && hasty && !errors.Is(err, core.ErrWouldWait) && c.Ctx.Err() == nil {
		return e.withoutStore(c, p)
	}
	if conflict, ok := errors.AsType[core.ConflictError](err); ok {
		return Fail(pve.Failure(http.StatusBadRequest, conflict.Error()))
	} else if err != nil {
		return Fail(err)
	} else if job == nil { // A drain has begun.
		return Pass
	}
	c.Unrecorded = nil
	c.Queued()
	if job.Effect == core.Removes && Read(c, func(v core.View) bool { return v.Claim(job.VMID) != nil }) {
		e.Ledger.Later(func(tx *core.Tx) { tx.CallOff(job) })
	}
	w := waiter{Call: c, job: job, joined: job.ID != p.Job.ID, showsID: p.IDParam != "", errorAsTask: p.ErrorAsTask}
	result := w.answer()
	if !w.joined || w.departure.Answered {
		departure = w.departure
	}
	return result
}

// prepare gives a job its ID, a task ID to issue, and the digests that recognise a duplicate of it.
func (e *Engine) prepare(c *Call, p *Plan) {
	j, number, login := &p.Job, e.nextJobNumber(), c.Proxmox.Credential.Sum()
	params, _ := json.Marshal(c.Params) // A map of strings always encodes, in order.
	words := fmt.Sprint(c.Target.Path, c.Params)
	p.Notes.QuotesError = pve.StorageTimeout(words) != "" || pve.SaysFull(words) || strings.Contains(words, "no quorum")
	j.ID, j.Login = fmt.Sprintf("%012x", number), e.Ledger.Digest(login[:])
	j.Digest = e.Ledger.Digest(fmt.Appendf(nil, "%q %s %q %s", c.Caller, c.Method, c.Target.Path, params))
	j.IDToIssue = pve.IssueUPID(j.Node, cmp.Or(e.KindOf(j).Tasks[j.Kind], "call"), p.TaskAbout, j.Caller, number, e.Ledger.Now()).String()
}

// nextJobNumber returns 48 bits. The first 28 count up from a random start, so that the jobs of a batch
// share pages in the store. The rest are random, so that a mistyped ID names no other job.
func (e *Engine) nextJobNumber() uint64 {
	return (e.jobCount.Add(1)<<20 | rand.Uint64N(1<<20)) & (1<<48 - 1)
}

// application seals a plan's request, and asks Proxmox about the ID that it claims.
func (e *Engine) application(c *Call, p *Plan, request pve.Request) (a core.Application, err error) {
	a.Job, a.Asked, a.MayBeRerun = p.Job, e.Ledger.Now(), c.Client.RerunsPlays
	a.Job.Sealed = e.sealCall(c, p, request)
	if p.Job.Claims() {
		a.Exists, err = c.Proxmox.Exists(c.Ctx, p.Job.VMID)
	}
	return a, err
}

// admit returns the plan's job, or the one that it duplicates, or nil during a drain.
func (e *Engine) admit(c *Call, p *Plan) (*core.Job, error) {
	for waited := false; ; waited = true {
		a, err := e.application(c, p, c.Request())
		if err != nil {
			return nil, err
		}
		// A client that would leave its guest unconfigured after an error is not refused, but kept until its team has a place in the queue.
		a.Waited, a.CanWait = waited, c.Client.SkipsSetupAfterError && time.Since(c.Arrived) < e.Ledger.Policy().QueueWait
		job, err := decide(c, c.storeWait(), func(tx *core.Tx) (*core.Job, error) { return e.enter(tx, a) })
		notYet, undecided := errors.AsType[core.NotYetError](err)
		if !undecided {
			return job, err
		}
		ctx, cancel := context.WithTimeout(c.Ctx, 2*e.Ledger.Policy().Lease)
		_ = e.Ledger.Await(ctx, store.AnyKey, notYet.Settled) // The next application is answered either way.
		cancel()
	}
}

// hasteWithin is well inside the 5 s after which the least patient client gives up.
const hasteWithin = 2 * time.Second

// admitInHaste gives an admission a moment only.
func (e *Engine) admitInHaste(c *Call, p *Plan) (*core.Job, error) {
	hasty := *c
	var cancel context.CancelFunc
	hasty.Ctx, cancel = context.WithTimeout(c.Ctx, hasteWithin)
	defer cancel()
	return e.admit(&hasty, p)
}

func (e *Engine) enter(tx *core.Tx, a core.Application) (*core.Job, error) {
	if tx.Drained(a.Job.VMID) || (tx.Draining() && a.Job.Claims()) {
		return nil, nil
	}
	defer e.schedule(tx)
	return tx.Admit(a)
}

// admitWithNewID picks an ID and claims it in one commit, so that a refusal leaves nothing reserved.
func (e *Engine) admitWithNewID(c *Call, p *Plan) (*core.Job, error) {
	select {
	case e.choosing <- struct{}{}:
		defer func() { <-e.choosing }()
	case <-c.Ctx.Done():
		return nil, c.Ctx.Err()
	}
	withID := func(vmid int) (*Plan, pve.Request) {
		chosen, request := new(*p), c.Request()
		chosen.Job.VMID, request.Target = vmid, c.Target.With(p.IDParam, strconv.Itoa(vmid)).Target()
		chosen.Job.Take(core.GuestLock(vmid), core.Exclusive)
		return chosen, request
	}
	search, err := e.newSearch(c, 0)
	for err == nil {
		if err = skipGuests(c, &search); err != nil {
			break
		}
		original := ReadFresh(c, func(v core.View) int { return v.UnansweredID(p.Job.Digest) })
		vmid := cmp.Or(original, Read(c, func(v core.View) int { return v.Pick(search) }))
		if vmid == 0 {
			return decide(c, c.storeWait(), func(tx *core.Tx) (*core.Job, error) { return nil, tx.Exhausted(search) })
		}
		chosen, request := withID(vmid)
		var a core.Application
		if a, err = e.application(c, chosen, request); err != nil {
			break
		}
		if a.Exists && original == 0 {
			search.Misses = append(search.Misses, vmid)
			continue
		}
		var job *core.Job
		job, err = decide(c, c.storeWait(), func(tx *core.Tx) (*core.Job, error) {
			if original == 0 {
				if tx.Job(a.Job.ID) == nil && !tx.Available(vmid) {
					return nil, errOutpaced
				}
				tx.NoteSearch(search, vmid)
			}
			return e.enter(tx, a)
		})
		if !errors.Is(err, errOutpaced) {
			return job, err
		}
		err = nil
	}
	return nil, err
}

var errOutpaced = errors.New("another request took the ID first")

// NoteError remembers that a request for a new guest got a 5xx.
func (e *Engine) NoteError(c *Call, vmid int) {
	e.Ledger.Later(func(tx *core.Tx) { tx.NoteError(vmid, c.Caller) })
}
