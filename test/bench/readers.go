package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	crowdSize, readGuests      = 600, 5000
	steadyReaders, steadyReads = 200, 5
	// readWithin is how long the web UI and Omni wait for an answer.
	readWithin = 30 * time.Second
)

// crowd is what it took to answer many reads that came at once.
type crowd struct {
	answered int64
	took     time.Duration
	memory   int64
}

func (c crowd) String() string {
	return fmt.Sprintf("%s, %d answered in %s", megabytes(c.memory), c.answered, seconds(c.took))
}

// readers compares a list that pvegate rewrites, as it does just after a clone, with one that passes through.
func (l *lab) readers(ctx context.Context) ([]line, error) {
	passed, err := l.readAtOnce(ctx, false)
	if err != nil {
		return nil, err
	}
	rewritten, err := l.readAtOnce(ctx, true)
	if err != nil {
		return nil, err
	}
	ratio := float64(rewritten.memory) / float64(passed.memory)
	return []line{{
		work:    fmt.Sprintf("%d clients list %d guests at once, just after a clone", crowdSize, readGuests),
		pvegate: rewritten.String(), beside: "with no clone " + passed.String(), ratio: fmt.Sprintf("%.2fx the memory", ratio),
		target: "all answered; within 1.5x", met: rewritten.answered == crowdSize && ratio <= 1.5,
	}}, nil
}

// readersCPU compares what many readers cost while clones keep ending, and at rest. The clones' own cost is taken out.
func (l *lab) readersCPU(ctx context.Context) ([]line, error) {
	var cpu [3]time.Duration // at rest, among clones, and of the clones alone
	for i, readers := range []int{steadyReaders, steadyReaders, 0} {
		var err error
		if cpu[i], err = l.readSteadily(ctx, readers, i > 0); err != nil {
			return nil, err
		}
	}
	ratio := (cpu[1] - cpu[2]).Seconds() / cpu[0].Seconds()
	return []line{{
		work:    fmt.Sprintf("%d clients list %d guests %d times each, while clones end", steadyReaders, readGuests, steadyReads),
		pvegate: fmt.Sprintf("%.2f s of CPU", (cpu[1] - cpu[2]).Seconds()), beside: fmt.Sprintf("at rest %.2f s", cpu[0].Seconds()),
		ratio: fmt.Sprintf("%.2fx", ratio), target: "at most 1.5x", met: ratio <= 1.5,
	}}, nil
}

// readSteadily returns pvegate's CPU time for some rounds, in each of which all readers list the guests at once.
func (l *lab) readSteadily(ctx context.Context, readers int, amongClones bool) (time.Duration, error) {
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return 0, err
	}
	defer sim.Close()
	sim.SeedGuests(node, 2*firstID, readGuests)
	c, gate, done, err := l.reach(ctx, sim.proxmox, true, "")
	if err != nil {
		return 0, err
	}
	defer done()
	before, err := gate.cpu()
	for round := 0; round < steadyReads && err == nil; round++ {
		if amongClones {
			err = together(4, 4, func(i int) error { return c.clone(ctx, firstID+4*round+i) })
		}
		if err == nil && readers > 0 {
			err = together(readers, readers, func(int) error { return c.discard(ctx, "cluster/resources") })
		}
	}
	after, cpuErr := gate.cpu()
	return after - before, errors.Join(err, cpuErr)
}

func (l *lab) readAtOnce(ctx context.Context, afterClone bool) (result crowd, err error) {
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return result, err
	}
	defer sim.Close()
	sim.SeedGuests(node, firstID, readGuests)
	c, gate, done, err := l.reach(ctx, sim.proxmox, true, "")
	if err != nil {
		return result, err
	}
	defer done()
	if afterClone {
		err = c.clone(ctx, firstID+readGuests)
	} else {
		err = c.discard(ctx, "version")
	}
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	var answered atomic.Int64
	began := time.Now()
	_ = together(crowdSize, crowdSize, func(int) error {
		if c.discard(ctx, "cluster/resources") == nil {
			answered.Add(1)
		}
		return nil
	})
	result.answered, result.took = answered.Load(), time.Since(began)
	result.memory, err = gate.peakMemory()
	return result, err
}

// discard reads an answer to its end without keeping it.
func (c *client) discard(ctx context.Context, path string) error {
	req, err := c.request(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	resp, err := c.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", path, resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
