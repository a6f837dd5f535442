package proxy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// listEntry is one task of a list, kept in Proxmox's own bytes where it can be.
type listEntry struct {
	raw json.RawMessage
	// last is when it ended or, if running, began.
	last int64
}

// taskList shows each job as the one task that its client knows, in place of its
// attempts. k8s-proxmox looks for its task only here.
func (x *exchange) taskList() (*pve.Reply, error) {
	if err := x.readParams(); err != nil {
		return nil, err
	}
	if len(recall(x, x.listedJobs)) == 0 {
		return nil, errPass
	}
	reply, err := x.proxmox.Do(x.ctx(), x.request())
	if err != nil {
		return nil, err
	}
	list, err := pve.Decode[[]json.RawMessage](reply)
	if err != nil {
		return nil, err
	}
	auditor, err := x.Access.Allowed(x.ctx(), x.proxmox, "/nodes/"+x.at.Node, "Sys.Audit")
	if err != nil {
		return nil, err
	}
	jobs := store.Read(x.Ledger, x.listedJobs) // Read again: an attempt may have begun or ended meanwhile.
	entries := x.mergeTasks(list.Data, jobs, auditor)
	list.Total = max(list.Total+len(entries)-len(list.Data), 0)
	list.Data = []json.RawMessage{}
	for _, entry := range entries[:min(len(entries), max(x.params.Int("limit", 50), 0))] {
		list.Data = append(list.Data, entry.raw)
	}
	return list.Reply(http.StatusOK, "OK"), nil
}

// listedJobs returns the node's jobs that Proxmox's own list could misreport.
func (x *exchange) listedJobs(v core.View) []*core.Job {
	var jobs []*core.Job
	for j := range v.Jobs() {
		asProxmoxHasIt := j.Finished() && len(j.Tasks) == 1 && j.Tasks[0] == j.UPID
		if j.Node == x.at.Node && j.UPID != "" && !asProxmoxHasIt {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func (x *exchange) mergeTasks(listed []json.RawMessage, jobs []*core.Job, auditor bool) []listEntry {
	attempts := map[string]bool{}
	var entries []listEntry
	for _, job := range jobs {
		for _, task := range job.Tasks {
			attempts[task] = true
		}
		// Jobs are recent, so they belong on the first page.
		if task := listedTask(job); x.params.Int("start", 0) == 0 && (auditor || pve.Owns(x.caller, job.Caller)) && x.wants(task) {
			raw, _ := json.Marshal(task) // A task is plain data.
			entries = append(entries, listEntry{raw, max(task.StartTime, task.EndTime)})
			if job.Finished() {
				x.markSeen(job)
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
	task := taskOf(job)
	if task.Status = "RUNNING"; job.Finished() {
		task.Status, task.EndTime = job.Exit, job.Ended.Unix()
	}
	return task
}

// wants applies the list's filters to a job's task.
func (x *exchange) wants(task pve.Task) bool {
	q, running, kind := x.params, task.EndTime == 0, "error"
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
