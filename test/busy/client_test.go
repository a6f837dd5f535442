package busy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/pvegate/pvegate/test/rig"
)

const ok = "OK"

// habits is how one kind of program calls Proxmox.
type habits struct {
	name, agent string
	format      string        // json, unless set
	jsonBody    bool          // and not a form
	timeout     time.Duration // of one request; zero is none
	taskTimeout time.Duration // zero is none
	readsList   bool          // looks for its task in the node's list
	held        bool          // pvegate keeps its request open, and issues no task ID
}

var (
	terraform  = habits{name: "terraform", agent: rig.Terraform, held: true, taskTimeout: 30 * time.Minute}
	k8sProxmox = habits{name: "k8s-proxmox", agent: rig.K8sProxmox, held: true, jsonBody: true, readsList: true, taskTimeout: time.Minute}
	csi        = habits{name: "csi", agent: "ProxmoxCSIPlugin/1.0", held: true, jsonBody: true}
	capmox     = habits{name: "capmox", agent: rig.Capmox, jsonBody: true}
	ansible    = habits{name: "ansible", agent: rig.Ansible, timeout: 5 * time.Second, taskTimeout: 30 * time.Second}
	webUI      = habits{name: "web-ui", agent: "Mozilla/5.0", format: "extjs", timeout: 30 * time.Second}
)

// call is a request to the node pve1.
type call struct{ method, path, form string }

func get(path string) call        { return call{http.MethodGet, path, ""} }
func post(path, form string) call { return call{http.MethodPost, path, form} }
func put(path, form string) call  { return call{http.MethodPut, path, form} }
func remove(path string) call     { return call{http.MethodDelete, path, ""} }

func vm(id int) string { return fmt.Sprint("qemu/", id) }

func clone(id int, more string) call {
	return post(vm(rig.Template)+"/clone", fmt.Sprint("full=1&newid=", id, more))
}

func (c call) String() string { return strings.TrimSpace(c.method + " " + c.path + " " + c.form) }

// client is a program with those habits. It reports what went wrong as text, so any goroutine may use it.
type client struct {
	habits
	caller rig.Caller
	ctx    context.Context
}

func (c client) within(limit time.Duration) (context.Context, context.CancelFunc) {
	if limit == 0 {
		return context.WithCancel(c.ctx)
	}
	return context.WithTimeout(c.ctx, limit)
}

// request returns a reply's data, or else why there is none.
func (c client) request(what call) (data json.RawMessage, refusal string) {
	ctx, cancel := c.within(c.timeout)
	defer cancel()
	caller, body := c.caller, what.form
	if c.jsonBody && body != "" {
		caller.Header, body = caller.Header.Clone(), asJSON(body)
		caller.Header.Set("Content-Type", "application/json")
	}
	reply, err := caller.Try(ctx, what.method, "/api2/"+cmp.Or(c.format, "json")+"/nodes/pve1/"+what.path, body)
	if err != nil {
		return nil, err.Error()
	}
	if !reply.OK() {
		return nil, cmp.Or(reply.Reason, reply.Error())
	}
	var envelope struct {
		Data    json.RawMessage
		Success *int
		Message string
	}
	if err := json.Unmarshal(reply.Body, &envelope); err != nil {
		return nil, err.Error()
	}
	if envelope.Success != nil && *envelope.Success == 0 {
		return nil, cmp.Or(strings.TrimSpace(envelope.Message), "refused")
	}
	return envelope.Data, ""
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

// answer is a task to wait for, or else the call's outcome.
type answer struct{ upid, outcome string }

func (c client) send(what call) answer {
	data, refusal := c.request(what)
	var upid string
	if json.Unmarshal(data, &upid) == nil && strings.HasPrefix(upid, "UPID:") {
		return answer{upid: upid}
	}
	return answer{outcome: cmp.Or(refusal, ok)}
}

// wait returns OK, or the error that the client ends with. Any error while it polls is final.
func (c client) wait(a answer) string {
	ctx, cancel := c.within(c.taskTimeout)
	defer cancel()
	for a.outcome == "" {
		if a.outcome = c.exitStatus(a.upid); a.outcome == "" && rig.NextPoll(ctx) != nil {
			return "gave up waiting for " + a.upid
		}
	}
	return a.outcome
}

// exitStatus is empty while the task runs.
func (c client) exitStatus(upid string) string {
	type task struct{ UPID, Status, ExitStatus string }
	if !c.readsList {
		var t task
		data, refusal := c.request(get("tasks/" + url.PathEscape(upid) + "/status"))
		if err := json.Unmarshal(data, &t); err != nil {
			return cmp.Or(refusal, err.Error())
		}
		return t.ExitStatus
	}
	var ended []task
	data, refusal := c.request(get("tasks"))
	if err := json.Unmarshal(data, &ended); err != nil {
		return cmp.Or(refusal, err.Error())
	}
	for _, t := range ended {
		if t.UPID == upid {
			return t.Status
		}
	}
	return ""
}

func (c client) run(what call) string { return c.wait(c.send(what)) }

// begin runs a call beside the test, and delivers its outcome.
func (c client) begin(what call) chan string {
	outcome := make(chan string, 1)
	go func() { outcome <- c.run(what) }()
	return outcome
}
