package conformance

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

const (
	// guestName is the name of every VM that the test makes. The clean-up removes no other.
	guestName = "pvegate-conformance"
	// unknownParameter is the one with which pvegate has a call checked but not run.
	unknownParameter = "pvegate-only-checking"

	firstPoll, slowestPoll = 10 * time.Millisecond, time.Second
)

// client calls the guard or pvegate as Terraform would, with Go's User-Agent.
// Its methods return what they saw, failures included, so any goroutine may use them.
type client struct {
	cluster
	ctx  context.Context
	base string
	http *http.Client
}

func newClient(ctx context.Context, c cluster, base string, roots *x509.CertPool) client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: time.Second}
	return client{c, ctx, base, &http.Client{Transport: transport}}
}

// apart returns a client with connections of its own, like another process with the same token.
func (c client) apart() client {
	c.http = &http.Client{Transport: c.http.Transport.(*http.Transport).Clone()}
	return c
}

// do sends a form, or JSON if the body begins with a brace. A path without a leading slash
// is under /api2/json. If no answer comes, the reply has status 0 and the error as its reason.
func (c client) do(method, path, body string) *pve.Reply {
	if !strings.HasPrefix(path, "/") {
		path = "/api2/json/" + path
	}
	req, err := http.NewRequestWithContext(c.ctx, method, c.base+path, strings.NewReader(body))
	if err != nil {
		return &pve.Reply{Reason: err.Error()}
	}
	if c.token != "" {
		req.Header.Set("Authorization", "PVEAPIToken="+c.token)
	}
	if strings.HasPrefix(body, "{") {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return &pve.Reply{Reason: err.Error()}
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	if err != nil {
		return &pve.Reply{Reason: err.Error()}
	}
	return &pve.Reply{Status: resp.StatusCode, Reason: pve.ReasonOf(resp), Body: content}
}

func (c client) get(path string) *pve.Reply { return c.do(http.MethodGet, path, "") }

func read[T any](c client, path string) (T, error) {
	envelope, err := pve.Decode[T](c.get(path))
	if err != nil {
		return envelope.Data, fmt.Errorf("GET %s: %w", path, err)
	}
	return envelope.Data, nil
}

func vmOn(node string, id int) string { return fmt.Sprintf("nodes/%s/qemu/%d", node, id) }

// vm is the path of a VM on the template's node.
func (c client) vm(id int) string { return vmOn(c.node, id) }

// clone asks for a full clone, with more parameters such as "&target=pve2".
func (c client) clone(id int, more string) *pve.Reply {
	return c.do(http.MethodPost, c.vm(c.template)+"/clone", fmt.Sprintf("full=1&name=%s&newid=%d%s", guestName, id, more))
}

func (c client) power(id int, action string) *pve.Reply {
	return c.do(http.MethodPost, c.vm(id)+"/status/"+action, "")
}

func (c client) destroy(id int) *pve.Reply { return c.do(http.MethodDelete, c.vm(id), "") }

func taskPath(task string) string {
	upid, _ := pve.ParseUPID(task)
	return "nodes/" + upid.Node + "/tasks/" + url.PathEscape(task)
}

// wait polls a task until it has ended, and returns its last status.
func (c client) wait(task string) (pve.Task, error) {
	for pause := firstPoll; ; pause = min(pause*3/2, slowestPoll) {
		status, err := read[pve.Task](c, taskPath(task)+"/status")
		if err != nil || status.Status != "running" {
			return status, err
		}
		if status.ExitStatus != "" {
			return status, fmt.Errorf("a running task has the exit status %q", status.ExitStatus)
		}
		select {
		case <-time.After(pause):
		case <-c.ctx.Done():
		}
	}
}

// result waits for a call's task, if it has one. It returns "OK", "refused: WHY" or "task failed: WHY".
func (c client) result(reply *pve.Reply) string {
	if !reply.OK() {
		return fmt.Sprintf("refused: %d %s", reply.Status, reply.Explain())
	}
	task, ok := reply.Task()
	if !ok {
		return "OK"
	}
	status, err := c.wait(task)
	switch {
	case err != nil:
		return err.Error()
	case !pve.Succeeded(status.ExitStatus):
		return "task failed: " + status.ExitStatus
	}
	return "OK"
}

// causeOf returns Proxmox's own words in a result.
func causeOf(result string) string {
	return strings.TrimPrefix(strings.TrimPrefix(result, "task failed: "), "refused: 500 ")
}
