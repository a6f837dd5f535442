package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// pollers counts all that reaches Proxmox for one clone while 200 clients ask about it once a second.
func (l *lab) pollers(ctx context.Context) ([]line, error) {
	const pollers, copyTakes = 200, 30 * time.Second
	runs := []struct {
		pollers  int
		gated    bool
		requests int
	}{{pollers: pollers, gated: true}, {pollers: 1, gated: true}, {pollers: pollers}}
	err := together(len(runs), len(runs), func(i int) error {
		run, storage := &runs[i], healthy
		storage.Copy = copyTakes
		sim, err := l.simulate(pvesim.Real(), storage)
		if err != nil {
			return err
		}
		defer sim.Close()
		c, _, done, err := l.reach(ctx, sim.proxmox, run.gated, "")
		if err != nil {
			return err
		}
		defer done()
		upid, err := c.startClone(ctx, firstID, "")
		if err != nil {
			return err
		}
		defer func() { run.requests = sim.Stats().Total() }()
		return together(run.pollers, run.pollers, func(poller int) error {
			_ = sleep(ctx, time.Duration(poller)*time.Second/pollers)
			return c.await(ctx, upid, time.Second)
		})
	})
	if err != nil {
		return nil, err
	}
	share := 100 * float64(runs[0].requests) / float64(runs[2].requests)
	return []line{{
		work: fmt.Sprintf("%d pollers of one %.0f s clone", pollers, copyTakes.Seconds()), pvegate: fmt.Sprintf("%d upstream requests", runs[0].requests),
		beside: fmt.Sprintf("direct %d; pvegate with one poller %d", runs[2].requests, runs[1].requests),
		ratio:  fmt.Sprintf("%.1f%% of direct", share), target: "at most 2%", met: share <= 2,
	}}, nil
}

// idCost is what plain nextid takes: the calls of the first request, the most of any later one, and their median time.
type idCost struct {
	cold, warm int
	took       time.Duration
}

func (l *lab) nextID(ctx context.Context) (lines []line, err error) {
	for _, who := range []string{"root", "a token that sees none"} {
		var fewest idCost
		for i, guests := range []int{100, 1000, 10_000} {
			gated, err := l.askForIDs(ctx, guests, who != "root", true)
			if err != nil {
				return nil, err
			}
			direct, err := l.askForIDs(ctx, guests, who != "root", false)
			if err != nil {
				return nil, err
			}
			if i == 0 {
				fewest = gated
			}
			lines = append(lines, line{
				work:    fmt.Sprintf("nextid, %d guests, %s", guests, who),
				pvegate: fmt.Sprintf("%d calls (%d when cold), %s", gated.warm, gated.cold, millis(gated.took)),
				beside:  fmt.Sprintf("direct %d call, %d µs", direct.warm, direct.took.Microseconds()),
				ratio:   fmt.Sprintf("%.2fx the time with 100", gated.took.Seconds()/fewest.took.Seconds()),
				target:  "at most 3 calls; no growth", met: gated.warm <= 3 && gated.warm <= fewest.warm,
			})
		}
	}
	return lines, nil
}

func (l *lab) askForIDs(ctx context.Context, guests int, blind, gated bool) (cost idCost, err error) {
	const requests = 200
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return cost, err
	}
	defer sim.Close()
	// With ID 100 free, Proxmox's own answer tells pvegate nothing about where the guests end.
	sim.RemoveGuest(template)
	sim.SeedGuests(node, 101, guests)
	if blind {
		sim.token = sim.PoolToken("blind").Header()
	}
	c, _, done, err := l.reach(ctx, sim.proxmox, gated, "")
	if err != nil {
		return cost, err
	}
	defer done()
	var calls []int
	var times []time.Duration
	for range 1 + requests {
		before, began := sim.Stats().Total(), time.Now()
		if _, err := call[string](ctx, c, http.MethodGet, "cluster/nextid", ""); err != nil {
			return cost, err
		}
		times, calls = append(times, time.Since(began)), append(calls, sim.Stats().Total()-before)
	}
	return idCost{calls[0], slices.Max(calls[1:]), median(times[1:])}, nil
}
