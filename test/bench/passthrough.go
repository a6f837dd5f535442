package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
)

const readers = 8

// way is one way to Proxmox, and how it has done.
type way struct {
	name   string
	client *client
	// clients is how many use it at once.
	clients int
	// proxy is nil for the direct way.
	proxy    *process
	rates    []float64
	requests int64
	cpu      time.Duration
	// handshakes and resumed are the simulator's counts. They show that a rival runs as it is configured to.
	handshakes, resumed int
}

func (w *way) rate() float64 { return median(w.rates) }

func (w *way) String() string {
	text := fmt.Sprintf("%.0f/s", w.rate())
	if w.proxy != nil {
		text += fmt.Sprintf(" (%d µs)", w.cpu.Microseconds()/w.requests)
	}
	return text
}

// taskStatus reads a task that pvegate did not start, so it must look for a job and then pass the call on.
func (l *lab) taskStatus(ctx context.Context) ([]line, error) {
	return l.passThrough(ctx, "task status", func(c *client) (string, error) {
		tasks, err := call[[]pve.Params](ctx, c, http.MethodGet, "nodes/"+c.node+"/tasks?limit=500", "")
		if err != nil {
			return "", err
		}
		if len(tasks) == 0 {
			return "", fmt.Errorf("the token sees no finished task on %s: run one there first", c.node)
		}
		clone := slices.IndexFunc(tasks, func(task pve.Params) bool { return task["type"] == "qmclone" })
		return c.statusPath(tasks[max(clone, 0)]["upid"]), nil
	}, "ahead of all three proxies; at least 1.0x direct", func(to map[string]float64) bool {
		return to["nginx"] > 1 && to["HAProxy"] > 1 && to["Caddy"] > 1 && to["direct"] >= 1
	})
}

func (l *lab) configRead(ctx context.Context) ([]line, error) {
	return l.passThrough(ctx, "config read", func(c *client) (string, error) {
		return fmt.Sprintf("nodes/%s/qemu/%d/config", c.node, c.vmid), nil
	}, "level with nginx and HAProxy", func(to map[string]float64) bool { return min(to["nginx"], to["HAProxy"]) >= 1 })
}

// passThrough gives the ways their rounds by turns, so that a change in the machine's speed hits all alike.
func (l *lab) passThrough(ctx context.Context, work string, pathOf func(*client) (string, error),
	target string, meets func(ratios map[string]float64) bool,
) ([]line, error) {
	upstream, stats := l.real, func() pvesim.Stats { return pvesim.Stats{} }
	if upstream.url == "" {
		sim, err := l.simulateOneClone(ctx)
		if err != nil {
			return nil, err
		}
		defer sim.Close()
		upstream, stats = sim.proxmox, sim.Stats
	} else {
		work += ", real Proxmox"
	}
	ways, stop, err := l.openWays(ctx, upstream)
	defer stop()
	if err != nil {
		return nil, err
	}
	path, err := pathOf(ways[1].client)
	if err != nil {
		return nil, err
	}
	for range l.rounds {
		for _, w := range ways {
			if err := w.runRound(ctx, path, l.round, stats); err != nil {
				return nil, fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}

	for _, w := range ways {
		if w.handshakes > 0 {
			fmt.Fprintf(os.Stderr, "%s, %s: %d requests, %d upstream handshakes, %d resumed\n", work, w.name, w.requests, w.handshakes, w.resumed)
		}
	}

	gate, ratios := ways[0], map[string]float64{}
	var beside, shown []string
	for _, w := range ways[1:] {
		ratios[w.name] = gate.rate() / w.rate()
		beside, shown = append(beside, w.name+" "+w.String()), append(shown, fmt.Sprintf("%.2fx %s", ratios[w.name], w.name))
	}
	return []line{{work, gate.String(), strings.Join(beside, ", "), strings.Join(shown, ", "), target, meets(ratios)}}, nil
}

func (l *lab) simulateOneClone(ctx context.Context) (*cluster, error) {
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return nil, err
	}
	c, err := sim.connect()
	if err == nil {
		err = c.clone(ctx, firstID)
	}
	if err != nil {
		sim.Close()
		return nil, err
	}
	return sim, nil
}

// openWays returns pvegate, the direct way and then the rivals. Call stop even after an error.
func (l *lab) openWays(ctx context.Context, upstream proxmox) (ways []*way, stop func(), err error) {
	stop = func() {
		for _, w := range ways {
			if w.proxy != nil {
				w.proxy.stop()
			}
		}
	}
	add := func(name string, p *proxy, startErr error) {
		if err = startErr; err == nil {
			w := &way{name: name, clients: readers, proxy: p.process}
			ways = append(ways, w)
			w.client, err = p.connect()
		}
	}
	gate, startErr := l.pvegate(ctx, upstream, "")
	if add("pvegate", gate, startErr); err == nil {
		add("direct", &proxy{proxmox: upstream}, nil)
	}
	for i := 0; i < len(rivals) && err == nil; i++ {
		p, startErr := l.rival(ctx, rivals[i], upstream)
		add(rivals[i].name, p, startErr)
	}
	return ways, stop, err
}

// runRound warms the connections up, and then counts.
func (w *way) runRound(ctx context.Context, path string, length time.Duration, stats func() pvesim.Stats) error {
	defer w.client.CloseIdleConnections()
	if _, err := w.load(ctx, path, length/8); err != nil {
		return err
	}
	before, err := w.cpuSoFar()
	if err != nil {
		return err
	}
	began, old := time.Now(), stats()
	requests, err := w.load(ctx, path, length)
	if err != nil {
		return err
	}
	w.rates = append(w.rates, float64(requests)/time.Since(began).Seconds())
	now := stats()
	w.handshakes, w.resumed = w.handshakes+now.Handshakes-old.Handshakes, w.resumed+now.Resumed-old.Resumed
	after, err := w.cpuSoFar()
	w.requests, w.cpu = w.requests+requests, w.cpu+after-before
	return err
}

func (w *way) cpuSoFar() (time.Duration, error) {
	if w.proxy == nil {
		return 0, nil
	}
	return w.proxy.cpu()
}

func (w *way) load(ctx context.Context, path string, length time.Duration) (int64, error) {
	var answered atomic.Int64
	end := time.Now().Add(length)
	err := together(w.clients, w.clients, func(int) error {
		req, err := w.client.request(ctx, http.MethodGet, path, nil)
		for more := err == nil; more; more = err == nil && time.Now().Before(end) {
			_, err = w.client.send(req)
			answered.Add(1)
		}
		return err
	})
	return answered.Load(), err
}
