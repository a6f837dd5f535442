package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// A question is asked at each tick at first, and ever less often as it stays open, down to once in slowestProbe.
	slowestProbe = 2 * time.Second
	probeWithin  = 10 * time.Second
)

// probes tracks each open question by name: when it was last asked, and whether it is in flight or finished with.
type probes map[string]*probe

type probe struct {
	opened, asked time.Time
	busy          atomic.Bool
}

// question asks Proxmox about something that jobs wait for, with the credential of one of them. ask reports whether to ask again.
type question struct {
	asker *job.Job
	ask   func(context.Context, *Attempt) (again bool)
}

// probe asks each open question that is due.
func (e *Engine) probe(known probes) {
	open := store.Read(e.Ledger, e.questions)
	for name := range known {
		if _, stillOpen := open[name]; !stillOpen {
			delete(known, name)
		}
	}
	for name, q := range open {
		if known[name] == nil {
			known[name] = &probe{opened: time.Now()}
		}
		if p := known[name]; time.Since(p.asked) >= min(time.Since(p.opened)/10, slowestProbe) && !p.busy.Swap(true) {
			p.asked = time.Now()
			e.wg.Go(func() {
				ctx, cancel := context.WithTimeout(e.life, probeWithin)
				defer cancel()
				again := true // A probe that panics is made again.
				defer func() { p.busy.Store(!again) }()
				a, _ := e.attemptAt(q.asker) // If unsealing fails, the job is let through, and fails with that reason.
				again = q.ask(ctx, a)
			})
		}
	}
}

func (e *Engine) questions(v core.View) map[string]question {
	open := map[string]question{}
	for o := range v.Locks().Obstacles() {
		waiter := v.Locks().WaiterFor(o.Lock)
		if waiter == nil {
			continue
		}
		open[fmt.Sprint(o.Lock, o.Reason, o.Since)] = question{waiter, func(ctx context.Context, a *Attempt) bool {
			now := a.lookAt(ctx, o)
			if now == nil || *now != *o {
				e.Ledger.Later(func(tx *core.Tx) {
					if now == nil {
						tx.Locks().Lift(o)
					} else {
						tx.Locks().Renew(*now)
					}
					e.schedule(tx)
				})
			}
			return true
		}}
	}
	for j := range v.Started() {
		for _, witness := range v.Witnesses(j) {
			open[j.ID+witness.Asked.Login] = question{witness, func(ctx context.Context, a *Attempt) bool {
				task, _ := pve.ParseUPID(j.Task())
				exit, err := a.Proxmox.TaskExit(ctx, task)
				if exit != "" {
					e.Ledger.Later(func(tx *core.Tx) { e.sawEnd(tx, j, exit) })
				}
				return err == nil || pve.Unanswered(err) // A refusal would only come again.
			}}
		}
	}
	return open
}

func (e *Engine) sawEnd(tx *core.Tx, lockedOut *job.Job, exit string) {
	tx.SawEnd(lockedOut.ID, lockedOut.Task(), exit)
	e.schedule(tx)
}
