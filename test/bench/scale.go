package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	largeNodes, largeStorages, largeGuests, largeClones = 32, 50, 10_000, 3200
	// unseenFrom begins the range of guests that a pool's token cannot see.
	unseenFrom, unseenGuests, unseenGaps = 20_000, 2000, 5
)

func (l *lab) largeCluster(ctx context.Context) ([]line, error) {
	one, oneErr := l.cloneAcross(ctx, 1)
	many, err := l.cloneAcross(ctx, largeNodes)
	ratio := many.Seconds() / one.Seconds()
	return []line{{
		work:    fmt.Sprintf("%d clones on %d nodes, %d storages and %d guests", largeClones, largeNodes, largeStorages, largeGuests),
		pvegate: fmt.Sprintf("%.2f ms of CPU a job", many.Seconds()*1000), beside: fmt.Sprintf("one node %.2f ms", one.Seconds()*1000),
		ratio: fmt.Sprintf("%.2fx", ratio), target: "within 2x", met: ratio <= 2,
	}}, errors.Join(oneErr, err)
}

// cloneAcross spreads clones evenly over every storage of every node. No task
// starts until all are queued, so that every lane is busy. It returns pvegate's CPU time for one.
func (l *lab) cloneAcross(ctx context.Context, nodes int) (time.Duration, error) {
	config := pvesim.Config{Timings: pvesim.Fast(), KeepTasks: largeClones}
	for i := range nodes {
		config.Nodes = append(config.Nodes, fmt.Sprint("pve", i+1))
	}
	for i := range largeStorages {
		config.Storages = append(config.Storages, pvesim.Storage{ID: fmt.Sprint("s", i)})
	}
	sim, err := pvesim.Start(config)
	if err != nil {
		return 0, err
	}
	defer sim.Close()
	for i, name := range config.Nodes {
		sim.AddTemplate(name, template+i, config.Storages[0].ID)
		sim.SeedGuests(name, unseenFrom+i*largeGuests/nodes, largeGuests/nodes)
	}
	caFile, err := l.file(string(sim.CAPEM()))
	if err != nil {
		return 0, err
	}
	c, gate, done, err := l.reach(ctx, proxmox{sim.URL(), caFile, sim.RootToken().Header(), node, template}, true, answerAtOnce)
	if err != nil {
		return 0, err
	}
	defer done()
	at := func(i int) *client {
		moved := *c
		moved.node, moved.vmid = config.Nodes[i%nodes], template+i%nodes
		return &moved
	}
	release, upids := sim.HoldTasks("qmclone"), make([]string, largeClones)
	if err := together(largeClones, 32, func(i int) (err error) {
		upids[i], err = at(i).startClone(ctx, firstID+i, config.Storages[i/nodes%largeStorages].ID)
		return err
	}); err != nil {
		return 0, err
	}
	release()
	if err := together(largeClones, 1, func(i int) error { return at(i).await(ctx, upids[i], pollEvery) }); err != nil {
		return 0, err
	}
	used, err := gate.cpu()
	return used / largeClones, err
}

// fullRange counts the calls that one nextid costs Proxmox, once pvegate has been through the range.
func (l *lab) fullRange(ctx context.Context) ([]line, error) {
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return nil, err
	}
	defer sim.Close()
	sim.SeedGuests(node, unseenFrom, unseenGuests)
	for i := range unseenGaps {
		sim.RemoveGuest(unseenFrom + (2*i+1)*unseenGuests/unseenGaps/2)
	}
	pooled := sim.proxmox
	pooled.token = sim.PoolToken("team").Header()
	c, _, done, err := l.reach(ctx, pooled, true, fmt.Sprintf("id-range: %d-%d\n", unseenFrom, unseenFrom+unseenGuests-1))
	if err != nil {
		return nil, err
	}
	defer done()
	requests := func() (n int) {
		for _, count := range sim.Stats().Requests {
			n += count
		}
		return n
	}
	// drain takes IDs until the range is full, and returns the calls of the dearest offer and of the refusal.
	var offered []string
	drain := func() (offer, refusal int) {
		for offered = nil; ; {
			before := requests()
			id, err := call[string](ctx, c, http.MethodGet, "cluster/nextid", "")
			if err != nil {
				return offer, requests() - before
			}
			offer, offered = max(offer, requests()-before), append(offered, id)
		}
	}
	began := requests()
	drain()
	cold := requests() - began
	for _, id := range offered {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/pvegate/api/v1/ids/"+id+"/release", nil)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Authorization", sim.token)
		if _, err := c.send(req); err != nil {
			return nil, err
		}
	}
	offer, refusal := drain()
	if len(offered) != unseenGaps {
		return nil, fmt.Errorf("%d of the %d free IDs were offered", len(offered), unseenGaps)
	}
	return []line{{
		work:    fmt.Sprintf("nextid in a range of %d guests that the token cannot see: calls to Proxmox", unseenGuests),
		pvegate: fmt.Sprintf("%d with %d free, %d with none", offer, unseenGaps, refusal), beside: fmt.Sprintf("%d to go through it once", cold),
		target: "at most 20", met: max(offer, refusal) <= 20,
	}}, nil
}
