package main

import (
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

// restores runs on a real Proxmox. It restores a batch, migrates it if there is a target, and destroys it: direct
// at several parallelisms, and through pvegate. The runs follow each other, since they share the cluster.
func (l *lab) restores(ctx context.Context) ([]line, error) {
	guestType, restore := pve.QEMU, "POST qemu vmid=NEW&unique=1&archive="
	if strings.Contains(l.archive, "-lxc-") || strings.Contains(l.archive, "backup/ct/") {
		guestType, restore = pve.LXC, "POST lxc vmid=NEW&unique=1&restore=1&ostemplate="
	}
	requests := []string{restore + url.QueryEscape(l.archive) + "&storage=" + url.QueryEscape(l.storage)}
	if l.target != "" {
		requests = append(requests, "POST "+guestType+"/NEW/migrate target="+url.QueryEscape(l.target))
	}
	parallelisms := []int{1, realBatch / 2, realBatch}
	races := make([]race, len(requests))
	for run, atOnce := range append(parallelisms, realBatch) {
		gated := run == len(parallelisms)
		batches, err := l.runOnReal(ctx, guestType, requests, atOnce, gated)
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
	lines := []line{races[0].line(fmt.Sprint(realBatch, " restores, real Proxmox"), 1.1)}
	if l.target != "" {
		lines = append(lines, races[1].line(fmt.Sprint(realBatch, " ", migration.name, ", real Proxmox"), 1.2))
	}
	return lines, nil
}

// runOnReal times a batch of each request in turn. It begins only if its IDs are free, and destroys only the guests that it has made.
func (l *lab) runOnReal(ctx context.Context, guestType string, requests []string, atOnce int, gated bool) (batches []batch, err error) {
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
	run := func(ctx context.Context, c *client, request string, i int) error {
		upid, err := c.start(ctx, strings.ReplaceAll(request, "NEW", fmt.Sprint(l.firstFree+i)))
		if err != nil {
			return err
		}
		return c.await(ctx, upid, pollEvery)
	}
	homes := make([]string, realBatch)
	defer func() {
		for i, home := range homes {
			if there := *direct; home != "" {
				there.node = home
				err = errors.Join(err, run(context.WithoutCancel(ctx), &there, "DELETE "+guestType+"/NEW", i))
			}
		}
	}()
	for step, request := range requests {
		began := time.Now()
		if err := together(realBatch, atOnce, func(i int) error {
			if err := run(ctx, c, request, i); err != nil {
				return fmt.Errorf("guest %d, which you may have to remove by hand: %w", l.firstFree+i, err)
			}
			homes[i] = []string{c.node, l.target}[step]
			return nil
		}); err != nil {
			return nil, err
		}
		batches = append(batches, batch{took: time.Since(began)})
	}
	return batches, nil
}
