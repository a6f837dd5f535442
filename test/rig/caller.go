package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/luthermonson/go-proxmox"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
)

// User-Agents of the clients that pvegate tells apart.
const (
	Terraform  = "Go-http-client/1.1"
	Capmox     = "go-proxmox/dev"
	Karpenter  = "Karpenter v1.0"
	K8sProxmox = "k8s-proxmox/proxmox-go:root@pam"
	Ansible    = "python-requests/2.28.1"
)

// PollEvery is how often test clients ask about a task.
const PollEvery = 25 * time.Millisecond

// HTTP returns a new client with connections of its own. It would use HTTP/2 if offered.
func (r *Rig) HTTP() *http.Client {
	transport := &http.Transport{TLSClientConfig: r.TLS(), ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 3 * time.Second}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// GoProxmox returns the real client library, pointed at a replica or a node.
func (r *Rig) GoProxmox(base string, token pvesim.Token, options ...proxmox.Option) *proxmox.Client {
	options = append([]proxmox.Option{proxmox.WithHTTPClient(r.HTTP()), proxmox.WithAPIToken(token.ID, token.Secret)}, options...)
	return proxmox.NewClient(base+"/api2/json", options...)
}

// Caller makes plain HTTP calls, for tests that look at the exact answer.
type Caller struct {
	Base   string
	Header http.Header
	HTTP   *http.Client
	rig    *Rig
}

// Caller returns a client of the first replica.
func (r *Rig) Caller(token pvesim.Token, userAgent string) Caller {
	return Caller{r.URL(0), http.Header{"Authorization": {token.Header()}, "User-Agent": {userAgent}}, r.HTTP(), r}
}

// Root is Caller with root's token.
func (r *Rig) Root(userAgent string) Caller { return r.Caller(r.Sim.RootToken(), userAgent) }

// At returns the same caller, pointed at another replica or a node.
func (c Caller) At(base string) Caller {
	c.Base = base
	return c
}

// Try sends a form. A path that does not begin with a slash is under /api2/json.
func (c Caller) Try(ctx context.Context, method, path, form string) (*pve.Reply, error) {
	if !strings.HasPrefix(path, "/") {
		path = "/api2/json/" + path
	}
	req, err := http.NewRequestWithContext(ctx, method, c.Base, strings.NewReader(form))
	if err != nil {
		return nil, err
	}
	pve.SetTarget(req.URL, path)
	req.Header = c.Header.Clone()
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return &pve.Reply{Status: resp.StatusCode, Reason: pve.ReasonOf(resp), Header: resp.Header, Body: body}, err
}

// Do is Try for a call that must get some answer. It may be used from any goroutine.
func (c Caller) Do(method, path, form string) *pve.Reply {
	reply, err := c.Try(c.rig.Ctx, method, path, form)
	if err != nil {
		c.rig.t.Errorf("%s %s: %v", method, path, err)
		return &pve.Reply{Reason: err.Error()}
	}
	return reply
}

// Get reads a path.
func (c Caller) Get(path string) *pve.Reply { return c.Do(http.MethodGet, path, "") }

// Check asks whether an ID is free.
func (c Caller) Check(vmid int) *pve.Reply { return c.Get(fmt.Sprint("cluster/nextid?vmid=", vmid)) }

// Clone asks for a full clone of Template, with more parameters such as "&name=a".
func (c Caller) Clone(newid int, more string) *pve.Reply {
	return c.Do(http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/clone", Template), fmt.Sprint("full=1&newid=", newid, more))
}

// Destroy asks to delete a VM on pve1.
func (c Caller) Destroy(vmid int) *pve.Reply {
	return c.Do(http.MethodDelete, fmt.Sprint("nodes/pve1/qemu/", vmid), "")
}

// Data returns the string in a reply that must be a success.
func (c Caller) Data(reply *pve.Reply) string {
	c.rig.t.Helper()
	envelope, err := pve.Decode[string](reply)
	require.NoError(c.rig.t, err, "%s", reply.Body)
	return envelope.Data
}

// TaskPath is where a task is found.
func TaskPath(upid string) string {
	parsed, _ := pve.ParseUPID(upid)
	return "nodes/" + parsed.Node + "/tasks/" + url.PathEscape(upid)
}

// Status reads a task's status, which must be readable.
func (c Caller) Status(upid string) pve.Task {
	c.rig.t.Helper()
	status, err := pve.Decode[pve.Task](c.Get(TaskPath(upid) + "/status"))
	require.NoError(c.rig.t, err)
	return status.Data
}

// Wait polls a task, as clients do, and returns its exit status.
func (c Caller) Wait(upid string) string {
	c.rig.t.Helper()
	ticker := time.NewTicker(PollEvery)
	defer ticker.Stop()
	for ; ; <-ticker.C {
		if status := c.Status(upid); status.Status != "running" {
			return status.ExitStatus
		}
	}
}

// Run waits for the task in a reply that must have one, and returns its exit status.
func (c Caller) Run(reply *pve.Reply) string {
	c.rig.t.Helper()
	return c.Wait(c.Data(reply))
}

// TaskLog returns a task's whole log.
func (c Caller) TaskLog(upid string) string {
	c.rig.t.Helper()
	reply := c.Get(TaskPath(upid) + "/log?limit=1000")
	var log pve.Envelope[[]pve.LogLine]
	require.NoError(c.rig.t, json.Unmarshal(reply.Body, &log), reply.Reason)
	var text strings.Builder
	for _, line := range log.Data {
		text.WriteString(line.T + "\n")
	}
	return text.String()
}

// NextPoll paces a client that polls, as the real ones do.
func NextPoll(ctx context.Context) error {
	select {
	case <-time.After(PollEvery):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
