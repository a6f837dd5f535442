package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// A question is asked at each tick at first, and ever less often as it stays open, down to once in slowestProbe.
	slowestProbe = 2 * time.Second
	probeWithin  = 10 * time.Second
)

// probes has, for each question that is open, whether it is being asked or is not worth asking again.
type probes map[string]*probe

type probe struct {
	opened, asked time.Time
	busy          atomic.Bool
}

// question asks Proxmox about something that jobs wait for, as one of them. It reports whether to ask again.
type question struct {
	asker *core.Job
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
				a, _ := e.attemptAt(q.asker) // Without a credential it gets a refusal, and then its turn, to fail with the reason.
				again = q.ask(ctx, a)
			})
		}
	}
}

func (e *Engine) questions(v core.View) map[string]question {
	open := map[string]question{}
	for _, o := range v.Obstacles() {
		open[fmt.Sprint(o.Holder.Lock, o.Holder.Reason, o.Holder.Since)] = question{o.Waiter, func(ctx context.Context, a *Attempt) bool {
			now := a.lookAt(ctx, o.Holder)
			if now == nil || *now != *o.Holder {
				e.Ledger.Later(func(tx *core.Tx) {
					if now == nil {
						tx.Lift(o.Holder)
					} else {
						tx.Renew(*now)
					}
					e.schedule(tx)
				})
			}
			return true
		}}
	}
	for j := range v.Started() {
		for _, lender := range v.Lenders(j) {
			open[j.ID+lender.Login] = question{lender, func(ctx context.Context, a *Attempt) bool {
				task, _ := pve.ParseUPID(j.Task())
				_, err := a.Proxmox.TaskExit(ctx, task)
				if err == nil {
					e.lend(j, a.Proxmox)
				}
				return pve.Unanswered(err) // A refusal would only come again.
			}}
		}
	}
	return open
}
