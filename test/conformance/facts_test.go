package conformance

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

// facts are the ways of Proxmox that pvegate and its clients rely on, and that pvegate must leave as they are.
func facts() []check {
	return []check{
		alike("nextid's answer", "a number in a string", nextIDIsAString),
		alike("nextid for a taken ID", "400 VM N already exists", nextIDForATakenID),
		alike("a read of a missing VM", "500 with the cause in the status line", readOfAMissingVM),
		alike("an error for the web UI", "200 with success=0", errorForTheWebUI),
		alike("a call without a credential", "401", callWithoutACredential),
		alike("the status of an unknown task", "400", statusOfAnUnknownTask),
		alike("a clone with an unknown parameter and a bad one", "400 naming both, no VM", cloneWithBadParameters),
		alike("a clone's task and its log", "names the template, logs the copy", taskOfAClone),
		alike("a clone onto a taken ID", "refused, VM unharmed", cloneOntoATakenID),
		alike("other spellings of a clone, a write and a destroy", "OK", otherSpellings),
		alike("a destroy of a running VM", "500 is running", destroyOfARunningVM),
	}
}

func nextIDIsAString(c client) string {
	text, err := read[string](c, "cluster/nextid")
	if _, ok := pve.ParseVMID(text); err != nil || !ok {
		return fmt.Sprintf("%q, %v", text, err)
	}
	return "a number in a string"
}

func nextIDForATakenID(c client) string {
	reply := c.get(fmt.Sprint("cluster/nextid?vmid=", c.template))
	return fmt.Sprint(reply.Status, " ", strings.ReplaceAll(badParameters(reply)["vmid"], strconv.Itoa(c.template), "N"))
}

func badParameters(reply *pve.Reply) map[string]string {
	var body struct{ Errors map[string]string }
	_ = json.Unmarshal(reply.Body, &body) // Any other body names no parameter.
	return body.Errors
}

func readOfAMissingVM(c client) string {
	reply := c.get(c.vm(c.ids.from) + "/config")
	if !pve.SaysMissing(reply.Reason) {
		return reply.Error()
	}
	return fmt.Sprint(reply.Status, " with the cause in the status line")
}

func errorForTheWebUI(c client) string {
	reply := c.do(http.MethodPost, "/api2/extjs/"+c.vm(c.template)+"/clone", fmt.Sprint("name=_&newid=", c.ids.from))
	var body pve.Params
	if err := json.Unmarshal(reply.Body, &body); err != nil {
		return reply.Error()
	}
	return fmt.Sprintf("%d with success=%s", reply.Status, body["success"])
}

// callWithoutACredential sends no wrong secret, which fail2ban might count against this machine.
func callWithoutACredential(c client) string {
	c.token = ""
	return strconv.Itoa(c.get("cluster/nextid").Status)
}

func statusOfAnUnknownTask(c client) string {
	owner, _, _ := strings.Cut(c.token, "=")
	task := pve.UPID{Node: c.node, PID: 1, PStart: 1, Start: 1, Type: "qmclone", ID: strconv.Itoa(c.template), Caller: owner}
	return strconv.Itoa(c.get(taskPath(task.String()) + "/status").Status)
}

// cloneWithBadParameters is how pvegate has Proxmox check a call that must wait.
func cloneWithBadParameters(c client) string {
	reply := c.do(http.MethodPost, c.vm(c.template)+"/clone", fmt.Sprintf("newid=%d&name=_&%s=1", c.ids.from, unknownParameter))
	if !slices.Equal(slices.Sorted(maps.Keys(badParameters(reply))), []string{"name", unknownParameter}) {
		return c.result(reply)
	}
	if config := c.get(c.vm(c.ids.from) + "/config"); !pve.IsMissing(config) {
		return "a read of the VM gives " + config.Error()
	}
	return fmt.Sprint(reply.Status, " naming both, no VM")
}

// taskOfAClone looks for the log lines from which pvegate learns that the storage's lock is free again.
func taskOfAClone(c client) string {
	reply := c.clone(c.ids.from, "")
	task, ok := reply.Task()
	if !ok {
		return c.result(reply)
	}
	status, err := c.wait(task)
	if err != nil {
		return err.Error()
	}
	if status.ExitStatus != "OK" || status.UPID != task || status.Node != c.node || status.Type != "qmclone" || status.ID != strconv.Itoa(c.template) {
		return fmt.Sprintf("its status is %+v", status)
	}
	log, err := read[[]pve.LogLine](c, taskPath(task)+"/log?limit=5000")
	if err != nil {
		return err.Error()
	}
	disk := slices.IndexFunc(log, func(line pve.LogLine) bool { return strings.HasPrefix(line.T, "create full clone of drive ") })
	progress := slices.IndexFunc(log, func(line pve.LogLine) bool {
		_, ok := pve.Transferred(line.T)
		return ok
	})
	if disk < 0 || progress < disk || log[len(log)-1].T != pve.LastLine("OK") {
		return fmt.Sprintf("its log is %v", log)
	}
	return "names the template, logs the copy"
}

func cloneOntoATakenID(c client) string {
	id := c.ids.from
	if result := c.result(c.clone(id, "")); result != "OK" {
		return "the first clone " + result
	}
	before, err := read[pve.Params](c, c.vm(id)+"/config")
	if err != nil {
		return err.Error()
	}
	reply := c.clone(id, "")
	result := c.result(reply)
	if after, err := read[pve.Params](c, c.vm(id)+"/config"); after["digest"] != before["digest"] {
		return fmt.Sprintf("the VM has changed to %v, %v", after, err)
	}
	if reply.OK() || !pve.IDInUse(reply.Reason) {
		return result
	}
	return "refused, VM unharmed"
}

// otherSpellings sends JSON as capmox does and a last slash as bpg does, and checks that the query beats the body.
func otherSpellings(c client) string {
	id := c.ids.from
	if result := c.result(c.do(http.MethodPost, c.vm(c.template)+"/clone", fmt.Sprintf(`{"newid": %d, "full": 1, "name": %q}`, id, guestName))); result != "OK" {
		return "clone " + result
	}
	if result := c.result(c.do(http.MethodPut, c.vm(id)+"/config?description=query", "description=body")); result != "OK" {
		return "write " + result
	}
	if config, err := read[pve.Params](c, c.vm(id)+"/config"); strings.TrimSpace(config["description"]) != "query" {
		return fmt.Sprintf("the description is %q, %v", config["description"], err)
	}
	return c.result(c.do(http.MethodDelete, c.vm(id)+"/", ""))
}

func destroyOfARunningVM(c client) string {
	id := c.ids.from
	if result := c.runningVM(id); result != "OK" {
		return result
	}
	reply := c.destroy(id)
	if !pve.WrongPowerState(reply.Reason) {
		return c.result(reply)
	}
	return fmt.Sprint(reply.Status, " is running")
}

func (c client) runningVM(id int) string {
	if result := c.result(c.clone(id, "")); result != "OK" {
		return "clone " + result
	}
	if result := c.result(c.power(id, "start")); result != "OK" {
		return "start " + result
	}
	return "OK"
}
