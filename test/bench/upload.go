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
	upid, err := c.startUpload(ctx, "bench.iso", size)
	if err == nil {
		err = c.await(ctx, upid, pollEvery)
	}
	if err != nil {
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

func (c *client) startUpload(ctx context.Context, name string, size int64) (upid string, err error) {
	const tail = "\r\n--b--\r\n"
	head := "--b\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n" +
		"--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"" + name + "\"\r\n\r\n"
	body := io.MultiReader(strings.NewReader(head), io.LimitReader(zeros{}, size), strings.NewReader(tail))
	req, err := c.request(ctx, http.MethodPost, "nodes/"+c.node+"/storage/local/upload", body)
	if err != nil {
		return "", err
	}
	req.ContentLength = int64(len(head)+len(tail)) + size
	req.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	reply, err := c.send(req)
	if err != nil {
		return "", err
	}
	task, err := pve.Decode[string](reply)
	return task.Data, err
}
