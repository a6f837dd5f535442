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
	// start makes call i, and returns its task if it has one.
	start func(ctx context.Context, c *client, i int, seeded string) (upid string, err error)
	// makesGuests means that the calls that succeed, and only those, leave a new guest.
	makesGuests bool
	// warmUp is the size of a batch that goes first, and is not timed.
	warmUp int
}

// batch is how a run went.
type batch struct {
	// took is the time until the last call ended, and mean the average over all.
	took, mean time.Duration
	failed     int
	// beaten means that the run was given up, because another had ended without a failure.
	beaten bool
	// polls counts the reads of tasks that reached Proxmox.
	polls int
}

func (b batch) String() string {
	switch {
	case b.failed > 0:
		return fmt.Sprintf("%d fail", b.failed)
	case b.beaten:
		return "slower"
	}
	return seconds(b.took)
}

// run makes the calls, so many at once. If they are gated, pvegate starts cold and has those settings.
func (l *lab) run(ctx context.Context, w work, atOnce int, gated bool, settings string) (b batch, err error) {
	sim, err := l.simulate(w.timings, w.storage, pvesim.Storage{ID: "local"}, pvesim.Storage{ID: "other", Type: "lvmthin"})
	if err != nil {
		return b, err
	}
	defer sim.Close()
	seeded := make([]string, w.warmUp+w.n)
	for i := 0; w.seed != nil && i < len(seeded); i++ {
		seeded[i] = w.seed(sim, i)
	}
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
		return c.await(ctx, upid, pollEvery)
	}
	if err := together(w.warmUp, atOnce, func(i int) error { return call(w.n + i) }); err != nil {
		return b, err
	}

	var mu sync.Mutex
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
		return err
	})
	b.took, b.polls = time.Since(began), sim.Count(pvesim.RouteTaskLog)+sim.Count(pvesim.RouteTaskStatus)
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
		if err := sleep(ctx, pollEvery); err != nil {
			return err
		}
	}
}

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
		} else if err == nil && r.direct[i].failed == 0 {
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
		if run.failed == 0 && !run.beaten && (best == 0 || run.took < best) {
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
