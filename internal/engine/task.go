package engine

import (
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// Task returns the job with this task ID, or nil if Proxmox should answer for the task.
func (e *Engine) Task(c *Call, task pve.UPID) *job.Job {
	if !task.Issued() && e.byTask[task.Type] == nil {
		return nil
	}
	j, err := e.Ledger.JobByTask(c.Ctx, c.Item)
	if err != nil && task.Issued() { // The store is down, so report the task as still running.
		return &job.Job{State: job.Queued}
	}
	return j
}

// Polled notes that an authorised caller has asked about a job.
func (e *Engine) Polled(c *Call, j *job.Job) {
	e.takePollersTicket(c, j)
	e.noteWatching(c, j)
	if j.Control.Parked && j.Asked.Caller == c.Caller {
		e.unpark(j)
	}
}

// PolledList notes that a client is looking for its task in a node's list.
func (e *Engine) PolledList(c *Call) error {
	parked := ReadFresh(c, func(v core.View) []*job.Job { return v.AwaitedInList(c.Caller, c.Client.Name, c.Guest.Node) })
	if len(parked) == 0 {
		return nil
	}
	err := c.Verify()
	if err == nil {
		e.unpark(parked...)
	}
	return err
}

func (e *Engine) unpark(jobs ...*job.Job) {
	e.Ledger.Later(func(tx *core.Tx) {
		for _, job := range jobs {
			tx.Unpark(job.ID, "its client has asked about it")
		}
		e.schedule(tx)
	})
}

// ToldResult notes that a caller is being told how a job ended.
func (e *Engine) ToldResult(c *Call, j *job.Job) {
	if j.OwedResult() && j.Asked.Caller == c.Caller {
		e.Ledger.NoteSeen(j.ID)
	}
	if h := Read(c, func(v core.View) *ids.Hold { return v.IDs().Unseen(j.Asked.VMID, c.Caller) }); h != nil && h.Job == j.ID && j.End.Outcome != job.OutcomeUnknown {
		e.SawGone(c, j.Asked.VMID)
	}
}

// StopTask cancels a queued job, or stops its present attempt and forbids another.
func (e *Engine) StopTask(c *Call) (*pve.Reply, error) {
	task, err := decide(c, c.storeWait(), func(tx *core.Tx) (string, error) {
		job := tx.JobByTask(c.Item)
		if job == nil || job.Step().Undo { // An undo that was stopped would leave a stray guest.
			return "", nil
		}
		tx.Cancel(job.ID, "stopped by "+c.Caller)
		e.schedule(tx)
		return job.Task(), nil
	})
	if running, ok := pve.ParseUPID(task); ok && err == nil {
		return c.Proxmox.StopTask(c.Ctx, running)
	}
	return pve.Success[*string](nil), err
}
