package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

var (
	healthy = pvesim.Storage{ID: "healthy", Type: "lvmthin", Allocate: 300 * time.Millisecond, Copy: 5 * time.Second}

	cloneStorages = []pvesim.Storage{
		healthy,
		{ID: "slow", Type: "lvmthin", Allocate: 3 * time.Second, Copy: 5 * time.Second},
		{ID: "contended", Type: "zfspool", Allocate: time.Second, Copy: 6 * time.Second, Saturates: 1, CopySlowdown: 1},
		{ID: "shared", Type: "rbd", Allocate: healthy.Allocate, Copy: healthy.Copy},
	}
	// parallelisms are those of the direct runs.
	parallelisms = []int{1, 2, 3, 5, 10}
)

// batch is how a run of clones went.
type batch struct {
	took   time.Duration
	failed int
}

func (b batch) String() string {
	if b.failed > 0 {
		return fmt.Sprintf("%d fail", b.failed)
	}
	return seconds(b.took)
}

// clones gives every run a cluster of its own, and pvegate a cold start with all clones at once.
func (l *lab) clones(ctx context.Context) ([]line, error) {
	lines := make([]line, len(cloneStorages)*len(l.batches))
	err := together(len(lines), len(lines), func(i int) error {
		s, b := i/len(l.batches), i%len(l.batches)
		storage, n := cloneStorages[s], l.batches[b]
		// Only starting is hard work, so the lines start one by one, the longest first.
		_ = sleep(ctx, time.Duration((len(l.batches)-1-b)*len(cloneStorages)+s)*10*time.Second)
		var gated batch
		direct := make([]batch, len(parallelisms))
		err := together(len(direct)+1, len(direct)+1, func(run int) (err error) {
			if run == len(direct) {
				gated, err = l.cloneBatch(ctx, storage, n, n, true)
			} else {
				direct[run], err = l.cloneBatch(ctx, storage, n, parallelisms[run], false)
			}
			return err
		})
		lines[i] = cloneLine(storage, n, gated, direct)
		return err
	})
	if err != nil {
		return nil, err
	}
	return lines, nil
}

func (l *lab) cloneBatch(ctx context.Context, storage pvesim.Storage, n, atOnce int, gated bool) (batch, error) {
	sim, err := l.simulate(pvesim.Real(), storage)
	if err != nil {
		return batch{}, err
	}
	defer sim.Close()
	c, _, done, err := l.reach(ctx, sim.proxmox, gated, "")
	if err != nil {
		return batch{}, err
	}
	defer done()
	var failed atomic.Int64
	began := time.Now()
	err = together(n, atOnce, func(i int) error {
		err := c.clone(ctx, firstID+i)
		if _, inTask := errors.AsType[taskError](err); inTask {
			failed.Add(1)
			return nil
		}
		return err
	})
	b := batch{time.Since(began), int(failed.Load())}
	if made := len(sim.Created()); err == nil && made != n-b.failed {
		err = fmt.Errorf("%d clones ended OK on %s storage, but it has %d", n-b.failed, storage.ID, made)
	}
	return b, err
}

// limit is the least time that n clones can take: every allocation in turn and
// then the last copy, or the first allocation and then all the data.
func limit(storage pvesim.Storage, n int) time.Duration {
	least := time.Duration(n)*storage.Allocate + storage.Copy
	if storage.Saturates > 0 {
		return max(least, storage.Allocate+time.Duration(n)*storage.Copy/time.Duration(storage.Saturates))
	}
	return least
}

func cloneLine(storage pvesim.Storage, n int, gated batch, direct []batch) line {
	var best time.Duration
	var runs []string
	for i, run := range direct {
		runs = append(runs, fmt.Sprintf("%d: %s", parallelisms[i], run))
		if run.failed == 0 && (best == 0 || run.took < best) {
			best = run.took
		}
	}
	least := limit(storage, n)
	toBest, toLimit := gated.took.Seconds()/best.Seconds(), gated.took.Seconds()/least.Seconds()
	return line{
		work: fmt.Sprintf("%d clones, %s storage", n, storage.ID), pvegate: gated.String(),
		beside: fmt.Sprintf("direct at %s; limit %s", strings.Join(runs, ", "), seconds(least)),
		ratio:  fmt.Sprintf("%.2fx best direct, %.2fx limit", toBest, toLimit),
		target: "no failure; at most 1.05x and 1.15x", met: gated.failed == 0 && toBest <= 1.05 && toLimit <= 1.15,
	}
}
