package engine

import (
	"context"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// tick is how late a backoff or an overlong turn may end.
	tick        = 250 * time.Millisecond
	upkeepEvery = time.Second
	probeWithin = 10 * time.Second
)

// keepUp lets time pass for the rules. Every batch ends with scheduling and, if
// due, a renewal of the lease.
func (d *Dispatcher) keepUp() {
	var lastUpkeep time.Time
	var probing sync.Map
	for ok := true; ok; ok = sleep(d.life, min(tick, d.ledger.Policy().Lease/8)) {
		if time.Since(lastUpkeep) < upkeepEvery {
			if store.Read(d.ledger, core.View.Unfinished) > 0 {
				_ = d.ledger.Do(d.life, d.reap) // It fails only when stopping.
			}
			continue
		}
		lastUpkeep = time.Now()
		_ = d.ledger.Do(d.life, func(tx *core.Tx) {
			d.reap(tx)
			tx.Upkeep()
		})
		for node, job := range store.Read(d.ledger, core.View.Stranded) {
			if _, busy := probing.LoadOrStore(node, true); !busy {
				d.wg.Go(func() {
					defer probing.Delete(node)
					d.probe(job)
				})
			}
		}
	}
}

// reap holds back after an outage of the store, in which every lease lapses:
// the other replicas are probably alive, and need a moment to renew.
func (d *Dispatcher) reap(tx *core.Tx) {
	steady, err := d.ledger.Health()
	if alone := !d.ledger.Shared(); alone || (err == nil && steady > tx.Policy.Lease/2) {
		tx.Reap(alone)
	}
}

// probe asks a node that is down whether it is back, without taking a turn.
func (d *Dispatcher) probe(job *core.Job) {
	ctx, cancel := context.WithTimeout(d.life, probeWithin)
	defer cancel()
	// A job that does not unseal must get its turn too, to fail with that reason.
	if order, err := d.unseal(job); err == nil {
		// A node's proxy can answer while its daemon, which runs the job, is down.
		task, _ := pve.ParseUPID(job.Spare)
		err = d.client(order).AwaitDaemon(ctx, task)
		if status := pve.StatusOf(err); err != nil && (status == 0 || pve.RelayFailed(status)) {
			return
		}
	}
	d.ledger.Later(func(tx *core.Tx) { tx.NodeUp(job.Node) })
}
