package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// fairness times one caller's clone on an idle lane, and then behind another's batch.
func (l *lab) fairness(ctx context.Context) ([]line, error) {
	const ahead, lone = 200, firstID - 1
	sim, err := l.simulate(pvesim.Real(), healthy)
	if err != nil {
		return nil, err
	}
	defer sim.Close()
	bulk, _, done, err := l.reach(ctx, sim.proxmox, true, answerAtOnce)
	if err != nil {
		return nil, err
	}
	defer done()
	other := *bulk
	other.token = sim.AddToken("root@pam!other", false).Header()

	began := time.Now()
	if err := other.clone(ctx, lone-1); err != nil {
		return nil, err
	}
	idle := time.Since(began)
	if err := together(ahead, 32, func(i int) error { _, err := bulk.startClone(ctx, firstID+i, ""); return err }); err != nil {
		return nil, err
	}
	// Asking just after a start is the worst moment: a whole turn is still to pass.
	before := sim.Stats().Tasks
	if err := sim.WaitFor(ctx, func() bool { return sim.Stats().Tasks > before }); err != nil {
		return nil, err
	}
	before, began = sim.Stats().Tasks, time.Now()
	if err := other.clone(ctx, lone); err != nil {
		return nil, err
	}
	behind := time.Since(began)
	place := slices.IndexFunc(sim.Tasks(), func(t pvesim.Task) bool { return t.VMID == lone }) - before + 1
	return []line{{
		work: fmt.Sprintf("one clone behind another caller's %d", ahead), pvegate: fmt.Sprintf("start number %d, done in %s", place, seconds(behind)),
		beside: "idle lane " + seconds(idle), ratio: fmt.Sprintf("%.2fx", behind.Seconds()/idle.Seconds()),
		target: "one of the next two started", met: place == 1 || place == 2,
	}}, nil
}

// handoff times the gap between turns, on shared storage because it takes one turn at a time.
func (l *lab) handoff(ctx context.Context) ([]line, error) {
	embedded, err := l.handoffOn(ctx, "embedded store", 1, "")
	if err != nil {
		return nil, err
	}
	redis, setting, err := l.redis(ctx)
	if err != nil {
		return nil, err
	}
	defer redis.stop()
	shared, err := l.handoffOn(ctx, "from one replica to another", 2, setting)
	if err != nil {
		return nil, err
	}
	return []line{embedded, shared}, nil
}

func (l *lab) handoffOn(ctx context.Context, name string, replicas int, settings string) (line, error) {
	const clones = 41
	storage := pvesim.Storage{ID: "shared", Type: "rbd", Allocate: healthy.Allocate, Copy: time.Second}
	sim, err := l.simulate(pvesim.Real(), storage)
	if err != nil {
		return line{}, err
	}
	defer sim.Close()
	reads := watchLogReads(sim.Sim)
	var clients []*client
	for range replicas {
		c, _, done, err := l.reach(ctx, sim.proxmox, true, settings)
		if err != nil {
			return line{}, err
		}
		defer done()
		clients = append(clients, c)
	}
	// A held request is sent by the replica that holds it, so clients that arrive by turns make the replicas alternate.
	if err := together(clones, clones, func(i int) error {
		_ = sleep(ctx, time.Duration(i)*storage.Allocate/4)
		return clients[i%replicas].clone(ctx, firstID+i)
	}); err != nil {
		return line{}, err
	}

	var sinceSeen, sinceEnd []time.Duration
	tasks := sim.Tasks()
	for i, next := range tasks[1:] {
		if replicas == 1 || (next.VMID-tasks[i].VMID)%replicas != 0 {
			sinceSeen = append(sinceSeen, next.Started.Sub(reads.sawCopying(tasks[i])))
			sinceEnd = append(sinceEnd, next.Started.Sub(tasks[i].Started)-sim.Timings().TaskStart-storage.Allocate)
		}
	}
	if len(sinceSeen) == 0 {
		return line{}, errors.New("no turn passed between replicas")
	}
	return line{
		work:    "next start after a turn's end is seen, " + name,
		pvegate: fmt.Sprintf("median %s, worst %s of %d", millis(median(sinceSeen)), millis(slices.Max(sinceSeen)), len(sinceSeen)),
		beside:  fmt.Sprintf("after the lock is free: median %s, worst %s", millis(median(sinceEnd)), millis(slices.Max(sinceEnd))),
		target:  "within 100 ms", met: slices.Max(sinceSeen) <= 100*time.Millisecond,
	}, nil
}

// logReads holds when each task's log was last asked for, by the first line wanted.
type logReads struct {
	mu    sync.Mutex
	times map[string]map[int]time.Time
}

func watchLogReads(sim *pvesim.Sim) *logReads {
	reads := &logReads{times: map[string]map[int]time.Time{}}
	sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if upid := r.Params["upid"]; r.Is(pvesim.RouteTaskLog) {
			start, _ := strconv.Atoi(r.Params["start"])
			reads.mu.Lock()
			defer reads.mu.Unlock()
			if reads.times[upid] == nil {
				reads.times[upid] = map[int]time.Time{}
			}
			reads.times[upid][start] = time.Now()
		}
		return pvesim.Pass
	})
	return reads
}

// sawCopying is the time of the read that brought pvegate the line which ends the turn.
func (r *logReads) sawCopying(task pvesim.Task) (last time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	allocated := slices.IndexFunc(task.Log, func(line string) bool { return strings.HasPrefix(line, "allocated target volume") })
	for start, at := range r.times[task.UPID] {
		if start <= allocated && at.After(last) {
			last = at
		}
	}
	return last
}
