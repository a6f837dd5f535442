package engine

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/upstream"
)

const (
	// slowAfter is when other replicas are told of a call that is still unanswered. Most are over before, and cost the store nothing.
	slowAfter = time.Second
	// awaitedFor covers a task's wait for a lock, and the pause between two polls of the slowest client.
	awaitedFor = 25 * time.Second
	// maxKeptBody bounds the memory of calls that no queue counts. A larger one is watched, but never repeated.
	maxKeptBody = 4 << 10
)

// sentAtOnce is what this replica knows of calls that it sent at once, and the store does not.
type sentAtOnce struct {
	mu sync.Mutex
	// inFlight has the guests with an unanswered call, and says whether the store has been told.
	inFlight map[int]bool
	// ended has, by guest, the tasks of such calls that have been seen to end. The store hears with the next commit.
	ended map[int]string
}

// SendAtOnce sends a call that needs nothing but its guest, if that is idle. It returns nil
// if the call must be submitted after all: the guest is in use, Proxmox's refusal can be cured, or its reply was lost.
func (e *Engine) SendAtOnce(c *Call, p *Plan) *Result {
	vmid := p.Job.VMID
	if _, down := e.Ledger.Health(); down != nil {
		unsent := func(j *core.Job) bool { return j.State != core.Running }
		switch {
		case p.Job.Emergency:
			return new(e.passEmergency(c, p))
		case slices.ContainsFunc(Read(c, func(v core.View) []*core.Job { return v.Writes(vmid) }), unsent):
			return nil
		}
		return new(Pass)
	}
	if !e.atOnce.beginCall(vmid) {
		return nil
	}
	defer e.endCall(vmid)
	if !Read(c, func(v core.View) bool { return v.Idle(vmid) && !slices.ContainsFunc(p.Job.Locks, v.Contested) }) {
		return nil
	}
	if e.Ledger.Shared() {
		slow := time.AfterFunc(slowAfter, contain.Func(func() { e.Ledger.Later(func(tx *core.Tx) { e.atOnce.announce(tx, vmid) }) }))
		defer slow.Stop()
	}
	if lastEnded := e.prepare(c, p); !lastEnded {
		return nil
	}
	job, request := p.Job, c.Request()
	job.Created = e.Ledger.Now()
	reply, err := c.Proxmox.Do(c.Ctx, request)
	lost := err != nil && pve.StatusOf(err) == 0 && !errors.Is(err, upstream.ErrNotSent)
	switch relayLost := err == nil && pve.RelayFailed(reply.Status) && reply.Status != pve.StatusUnreachable; {
	case (lost || relayLost) && !job.Taskless() && c.Ctx.Err() == nil:
		p.Notes.Lost = job.Created
		return nil
	case lost:
		return new(Fail(errors.Join(ErrReplyLost, err)))
	case err != nil:
		return new(Fail(err))
	}
	if task, started := reply.Task(); started && !p.Untracked {
		if job.NoRepeat = len(request.Body) > maxKeptBody; job.NoRepeat {
			request.Body = nil
		}
		job.Sealed = e.sealCall(c, p, request)
		p.Job.TaskID = task
		_, err = decide(c, 0, func(tx *core.Tx) (bool, error) { // The task has started, whether or not the store hears of it.
			e.atOnce.forgetEnded(tx)
			tx.KeepSentAtOnce(job, task)
			e.schedule(tx)
			return true, nil
		})
		if err == nil {
			c.Unrecorded = nil
		}
	} else if started {
		p.Job.TaskID = task
	} else if reply.Status == http.StatusInternalServerError {
		a := &Attempt{engine: e, kind: e.KindOf(&job), Job: &job, Payload: Payload{Notes: p.Notes}, Reply: reply}
		if a.curable(reply.Reason) || (p.ErrorAsTask && !pve.SaysMissing(reply.Reason)) {
			p.Notes.Refusal = reply.Reason
			return nil
		}
	}
	return new(Answer(reply, nil))
}

// ErrReplyLost is the error for a write that may or may not have run.
const ErrReplyLost = core.RefusalError("Proxmox's reply was lost, so the outcome is unknown")

// curable reports whether a job might get past an error.
func (a *Attempt) curable(text string) bool {
	switch result := a.meaning(text); result {
	case core.StorageTimeout:
		return a.Job.Repeatable
	case GuestBusy, MaybeBusy:
		policy := a.engine.Ledger.Policy()
		return policy.GuestWait > 0 && !policy.Client(a.Job.Client).Person
	default:
		return result == core.Transient || result == NoQuorum
	}
}

// RunningAtOnce returns the last call that was sent at once to a guest, if its task has not ended.
func (e *Engine) RunningAtOnce(c *Call, vmid int) *core.Job {
	if e.lastTaskEnded(c, vmid) {
		return nil
	}
	return Read(c, func(v core.View) *core.Job { return v.SentAtOnce(vmid) })
}

// lastTaskEnded reports whether the last call sent at once to a guest is over. It asks Proxmox only if no client's
// poll has shown that. A failure that it finds is left alone: the client may have read it elsewhere, and acted on it.
func (e *Engine) lastTaskEnded(c *Call, vmid int) bool {
	job := Read(c, func(v core.View) *core.Job { return v.SentAtOnce(vmid) })
	if job == nil || e.atOnce.hasEnded(job) {
		return true
	}
	a, _ := e.attemptAt(job) // If it does not open, the read is refused.
	task, _ := pve.ParseUPID(job.TaskID)
	ctx, cancel := context.WithTimeout(c.Ctx, time.Second) // A dead node must cost the next call no second wait.
	defer cancel()
	exit, err := a.Proxmox.TaskExit(ctx, task)
	switch {
	case err == nil && exit == "":
		return false
	case pve.Unanswered(err) && job.Node == c.Guest.Node:
		return false
	}
	// Proxmox may also have refused to say, which nothing would cure. Or the node
	// is silent and the caller looks for the guest on another, so it has been moved away.
	e.noteEnded(job, exit)
	return true
}

// PollSentAtOnce answers a client that asks about the task of a call sent at once. It returns nil for any other task.
// If the task has failed in a way that a repeat can cure, and its owner is still waiting for the result,
// the call becomes a job, and reads as still running.
func (e *Engine) PollSentAtOnce(c *Call, task pve.UPID) *Result {
	vmid, _ := pve.ParseVMID(task.ID)
	job := Read(c, func(v core.View) *core.Job { return v.SentAtOnce(vmid) })
	if job == nil || job.TaskID != c.Item {
		return nil
	}
	reply, err := c.Proxmox.Do(c.Ctx, c.Request())
	if err != nil {
		return new(Fail(err))
	}
	status, _ := pve.Decode[pve.Params](reply)
	exit := status.Data["exitstatus"]
	if exit == "" {
		return new(Answer(reply, nil))
	}
	awaited := job.Caller == c.Caller && e.Ledger.Now().Sub(job.Created) < awaitedFor
	if a, _ := e.attemptAt(job); awaited && !job.NoRepeat && !e.atOnce.hasEnded(job) && a.curable(exit) {
		watched, _ := decide(c, 0, func(tx *core.Tx) (bool, error) {
			if d := tx.SentAtOnce(vmid); d != nil && d.ID == job.ID && c.Ctx.Err() == nil {
				tx.StartWatching(vmid)
				e.schedule(tx)
			}
			return tx.Job(job.ID) != nil, nil
		})
		if running := task.Task(); watched {
			running.UPID, running.Status = c.Item, "running"
			return new(Answer(pve.Success(running), nil))
		}
	}
	e.noteEnded(job, exit)
	return new(Answer(reply, nil))
}

// beginCall reports false if the guest already has a call in flight.
func (p *sentAtOnce) beginCall(vmid int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, flying := p.inFlight[vmid]; flying {
		return false
	}
	p.inFlight[vmid] = false
	return true
}

func (e *Engine) endCall(vmid int) {
	e.atOnce.mu.Lock()
	defer e.atOnce.mu.Unlock()
	if e.atOnce.inFlight[vmid] {
		e.Ledger.Later(func(tx *core.Tx) {
			tx.Lift(core.InFlightOn(vmid, tx.Replica))
			e.schedule(tx)
		})
	}
	delete(e.atOnce.inFlight, vmid)
}

// announce makes jobs wait for the call that is in flight on a guest, if there is one.
func (p *sentAtOnce) announce(tx *core.Tx, vmid int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, flying := p.inFlight[vmid]; flying {
		p.inFlight[vmid] = true
		tx.NoteInFlight(vmid)
	}
}

// forgetEnded tells the store of the tasks that have been seen to end.
func (p *sentAtOnce) forgetEnded(tx *core.Tx) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.ended, func(vmid int, task string) bool {
		j := tx.SentAtOnce(vmid)
		return j == nil || j.TaskID != task
	})
	tx.Forget(p.ended)
}

// noteEnded takes the task of a call sent at once for over, and tells the history its exit status if that is known.
func (e *Engine) noteEnded(job *core.Job, exit string) {
	e.atOnce.mu.Lock()
	defer e.atOnce.mu.Unlock()
	if exit != "" && e.atOnce.ended[job.VMID] != job.TaskID {
		call := *job
		if call.Sealed, call.Exit, call.Ended = nil, exit, e.Ledger.Now(); !pve.Succeeded(exit) {
			call.Cause = core.ByProxmox
		}
		e.Ledger.Note(call)
	}
	e.atOnce.ended[job.VMID] = job.TaskID
}

func (p *sentAtOnce) hasEnded(job *core.Job) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ended[job.VMID] == job.TaskID
}
