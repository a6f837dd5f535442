package engine

import (
	"context"
	"sync/atomic"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// run is the goroutine for one spell of ownership.
type run struct {
	spell  core.Run
	cancel context.CancelFunc
	// final is Proxmox's reply, if the attempt ended with one and not with a task.
	final atomic.Pointer[pve.Reply]
}

func (r *run) reply() *pve.Reply {
	if r == nil {
		return nil
	}
	return r.final.Load()
}

// begin starts the attempt for a job that this replica owns, unless that has been done.
// A spell stays in the map until it is over, so no request is sent twice.
func (e *Engine) begin(job *core.Job) *run {
	e.mu.Lock()
	defer e.mu.Unlock()
	spell := job.Run()
	if e.runs[spell] == nil && e.life.Err() == nil {
		ctx, cancel := context.WithCancel(e.life)
		r := &run{spell: spell, cancel: cancel}
		e.runs[spell] = r
		e.wg.Go(func() { e.attempt(ctx, job, r) })
	}
	return e.runs[spell]
}

// supervise follows the records. It runs the jobs that have no waiter to run them,
// and starts those whose locks another replica has freed.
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

// unattended ends the runs whose spell is over, and returns the jobs that need one.
func (e *Engine) unattended() []*core.Job {
	e.mu.Lock()
	defer e.mu.Unlock()
	return store.Read(e.Ledger, func(v core.View) (jobs []*core.Job) {
		for spell, r := range e.runs {
			if v.Owned(spell, e.Ledger.Replica()) == nil {
				r.cancel()
				delete(e.runs, spell)
			}
		}
		for j := range v.Started() {
			if j.Owner == e.Ledger.Replica() && e.runs[j.Run()] == nil && (j.TaskID != "" || j.TakenOver) {
				jobs = append(jobs, j)
			}
		}
		return jobs
	})
}
