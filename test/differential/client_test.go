package differential

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// program is how one kind of client calls Proxmox.
type program struct {
	agent     string
	extJS     bool // asks for the web UI's format, in which an error is a 200
	jsonBody  bool
	readsList bool // looks for its task in the node's list
	impatient bool // pvegate gives it a task ID of its own, where it would keep another's request open
	// adopts means that it takes any guest with an ID that it remembers for its own, and may destroy it.
	adopts bool
}

var programs = map[string]program{
	"terraform":   {agent: rig.Terraform},
	"karpenter":   {agent: rig.Karpenter, jsonBody: true, adopts: true},
	"k8s-proxmox": {agent: rig.K8sProxmox, jsonBody: true, readsList: true, adopts: true},
	"csi":         {agent: "ProxmoxCSIPlugin/1.0", jsonBody: true},
	"capmox":      {agent: rig.Capmox, jsonBody: true, impatient: true, adopts: true},
	"ansible":     {agent: rig.Ansible, impatient: true},
	"web-ui":      {agent: "Mozilla/5.0", extJS: true, impatient: true},
}

type client struct {
	program
	http  *http.Client
	base  string
	token pvesim.Token
}

const pollEvery = 3 * time.Millisecond

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollEvery):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// fetch decodes the body of a successful answer.
func (c client) fetch(ctx context.Context, method, target, contentType, body string, into any) error {
	req, err := http.NewRequestWithContext(ctx, method, c.base+target, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Authorization": {c.token.Header()}, "User-Agent": {c.agent}}
	if body != "" {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return cmp.Or(err, json.Unmarshal(text, into))
}

// api makes a call under /nodes, and decodes the data in its answer.
func (c client) api(ctx context.Context, method, target, contentType, body string, data any) error {
	envelope := struct {
		Data    any
		Success int
		Message string
	}{Data: data, Success: 1}
	format := map[bool]string{false: "json", true: "extjs"}[c.extJS]
	err := c.fetch(ctx, method, "/api2/"+format+"/nodes/"+target, contentType, body, &envelope)
	if err == nil && envelope.Success == 0 {
		return errors.New(strings.TrimSpace(envelope.Message))
	}
	return err
}

func (c client) get(ctx context.Context, target string, data any) error {
	return c.api(ctx, http.MethodGet, target, "", "", data)
}

// mark is the query by which the simulator's journal shows which step a write came from.
// An upload does not take _dc, but each has a content of its own.
func (s step) mark(line int) string {
	if s.verb == "UPLOAD" {
		return fmt.Sprintf("checksum-algorithm=sha256&checksum=%x", sha256.Sum256([]byte(s.form)))
	}
	return fmt.Sprint("_dc=", line)
}

// checkSlot is the read with which an ATTACH begins.
func (c client) checkSlot(ctx context.Context, s step) error {
	var config map[string]json.RawMessage
	slot, _, _ := strings.Cut(s.form, "=")
	if err := c.get(ctx, s.target+"/config", &config); err != nil {
		return err
	}
	if config[slot] != nil {
		return errors.New("the client saw that " + slot + " is taken")
	}
	return nil
}

// send makes a step's call, and returns its task ID if it has one.
func (c client) send(ctx context.Context, line int, s step) (upid string, err error) {
	method, target, contentType, body := s.verb, s.target+"?"+s.mark(line), "application/x-www-form-urlencoded", s.form
	if s.verb == "ATTACH" {
		method, target = http.MethodPut, s.target+"/config?"+s.mark(line)
	}
	switch {
	case s.verb == "UPLOAD":
		const form = "--b\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\niso\r\n" +
			"--b\r\nContent-Disposition: form-data; name=\"filename\"; filename=%q\r\n\r\n%s\r\n--b--\r\n"
		method, target = http.MethodPost, "pve1/storage/local/upload?"+s.mark(line)
		contentType, body = "multipart/form-data; boundary=b", fmt.Sprintf(form, s.target, s.form)
	case body == "":
	case method == http.MethodGet || method == http.MethodDelete:
		target, body = target+"&"+body, ""
	case c.jsonBody:
		contentType, body = "application/json", asJSON(body)
	}
	var data json.RawMessage
	err = c.api(ctx, method, target, contentType, body, &data)
	if strings.HasPrefix(string(data), `"UPID:`) {
		err = cmp.Or(err, json.Unmarshal(data, &upid))
	}
	return upid, err
}

func asJSON(form string) string {
	values, _ := url.ParseQuery(form)
	fields := map[string]string{}
	for key := range values {
		fields[key] = values.Get(key)
	}
	text, _ := json.Marshal(fields)
	return string(text)
}

// exitStatus is empty while the task runs.
func (c client) exitStatus(ctx context.Context, upid string) (string, error) {
	type task struct{ UPID, Status, ExitStatus string }
	tasks := strings.Split(upid, ":")[1] + "/tasks"
	if !c.readsList {
		var t task
		err := c.get(ctx, tasks+"/"+url.PathEscape(upid)+"/status", &t)
		return t.ExitStatus, err
	}
	var ended []task
	err := c.get(ctx, tasks, &ended)
	for _, t := range ended {
		if t.UPID == upid {
			return t.Status, nil
		}
	}
	return "", err
}

// await polls a task until it ends. As with the real clients, any error meanwhile is final.
func (c client) await(ctx context.Context, upid string) error {
	for upid != "" {
		exit, err := c.exitStatus(ctx, upid)
		switch {
		case err != nil, exit == "OK", strings.HasPrefix(exit, "WARNINGS"):
			return err
		case exit != "":
			return errors.New(exit)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
	return nil
}
