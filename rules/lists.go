package rules

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// listEntry is one task of a list, kept in Proxmox's own bytes where it can be.
type listEntry struct {
	raw json.RawMessage
	// last is when it ended or, if running, began.
	last int64
}

// nodeTasks shows each job as the one task that its client knows, in place of its
// attempts. k8s-proxmox looks for its task only here.
func nodeTasks(c *engine.Call) engine.Result {
	onNode := func(v core.View) []*core.Job { return listedJobs(c, v) }
	if len(engine.ReadFresh(c, onNode)) == 0 {
		return engine.Pass
	}
	reply, err := c.Proxmox.Do(c.Ctx, c.Request())
	if err != nil {
		return engine.Fail(err)
	}
	list, err := pve.Decode[[]json.RawMessage](reply)
	if err != nil {
		return engine.Fail(err)
	}
	auditor, err := c.Allowed("/nodes/"+c.Guest.Node, "Sys.Audit")
	if err != nil {
		return engine.Fail(err)
	}
	entries := mergeTasks(c, list.Data, engine.Read(c, onNode), auditor) // Read again: an attempt may have begun or ended meanwhile.
	list.Total = max(list.Total+len(entries)-len(list.Data), 0)
	list.Data = []json.RawMessage{}
	for _, entry := range entries[:min(len(entries), max(c.Params.Int("limit", 50), 0))] {
		list.Data = append(list.Data, entry.raw)
	}
	return engine.Answer(list.Reply(http.StatusOK, "OK"), nil)
}

// listedJobs returns the node's jobs that Proxmox's own list could misreport.
func listedJobs(c *engine.Call, v core.View) []*core.Job {
	var jobs []*core.Job
	for j := range v.Jobs() {
		asProxmoxHasIt := j.Finished() && len(j.Tasks) == 1 && j.Tasks[0] == j.TaskID
		if j.Node == c.Guest.Node && j.TaskID != "" && !asProxmoxHasIt {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func mergeTasks(c *engine.Call, listed []json.RawMessage, jobs []*core.Job, auditor bool) []listEntry {
	attempts := map[string]bool{}
	var entries []listEntry
	for _, job := range jobs {
		for _, task := range job.Tasks {
			attempts[task] = true
		}
		// Jobs are recent, so they belong on the first page.
		if task := listedTask(job); c.Params.Int("start", 0) == 0 && (auditor || pve.Owns(c.Caller, job.Caller)) && wants(c.Params, task) {
			raw, _ := json.Marshal(task) // A task is plain data.
			entries = append(entries, listEntry{raw, max(task.StartTime, task.EndTime)})
			if job.Finished() {
				c.Engine.ToldResult(c, job)
			}
		}
	}
	for _, raw := range listed {
		var task pve.Params
		if json.Unmarshal(raw, &task) != nil || !attempts[task["upid"]] {
			entries = append(entries, listEntry{raw, int64(max(task.Int("starttime", 0), task.Int("endtime", 0)))})
		}
	}
	slices.SortStableFunc(entries, func(a, b listEntry) int { return cmp.Compare(b.last, a.last) })
	return entries
}

func listedTask(job *core.Job) pve.Task {
	task := taskNamed(job.TaskID)
	if task.Status = "RUNNING"; job.Finished() {
		task.Status, task.EndTime = job.Exit, job.Ended.Unix()
	}
	return task
}

// wants applies the list's filters to a job's task.
func wants(q pve.Params, task pve.Task) bool {
	running, kind := task.EndTime == 0, "error"
	switch {
	case running:
		kind = "unknown"
	case task.Status == "OK":
		kind = "ok"
	case pve.Succeeded(task.Status):
		kind = "warning"
	}
	source := cmp.Or(q["source"], "archive")
	switch {
	case running && source == "archive", !running && source == "active":
	case q.Bool("errors") && kind == "ok":
	case !q.Bool("errors") && q.Has("statusfilter") && !strings.Contains(strings.ToLower(q["statusfilter"]), kind):
	case q["typefilter"] != "" && q["typefilter"] != task.Type, q["vmid"] != "" && q["vmid"] != task.ID:
	case !strings.Contains(strings.ToLower(task.User), strings.ToLower(q["userfilter"])):
	case task.StartTime < int64(q.Int("since", 0)), q.Has("until") && task.StartTime > int64(q.Int("until", 0)):
	default:
		return true
	}
	return false
}
