package main

import (
	"context"
	"fmt"
	"time"
)

// migrations moves eight VMs with local disks at once, and times a linked clone beside another caller's.
func (l *lab) migrations(ctx context.Context) ([]line, error) {
	var scenes []scene
	for i, storageType := range []string{"lvmthin", "zfspool"} {
		scenes = append(scenes, scene{time.Duration(i) * 3 * time.Second, func() (line, error) {
			w := migration.work(8)
			w.storage.Type = storageType
			r, err := l.race(ctx, w, w.n)
			return r.line(fmt.Sprintf("%d %s, %s", w.n, migration.name, storageType), 1.2), err
		}})
	}
	scenes = append(scenes, scene{6 * time.Second, func() (line, error) {
		var worst [2]time.Duration
		err := together(2, 2, func(i int) (err error) {
			worst[i], err = l.cloneBesideMigration(ctx, i == 0)
			return err
		})
		return line{
			work: "linked clones beside another caller's migration", pvegate: "the slowest " + millis(worst[0]), beside: "direct " + millis(worst[1]),
			ratio: millis(worst[0]-worst[1]) + " more", target: "within one turn, " + millis(healthy.Allocate), met: worst[0]-worst[1] <= healthy.Allocate,
		}, err
	}})
	return play(ctx, scenes)
}

// cloneBesideMigration makes one linked clone after another for as long as a migration runs, and returns the longest time.
func (l *lab) cloneBesideMigration(ctx context.Context, gated bool) (worst time.Duration, err error) {
	sim, _, err := l.setScene(ctx, migration.work(1))
	if err != nil {
		return 0, err
	}
	defer sim.Close()
	c, _, done, err := l.reach(ctx, sim.proxmox, gated, "")
	if err != nil {
		return 0, err
	}
	defer done()
	other := *c
	other.token = sim.AddToken("root@pam!other", false).Header()
	moving, err := other.start(ctx, fillIn(migration.request, 0, ""))
	for i := 0; err == nil; i++ {
		if task, _ := sim.Task(moving); !task.Running {
			return worst, sim.await(ctx, moving)
		}
		began := time.Now()
		var upid string
		if upid, err = c.start(ctx, fillIn(linkedClone.request, i, "")); err == nil {
			err = c.await(ctx, upid, closeLook)
		}
		worst = max(worst, time.Since(began))
	}
	return worst, err
}

// spread clones one node's template to three nodes, which Proxmox alone refuses. Its control is a script that clones and then migrates.
func (l *lab) spread(ctx context.Context) ([]line, error) {
	nodes := append([]string{node}, otherNodes...)
	gated := fullClones(healthy, 30)
	direct := gated
	gated.start = func(ctx context.Context, c *client, i int, _ string) (string, error) {
		return c.start(ctx, fillIn("POST qemu/9000/clone newid=NEW&full=1&target="+nodes[i%3], i, ""))
	}
	direct.start = func(ctx context.Context, c *client, i int, _ string) (string, error) {
		if err := c.clone(ctx, firstID+i); err != nil || i%3 == 0 {
			return "", err
		}
		return c.start(ctx, fillIn("POST qemu/NEW/migrate target="+nodes[i%3], i, ""))
	}
	var runs [2]batch
	err := together(2, 2, func(i int) (err error) {
		runs[i], err = l.run(ctx, []work{gated, direct}[i], gated.n, i == 0, "")
		return err
	})
	// At best the clones that travel are allocated first. The last of them is then copied, allocated and copied again, handed over and freed.
	travelling := time.Duration(gated.n * 2 / 3)
	least := max(limit(healthy, gated.n), (travelling+1)*healthy.Allocate+2*healthy.Copy+gated.timings.Handover+gated.timings.Free)
	ratio := runs[0].took.Seconds() / least.Seconds()
	return []line{{
		work: fmt.Sprintf("%d clones from one node's template to three nodes", gated.n), pvegate: runs[0].String(),
		beside: fmt.Sprintf("a script that clones and migrates: %s; limit %s", runs[1], seconds(least)), ratio: fmt.Sprintf("%.2fx limit", ratio),
		target: "no failure, no disk left; at most 1.15x", met: runs[0].whole() && ratio <= 1.15,
	}}, err
}
