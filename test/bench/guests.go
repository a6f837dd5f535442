package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/redis"
)

// guests measures the order of calls on one guest: what it costs when nothing waits, and how soon a wait ends.
func (l *lab) guests(ctx context.Context) ([]line, error) {
	lines, err := l.idleWrites(ctx)
	if err == nil {
		var added line
		added, err = l.idleDelay(ctx)
		lines = append(lines, added)
	}
	for _, bypass := range []bool{false, true} {
		if err != nil {
			break
		}
		var waited line
		waited, err = l.waitingWrites(ctx, bypass)
		lines = append(lines, waited)
	}
	return lines, err
}

func (c *client) write(ctx context.Context, method string, vmid int, path, form string) (upid string, err error) {
	return call[string](ctx, c, method, fmt.Sprintf("nodes/%s/qemu/%d/%s", c.node, vmid, path), form)
}

// idleWrites runs on Redis, where another process can read how many commits there have been.
func (l *lab) idleWrites(ctx context.Context) (lines []line, err error) {
	const writes, upkeep = 200, 10 // A replica's own upkeep commits about once a second.
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return nil, err
	}
	defer sim.Close()
	sim.SeedGuests(node, firstID, writes+1)
	server, setting, err := l.redis(ctx)
	if err != nil {
		return nil, err
	}
	defer server.stop()
	c, _, done, err := l.reach(ctx, sim.proxmox, true, setting)
	if err != nil {
		return nil, err
	}
	defer done()
	records, err := redis.Open(ctx, redis.Options{URL: strings.Fields(setting)[1]})
	if err != nil {
		return nil, err
	}
	defer records.Close()

	if _, err := c.write(ctx, http.MethodPut, firstID+writes, "config", "description=known"); err != nil {
		return nil, err
	}
	_ = sleep(ctx, time.Second) // For what a new caller sets off, such as the check of quorum.
	for _, w := range []struct {
		name, method, path, form string
		tasks                    int
	}{
		{"config write", http.MethodPut, "config", "cores=2", 0},
		{"start", http.MethodPost, "status/start", "", writes},
	} {
		calls := sim.Stats().Total()
		before, err := records.Since(ctx, store.Version{})
		var times []time.Duration
		for i := 0; i < writes && err == nil; i++ {
			began := time.Now()
			_, err = c.write(ctx, w.method, firstID+i, w.path, w.form)
			times = append(times, time.Since(began))
		}
		if err != nil {
			return nil, err
		}
		_ = sleep(ctx, 3*time.Second) // Polls and commits that follow an answer count too.
		after, err := records.Since(ctx, store.Version{})
		if err != nil {
			return nil, err
		}
		commits, calls := int(after.Version.Rev-before.Version.Rev), sim.Stats().Total()-calls
		lines = append(lines, line{
			work:    fmt.Sprintf("%s on each of %d idle guests", w.name, writes),
			pvegate: fmt.Sprintf("%d commits, %d calls, median %s", commits, calls, millis(median(times))),
			beside:  fmt.Sprintf("direct %d calls, with one poll of each task", writes+w.tasks),
			target:  "a commit each to send it, for its task, for its answer and for its end, and no extra call",
			met:     commits <= 3*writes+w.tasks+upkeep && calls <= writes+w.tasks,
		})
	}
	return lines, nil
}

// idleDelay times writes to idle guests on the embedded store, in turn with the same writes sent direct.
func (l *lab) idleDelay(ctx context.Context) (line, error) {
	const writes = 200
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return line{}, err
	}
	defer sim.Close()
	sim.SeedGuests(node, firstID, writes)
	gated, _, done, err := l.reach(ctx, sim.proxmox, true, "")
	if err != nil {
		return line{}, err
	}
	defer done()
	direct, err := sim.connect()
	if err != nil {
		return line{}, err
	}
	defer direct.CloseIdleConnections()
	times := map[*client][]time.Duration{}
	for i := range writes {
		for _, c := range []*client{direct, gated} {
			began := time.Now()
			if _, err := c.write(ctx, http.MethodPut, firstID+i, "config", "cores=2"); err != nil {
				return line{}, err
			}
			times[c] = append(times[c], time.Since(began))
		}
	}
	return line{
		work:    "config write on an idle guest, embedded store",
		pvegate: fmt.Sprintf("median %s of %d", millis(median(times[gated])), writes),
		beside:  "direct " + millis(median(times[direct])),
		target:  "adds under 5 ms", met: median(times[gated])-median(times[direct]) < 5*time.Millisecond,
	}, nil
}

// waitingWrites sends config writes to a guest that a snapshot has locked, and nobody else polls.
func (l *lab) waitingWrites(ctx context.Context, bypass bool) (line, error) {
	const rounds = 10
	sim, err := l.simulate(pvesim.Real(), healthy)
	if err != nil {
		return line{}, err
	}
	defer sim.Close()
	sim.SeedGuests(node, firstID, rounds)
	c, _, done, err := l.reach(ctx, sim.proxmox, true, "")
	if err != nil {
		return line{}, err
	}
	defer done()
	first, name := c, "its own earlier call"
	if bypass {
		name = "a task that bypassed pvegate"
		if first, err = sim.connect(); err != nil {
			return line{}, err
		}
		defer first.CloseIdleConnections()
	}
	var mu sync.Mutex
	var reads []time.Time
	var sent time.Time
	sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		mu.Lock()
		defer mu.Unlock()
		if r.Is(pvesim.RoutePutConfig) {
			sent = time.Now()
		} else {
			reads = append(reads, time.Now())
		}
		return pvesim.Pass
	})

	var sinceSeen, sinceEnd []time.Duration
	for i := range rounds {
		release := sim.HoldWork("qmsnapshot")
		upid, err := first.write(ctx, http.MethodPost, firstID+i, "snapshot", "snapname=before")
		if err == nil {
			err = sim.WaitFor(ctx, func() bool { g, _ := sim.Guest(firstID + i); return g.Config["lock"] != "" })
		}
		time.AfterFunc(time.Second+time.Duration(i)*130*time.Millisecond, release)
		if err == nil {
			_, err = c.write(ctx, http.MethodPut, firstID+i, "config", "cores=2")
		}
		if err != nil {
			return line{}, err
		}
		task, _ := sim.Task(upid)
		mu.Lock()
		seen := sent // A repeat of the call may itself be the first look.
		if at := slices.IndexFunc(reads, task.Ended.Before); at >= 0 && reads[at].Before(sent) {
			seen = reads[at]
		}
		sinceSeen, sinceEnd = append(sinceSeen, sent.Sub(seen)), append(sinceEnd, sent.Sub(task.Ended))
		mu.Unlock()
	}
	return line{
		work:    "a waiting call is sent after its guest is seen free of " + name,
		pvegate: fmt.Sprintf("median %s, worst %s of %d", millis(median(sinceSeen)), millis(slices.Max(sinceSeen)), rounds),
		beside:  fmt.Sprintf("after the task's end: median %s, worst %s", millis(median(sinceEnd)), millis(slices.Max(sinceEnd))),
		target:  "within 200 ms", met: slices.Max(sinceSeen) <= 200*time.Millisecond,
	}, nil
}
