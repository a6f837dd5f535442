package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// realBatch is how many guests the restores row has at once.
const realBatch = 6

// A stage is one call on each of those guests. It leaves them on the node home, and should take at most so many times as long as direct.
type stage struct {
	name, request, home string
	most                float64
}

// restores runs on a real Proxmox. It restores a batch, migrates it if there is a target, and destroys it: direct
// at several parallelisms, and through pvegate. The runs follow each other, since they share the cluster.
func (l *lab) restores(ctx context.Context) ([]line, error) {
	guestType, restore := pve.QEMU, "POST qemu vmid=NEW&unique=1&archive="
	if strings.Contains(l.archive, "-lxc-") || strings.Contains(l.archive, "backup/ct/") {
		guestType, restore = pve.LXC, "POST lxc vmid=NEW&unique=1&restore=1&ostemplate="
	}
	stages := []stage{{"restores", restore + url.QueryEscape(l.archive) + "&storage=" + url.QueryEscape(l.storage), l.real.node, 1.1}}
	if l.target != "" {
		stages = append(stages, stage{migration.name, "POST " + guestType + "/NEW/migrate target=" + url.QueryEscape(l.target), l.target, 1.2})
	}
	stages = append(stages, stage{"destroys", "DELETE " + guestType + "/NEW", "", 1.1})
	parallelisms := []int{1, realBatch / 2, realBatch}
	races := make([]race, len(stages))
	for run, atOnce := range append(parallelisms, realBatch) {
		gated := run == len(parallelisms)
		batches, err := l.runOnReal(ctx, stages, atOnce, gated)
		if err != nil {
			return nil, err
		}
		for i, b := range batches {
			if races[i].parallelisms = parallelisms; gated {
				races[i].gated = b
			} else {
				races[i].direct = append(races[i].direct, b)
			}
		}
	}
	var lines []line
	for i, s := range stages {
		lines = append(lines, races[i].line(fmt.Sprint(realBatch, " ", s.name, ", real Proxmox"), s.most))
	}
	return lines, nil
}

// runOnReal times each stage in turn. It begins only if its IDs are free. If it fails, the last stage still destroys the guests that it has made.
func (l *lab) runOnReal(ctx context.Context, stages []stage, atOnce int, gated bool) (batches []batch, err error) {
	c, _, done, err := l.reach(ctx, l.real, gated, "")
	if err != nil {
		return nil, err
	}
	defer done()
	direct, err := l.real.connect()
	if err != nil {
		return nil, err
	}
	defer direct.CloseIdleConnections()
	for id := l.firstFree; id < l.firstFree+realBatch; id++ {
		if _, err := call[json.Number](ctx, direct, http.MethodGet, fmt.Sprint("cluster/nextid?vmid=", id), ""); err != nil {
			return nil, fmt.Errorf("ID %d is not free (%w): choose another --first-id", id, err)
		}
	}
	homes := make([]string, realBatch)
	run := func(ctx context.Context, c client, s stage, i int) error {
		c.node = cmp.Or(homes[i], c.node)
		upid, err := c.start(ctx, strings.ReplaceAll(s.request, "NEW", fmt.Sprint(l.firstFree+i)))
		if err != nil {
			return err
		}
		return c.await(ctx, upid, pollEvery)
	}
	defer func() {
		for i, home := range homes {
			if home != "" {
				err = errors.Join(err, run(context.WithoutCancel(ctx), *direct, stages[len(stages)-1], i))
			}
		}
	}()
	for _, s := range stages {
		began := time.Now()
		if err := together(realBatch, atOnce, func(i int) error {
			if err := run(ctx, *c, s, i); err != nil {
				return fmt.Errorf("guest %d, which you may have to remove by hand: %w", l.firstFree+i, err)
			}
			homes[i] = s.home
			return nil
		}); err != nil {
			return nil, err
		}
		batches = append(batches, batch{took: time.Since(began)})
	}
	return batches, nil
}
