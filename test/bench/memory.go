package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// queueCost is what a queue took, from the first request to the last task's end.
type queueCost struct {
	// cpu is for one job, and covers Redis if it is used.
	cpu    time.Duration
	memory int64
}

func (c queueCost) String() string {
	return fmt.Sprintf("%.2f ms of CPU a job, %s", c.cpu.Seconds()*1000, megabytes(c.memory))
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
				pvegate: cost.String(),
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

// cpuPerJob runs one queue through this build and another at once, since the machine's speed drifts from run to run.
func (l *lab) cpuPerJob(ctx context.Context) (lines []line, err error) {
	if l.against == "" {
		return nil, nil
	}
	other := *l
	other.binary = l.against
	for _, store := range []string{"embedded store", "Redis"} {
		var costs [2]queueCost
		if err := together(2, 2, func(i int) (err error) {
			costs[i], err = []*lab{l, &other}[i].fillAndDrain(ctx, l.jobs[0], store == "Redis")
			return err
		}); err != nil {
			return nil, err
		}
		ratio := costs[0].cpu.Seconds() / costs[1].cpu.Seconds()
		lines = append(lines, line{
			work: fmt.Sprintf("CPU for one of %d queued jobs, %s", l.jobs[0], store), pvegate: costs[0].String(),
			beside: filepath.Base(l.against) + " " + costs[1].String(), ratio: fmt.Sprintf("%.2fx", ratio), target: "no more", met: ratio <= 1,
		})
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
