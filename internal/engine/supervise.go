package engine

import (
	"context"
	"sync/atomic"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// runner is the goroutine for one job.Run.
type runner struct {
	run    job.Run
	cancel context.CancelFunc
	// final is Proxmox's reply, if the attempt ended with one and not with a task.
	final atomic.Pointer[pve.Reply]
	// polled receives the exit status that a client's poll has read. wanted signals that another job waits for this one.
	polled chan string
	wanted chan struct{}
}

func (r *runner) tell(exit string) {
	select {
	case r.polled <- exit:
	default: // The runner is not listening or is behind. It will poll for itself.
	}
}

func (r *runner) want() {
	select {
	case r.wanted <- struct{}{}:
	default: // It has been told.
	}
}

func (e *Engine) runnerOf(run job.Run) *runner {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.runners[run]
}

func (r *runner) reply() *pve.Reply {
	if r == nil {
		return nil
	}
	return r.final.Load()
}

// begin starts the attempt for a job that this replica owns, unless that has been done.
// A runner stays in the map until its run is over, so no request is sent twice.
func (e *Engine) begin(job *job.Job) *runner {
	e.mu.Lock()
	defer e.mu.Unlock()
	run := job.Run()
	if e.runners[run] == nil && e.life.Err() == nil {
		ctx, cancel := context.WithCancel(e.life)
		r := &runner{run: run, cancel: cancel, polled: make(chan string, 4), wanted: make(chan struct{}, 1)}
		e.runners[run] = r
		e.wg.Go(func() { e.attempt(ctx, job, r) })
	}
	return e.runners[run]
}

// supervise wakes on every change to the records. It runs the jobs whose client is no longer waiting, and starts
// those whose locks another replica has freed.
func (e *Engine) supervise() {
	changed, stop := e.Ledger.Watch(store.AnyKey)
	defer stop()
	for {
		for _, job := range e.unattended() {
			e.begin(job)
		}
		if store.Read(e.Ledger, func(v core.View) bool { return v.HasWorkFor(e.Ledger.Replica(), e.takesWork()) }) {
			_ = e.Ledger.Do(e.life, e.schedule) // It fails only when stopping.
		}
		select {
		case <-changed:
		case <-e.life.Done():
			return
		}
	}
}

// unattended stops the runners whose run is over, and returns the jobs that need one.
func (e *Engine) unattended() []*job.Job {
	e.mu.Lock()
	defer e.mu.Unlock()
	return store.Read(e.Ledger, func(v core.View) (jobs []*job.Job) {
		for run, r := range e.runners {
			if j := v.Owned(run, e.Ledger.Replica()); j == nil {
				r.cancel()
				delete(e.runners, run)
			} else if j.Asked.Immediate && v.Locks().Awaited(j) {
				r.want()
			}
		}
		for j := range v.Started() {
			if j.Attempt.Owner == e.Ledger.Replica() && e.runners[j.Run()] == nil && (j.Reply.HasTask() || j.Attempt.TakenOver) {
				jobs = append(jobs, j)
			}
		}
		return jobs
	})
}
