package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const listers, listedGuests = 20, 1000

// lists has many clients with one token list the cluster's guests, and then one client alone.
func (l *lab) lists(ctx context.Context) ([]line, error) {
	const path = "cluster/resources?type=vm"
	upstream, where := l.real, ", real Proxmox"
	if upstream.url == "" {
		sim, err := l.simulate(pvesim.Fast())
		if err != nil {
			return nil, err
		}
		defer sim.Close()
		sim.SeedGuests(node, firstID, listedGuests-1) // The template is one.
		upstream, where = sim.proxmox, ""
	}
	ways, stop, err := l.openWays(ctx, upstream)
	defer stop()
	if err != nil {
		return nil, err
	}
	gate, direct, nginx := ways[0], ways[1], ways[2]
	guests, err := call[[]struct{}](ctx, direct.client, http.MethodGet, path, "")
	if err != nil {
		return nil, err
	}

	var lines []line
	for _, race := range []struct {
		who     string
		clients int
		control *way
		target  float64
	}{{fmt.Sprint(listers, " clients with one token"), listers, direct, 5}, {"one client", 1, nginx, 0.9}} {
		ours, theirs := *gate, *race.control
		ours.clients, theirs.clients = race.clients, race.clients
		for range l.rounds {
			for _, w := range []*way{&ours, &theirs} {
				if err := w.runRound(ctx, path, l.round, func() pvesim.Stats { return pvesim.Stats{} }); err != nil {
					return nil, fmt.Errorf("%s: %w", w.name, err)
				}
			}
		}
		ratio := ours.rate() / theirs.rate()
		lines = append(lines, line{
			work:    fmt.Sprintf("%s listing %d guests%s", race.who, len(guests), where),
			pvegate: ours.String(), beside: theirs.name + " " + theirs.String(), ratio: fmt.Sprintf("%.2fx %s", ratio, theirs.name),
			target: fmt.Sprintf("at least %gx %s", race.target, theirs.name), met: ratio >= race.target,
		})
	}
	return lines, nil
}
