package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
)

// queueCost is what a queue took, from the first request to the last task's end.
type queueCost struct {
	// cpu is for one job, and covers Redis if it is used.
	cpu    time.Duration
	memory int64
}

func (l *lab) queue(ctx context.Context) (lines []line, err error) {
	for _, store := range []string{"embedded store", "Redis"} {
		var base queueCost
		for i, n := range l.jobs {
			cost, err := l.fillAndDrain(ctx, n, store == "Redis")
			if err != nil {
				return nil, err
			}
			result := line{
				work:    fmt.Sprintf("%d queued jobs, %s", n, store),
				pvegate: fmt.Sprintf("%.2f ms of CPU a job, %s", cost.cpu.Seconds()*1000, megabytes(cost.memory)),
				target:  "under 150 MB", met: cost.memory < 150e6,
			}
			if i == 0 {
				base = cost
			} else {
				ratio := cost.cpu.Seconds() / base.cpu.Seconds()
				result.beside, result.ratio = fmt.Sprintf("%d jobs", l.jobs[0]), fmt.Sprintf("%.2fx", ratio)
				result.target, result.met = "within 1.5x; "+result.target, result.met && ratio <= 1.5
			}
			lines = append(lines, result)
		}
	}
	return lines, nil
}

// fillAndDrain queues n clones while Proxmox starts none, and then lets them all run.
func (l *lab) fillAndDrain(ctx context.Context, n int, onRedis bool) (cost queueCost, err error) {
	storages := []pvesim.Storage{{ID: "one"}, {ID: "two"}, {ID: "three"}, {ID: "four"}}
	sim, err := l.simulate(pvesim.Fast(), storages...)
	if err != nil {
		return cost, err
	}
	defer sim.Close()
	settings, servers := answerAtOnce, []*process{}
	if onRedis {
		redis, setting, err := l.redis(ctx)
		if err != nil {
			return cost, err
		}
		defer redis.stop()
		settings, servers = settings+setting, append(servers, redis)
	}
	c, gate, done, err := l.reach(ctx, sim.proxmox, true, settings)
	if err != nil {
		return cost, err
	}
	defer done()

	release, upids := sim.HoldTasks("qmclone"), make([]string, n)
	if err := together(n, 32, func(i int) (err error) {
		upids[i], err = c.startClone(ctx, firstID+i, storages[i%len(storages)].ID)
		return err
	}); err != nil {
		return cost, err
	}
	release()
	if err := together(n, 1, func(i int) error { return c.await(ctx, upids[i], pollEvery) }); err != nil {
		return cost, err
	}
	if made := len(sim.Created()); made != n {
		return cost, fmt.Errorf("%d jobs made %d guests", n, made)
	}
	for _, server := range append(servers, gate.process) {
		used, err := server.cpu()
		if err != nil {
			return cost, err
		}
		cost.cpu += used / time.Duration(n)
	}
	cost.memory, err = gate.peakMemory()
	return cost, err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (l *lab) upload(ctx context.Context) ([]line, error) {
	sim, err := l.simulate(pvesim.Fast())
	if err != nil {
		return nil, err
	}
	defer sim.Close()
	c, gate, done, err := l.reach(ctx, sim.proxmox, true, "")
	if err != nil {
		return nil, err
	}
	defer done()
	if _, err := call[pve.Params](ctx, c, http.MethodGet, "version", ""); err != nil {
		return nil, err
	}
	idle, idleErr := gate.peakMemory()
	began, size := time.Now(), l.uploadMiB<<20
	if err := c.upload(ctx, size); err != nil {
		return nil, err
	}
	took := time.Since(began)
	peak, err := gate.peakMemory()
	if err := errors.Join(idleErr, err); err != nil {
		return nil, err
	}
	return []line{{
		work: fmt.Sprintf("%d MiB upload", l.uploadMiB), pvegate: fmt.Sprintf("%s, in %s", megabytes(peak), seconds(took)),
		beside: "idle " + megabytes(idle), ratio: megabytes(peak-idle) + " more",
		target: "under 20 MB more; under 30 MB idle", met: peak-idle < 20e6 && idle < 30e6,
	}}, nil
}

func (c *client) upload(ctx context.Context, size int64) error {
	const (
		head = "--b\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n" +
			"--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"bench.iso\"\r\n\r\n"
		tail = "\r\n--b--\r\n"
	)
	body := io.MultiReader(strings.NewReader(head), io.LimitReader(zeros{}, size), strings.NewReader(tail))
	req, err := c.request(ctx, http.MethodPost, "nodes/"+c.node+"/storage/local/upload", body)
	if err != nil {
		return err
	}
	req.ContentLength = int64(len(head)+len(tail)) + size
	req.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	reply, err := c.send(req)
	if err != nil {
		return err
	}
	task, err := pve.Decode[string](reply)
	if err != nil {
		return err
	}
	return c.await(ctx, task.Data, pollEvery)
}
