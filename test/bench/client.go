package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// pollEvery is ten times as often as real clients ask, so that polling adds little to any run.
const pollEvery = 100 * time.Millisecond

// client is Go's HTTP client as Terraform uses it: with keep-alive, and without TLS session resumption.
type client struct {
	proxmox
	*http.Transport
}

func (p proxmox) connect() (*client, error) {
	ca, err := os.ReadFile(p.caFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &client{p, &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, MaxIdleConnsPerHost: 256, IdleConnTimeout: 3 * time.Second,
	}}, nil
}

func (c *client) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url+"/api2/json/"+path, body)
	if err == nil {
		req.Header.Set("Authorization", c.token)
	}
	return req, err
}

// send returns any answer but 200 as an error.
func (c *client) send(req *http.Request) (*pve.Reply, error) {
	resp, err := c.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", req.Method, req.URL.Path, resp.Status)
	}
	return &pve.Reply{Status: resp.StatusCode, Body: body}, err
}

func call[T any](ctx context.Context, c *client, method, path, form string) (data T, err error) {
	req, err := c.request(ctx, method, path, strings.NewReader(form))
	if err != nil {
		return data, err
	}
	reply, err := c.send(req)
	if err != nil {
		return data, err
	}
	envelope, err := pve.Decode[T](reply)
	return envelope.Data, err
}

// startClone asks for a full clone of the template, onto the template's storage if none is named.
func (c *client) startClone(ctx context.Context, newid int, storage string) (upid string, err error) {
	form := fmt.Sprint("full=1&newid=", newid)
	if storage != "" {
		form += "&storage=" + storage
	}
	return call[string](ctx, c, http.MethodPost, fmt.Sprintf("nodes/%s/qemu/%d/clone", c.node, c.vmid), form)
}

func (c *client) statusPath(upid string) string {
	return "nodes/" + c.node + "/tasks/" + url.PathEscape(upid) + "/status"
}

// taskError is the exit status of a task that failed.
type taskError string

func (e taskError) Error() string { return string(e) }

func (c *client) await(ctx context.Context, upid string, every time.Duration) error {
	for {
		task, err := call[pve.Task](ctx, c, http.MethodGet, c.statusPath(upid), "")
		switch {
		case err != nil || task.ExitStatus == "OK":
			return err
		case task.Status != "running":
			return taskError(task.ExitStatus)
		}
		if err := sleep(ctx, every); err != nil {
			return err
		}
	}
}

func (c *client) clone(ctx context.Context, newid int) error {
	upid, err := c.startClone(ctx, newid, "")
	if err != nil {
		return err
	}
	return c.await(ctx, upid, pollEvery)
}

// reach returns a client of the upstream, or of a new pvegate in front of it. Call done after use.
func (l *lab) reach(ctx context.Context, upstream proxmox, gated bool, settings string) (c *client, gate *proxy, done func(), err error) {
	stop := func() {}
	if gated {
		if gate, err = l.pvegate(ctx, upstream, settings); err != nil {
			return nil, nil, nil, err
		}
		upstream, stop = gate.proxmox, gate.stop
	}
	if c, err = upstream.connect(); err != nil {
		stop()
		return nil, nil, nil, err
	}
	return c, gate, func() { c.CloseIdleConnections(); stop() }, nil
}
