package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// work is a batch of like calls on one storage. Every run of it gets a cluster of its own.
type work struct {
	timings pvesim.Timings
	storage pvesim.Storage
	n       int
	// seed, if set, prepares the cluster for call i, and returns what the call must know.
	seed func(sim *cluster, i int) string
	// prepare, if set, is a call that goes direct before the timing begins.
	prepare func(ctx context.Context, c *client, i int) (upid string, err error)
	// start makes call i, and returns its task if it has one.
	start func(ctx context.Context, c *client, i int, seeded string) (upid string, err error)
	// makesGuests means that the calls that succeed, and only those, leave a new guest.
	makesGuests bool
	// leavesVolumes means that the calls are meant to make volumes which no guest has.
	leavesVolumes bool
	// warmUp is the size of a batch that goes first, and is not timed.
	warmUp int
}

// batch is how a run went.
type batch struct {
	// took is the time until the last call ended, and mean the average over all.
	took, mean time.Duration
	// ready has the time at which each call that succeeded ended, in order.
	ready []time.Duration
	// failed counts calls, and orphans the disks that they left behind.
	failed, orphans int
	// beaten means that the run was given up, because another had ended without a failure.
	beaten bool
	// polls counts the reads of tasks that reached Proxmox.
	polls int
}

func (b batch) whole() bool { return b.failed == 0 && b.orphans == 0 }

// precisely is String for a batch that may be short.
func (b batch) precisely() string {
	if b.whole() && b.took < time.Second {
		return millis(b.took)
	}
	return b.String()
}

func (b batch) String() string {
	switch {
	case b.orphans > 0:
		return fmt.Sprintf("%d fail, %d disks left", b.failed, b.orphans)
	case b.failed > 0:
		return fmt.Sprintf("%d fail", b.failed)
	case b.beaten:
		return "slower"
	}
	return seconds(b.took)
}

// setScene starts the work's cluster, and returns what each call must know.
func (l *lab) setScene(ctx context.Context, w work) (sim *cluster, seeded []string, err error) {
	sim, err = l.simulateOn(otherNodes, pvesim.Fast(), w.storage, pvesim.Storage{ID: "local"}, pvesim.Storage{ID: "other", Type: "lvmthin"}, pvesim.Storage{ID: "zfs", Type: "zfspool"})
	if err != nil {
		return nil, nil, err
	}
	seeded = make([]string, w.warmUp+w.n)
	for i := 0; w.seed != nil && i < len(seeded); i++ {
		seeded[i] = w.seed(sim, i)
	}
	c, err := sim.connect()
	if err == nil && w.prepare != nil {
		defer c.CloseIdleConnections()
		err = together(len(seeded), 1, func(i int) error {
			upid, err := w.prepare(ctx, c, i)
			if err != nil || upid == "" {
				return err
			}
			return sim.await(ctx, upid)
		})
	}
	if err != nil {
		sim.Close()
		return nil, nil, err
	}
	sim.UpdateTimings(func(t *pvesim.Timings) { *t = w.timings })
	return sim, seeded, nil
}

// run makes the calls, so many at once. If they are gated, pvegate starts cold and has those settings.
func (l *lab) run(ctx context.Context, w work, atOnce int, gated bool, settings string) (b batch, err error) {
	sim, seeded, err := l.setScene(ctx, w)
	if err != nil {
		return b, err
	}
	defer sim.Close()
	c, _, done, err := l.reach(ctx, sim.proxmox, gated, settings)
	if err != nil {
		return b, err
	}
	defer done()
	call := func(i int) error {
		upid, err := w.start(ctx, c, i, seeded[i])
		if err != nil || upid == "" {
			return err
		}
		if err := sim.await(ctx, upid); !gated {
			return err
		}
		return c.await(ctx, upid, closeLook)
	}
	if err := c.discard(ctx, "version"); err != nil { // This opens a connection, as a client's first reads would.
		return b, err
	}
	if err := together(w.warmUp, atOnce, func(i int) error { return call(w.n + i) }); err != nil {
		return b, err
	}

	var mu sync.Mutex
	strays := len(sim.Orphans())
	began := time.Now()
	err = together(w.n, atOnce, func(i int) error {
		err := call(i)
		mu.Lock()
		defer mu.Unlock()
		b.mean += time.Since(began) / time.Duration(w.n)
		if _, inProxmox := errors.AsType[taskError](err); inProxmox {
			b.failed++
			return nil
		}
		b.ready = append(b.ready, time.Since(began))
		return err
	})
	b.took, b.polls = time.Since(began), sim.Count(pvesim.RouteTaskLog)+sim.Count(pvesim.RouteTaskStatus)
	if !w.leavesVolumes && err == nil { // A run that was given up is still making disks.
		b.orphans = max(len(sim.Orphans())-strays, 0)
	}
	if made := len(sim.Created()) - w.warmUp; err == nil && w.makesGuests && made != w.n-b.failed {
		err = fmt.Errorf("%d calls ended OK on %s storage, but it has %d new guests", w.n-b.failed, w.storage.ID, made)
	}
	return b, err
}

// await is a client's polling without its requests, which would take the cores from the runs beside it.
// A client of pvegate then goes on, with real requests, until pvegate too says that the task has ended.
func (sim *cluster) await(ctx context.Context, upid string) error {
	for {
		if task, _ := sim.Task(upid); task.ExitStatus == "OK" {
			return nil
		} else if !task.Running {
			return taskError(task.ExitStatus)
		}
		if err := sleep(ctx, closeLook); err != nil {
			return err
		}
	}
}

// closeLook is how late a batch's call may be seen to have ended.
const closeLook = 10 * time.Millisecond

// race is one piece of work through pvegate, all at once, and direct at several parallelisms.
type race struct {
	gated        batch
	parallelisms []int
	direct       []batch
}

// race runs them side by side. A direct run is given up two seconds after another has ended without a failure.
func (l *lab) race(ctx context.Context, w work, parallelisms ...int) (race, error) {
	r := race{parallelisms: parallelisms, direct: make([]batch, len(parallelisms))}
	racing, giveUp := context.WithCancel(ctx)
	defer giveUp()
	err := together(len(r.direct)+1, len(r.direct)+1, func(i int) (err error) {
		if i == len(r.direct) {
			r.gated, err = l.run(ctx, w, w.n, true, "")
			return err
		}
		r.direct[i], err = l.run(racing, w, parallelisms[i], false, "")
		if err != nil && racing.Err() != nil {
			r.direct[i].beaten, err = true, ctx.Err()
		} else if err == nil && r.direct[i].whole() {
			time.AfterFunc(2*time.Second, giveUp)
		}
		return err
	})
	return r, err
}

// toBest is pvegate's time as a multiple of that of the best direct run without a failure.
func (r race) toBest() float64 {
	var best time.Duration
	for _, run := range r.direct {
		if run.whole() && !run.beaten && (best == 0 || run.took < best) {
			best = run.took
		}
	}
	return r.gated.took.Seconds() / best.Seconds()
}

func (r race) controls() string {
	var runs []string
	for i, run := range r.direct {
		runs = append(runs, fmt.Sprintf("%d: %s", r.parallelisms[i], run))
	}
	return "direct at " + strings.Join(runs, ", ")
}

// scene is one line of a row that mostly waits. Only starting is hard work, so scenes start at different times.
type scene struct {
	after time.Duration
	run   func() (line, error)
}

func play(ctx context.Context, scenes []scene) ([]line, error) {
	lines := make([]line, len(scenes))
	err := together(len(scenes), len(scenes), func(i int) (err error) {
		if err = sleep(ctx, scenes[i].after); err == nil {
			lines[i], err = scenes[i].run()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return lines, nil
}
