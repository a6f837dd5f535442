package rules

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// Both lists of tasks show each job as the one task that its client knows, in place of its attempts.

// maxListed bounds the queued jobs in the cluster's list, and the ended ones. The web UI reads all of it every few seconds.
const maxListed = 100

// listEntry is one task of a list: a job, or else Proxmox's own bytes.
type listEntry struct {
	job *core.Job
	raw json.RawMessage
	// last is when it ended or, if running, began.
	last int64
}

// taskList is what differs between the two lists.
type taskList struct {
	// auditPath is where Sys.Audit shows everyone's tasks, and owns says who sees a task without it.
	auditPath string
	owns      func(caller, owner string) bool
	// covers picks the jobs whose attempts are taken out, and shown those of them that are put in.
	covers func(*core.Job) bool
	shown  func([]*core.Job) []*core.Job
	entry  func(*core.Job) json.RawMessage
	limit  int
}

// nodeTasks is the only place where k8s-proxmox looks for its task.
func nodeTasks(c *engine.Call) engine.Result {
	return taskList{
		auditPath: "/nodes/" + c.Guest.Node, owns: pve.Owns, limit: max(c.Params.Int("limit", 50), 0),
		covers: func(j *core.Job) bool { return j.Node == c.Guest.Node },
		shown: func(jobs []*core.Job) []*core.Job {
			firstPage := c.Params.Int("start", 0) == 0 // Jobs are recent, so they belong there.
			return slices.DeleteFunc(jobs, func(j *core.Job) bool { return !firstPage || !wants(c.Params, listedTask(j)) })
		},
		entry: func(j *core.Job) json.RawMessage { return asJSON(listedTask(j)) },
	}.answer(c)
}

// clusterTasks fills the web UI's task panel, the only place where a person sees what became of a queued clone.
func clusterTasks(c *engine.Call) engine.Result {
	return taskList{
		auditPath: "/", limit: math.MaxInt, entry: panelEntry,
		// Proxmox compares the caller with the task's user here, so a token does not see its own tasks.
		owns:   func(caller, owner string) bool { return caller == pve.UserOf(owner) },
		covers: func(j *core.Job) bool { return j.Task() != j.TaskID },
		shown:  func(jobs []*core.Job) []*core.Job { return fewOf(jobs, c.Caller) },
	}.answer(c)
}

func (l taskList) answer(c *engine.Call) engine.Result {
	if len(engine.ReadFresh(c, l.jobs)) == 0 {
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
	jobs := engine.Read(c, l.jobs) // Read again: an attempt may have begun or ended meanwhile.
	entries := withoutAttempts(list.Data, jobs)
	if foreign := func(j *core.Job) bool { return !l.owns(c.Caller, j.Caller) }; slices.ContainsFunc(jobs, foreign) {
		if auditor, err := c.Allowed(l.auditPath, "Sys.Audit"); err != nil {
			return engine.Fail(err)
		} else if !auditor {
			jobs = slices.DeleteFunc(jobs, foreign)
		}
	}
	if jobs = l.shown(jobs); len(jobs) == 0 && len(entries) == len(list.Data) {
		return engine.Answer(reply, nil)
	}
	for _, j := range jobs {
		entries = append(entries, listEntry{job: j, last: lastChange(j).Unix()})
	}
	slices.SortStableFunc(entries, func(a, b listEntry) int { return cmp.Compare(b.last, a.last) })
	if l.limit != math.MaxInt { // Only a list with pages has a total.
		list.Total = max(list.Total+len(entries)-len(list.Data), 0)
	}
	list.Data = []json.RawMessage{}
	for _, e := range entries[:min(len(entries), l.limit)] {
		if e.job != nil {
			if e.raw = l.entry(e.job); e.job.Finished() {
				c.Engine.ToldResult(c, e.job)
			}
		}
		list.Data = append(list.Data, e.raw)
	}
	return engine.Answer(list.Reply(http.StatusOK, "OK"), nil)
}

// jobs returns those that Proxmox's own list could misreport.
func (l taskList) jobs(v core.View) []*core.Job {
	var jobs []*core.Job
	for j := range v.Jobs() {
		asProxmoxHasIt := j.Finished() && len(j.Tasks) == 1 && j.Tasks[0] == j.TaskID
		if j.TaskID != "" && !asProxmoxHasIt && l.covers(j) {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

func withoutAttempts(listed []json.RawMessage, jobs []*core.Job) []listEntry {
	attempts := map[string]bool{}
	for _, job := range jobs {
		for _, task := range job.Tasks {
			attempts[task] = true
		}
	}
	var entries []listEntry
	for _, raw := range listed {
		var task pve.Params
		if json.Unmarshal(raw, &task) != nil || !attempts[task["upid"]] {
			entries = append(entries, listEntry{raw: raw, last: int64(max(task.Int("starttime", 0), task.Int("endtime", 0)))})
		}
	}
	return entries
}

func lastChange(j *core.Job) time.Time { return cmp.Or(j.Ended, j.Created) }

// fewOf keeps every started job, and the newest of the queued and of the ended, the caller's own first.
func fewOf(jobs []*core.Job, caller string) []*core.Job {
	slices.SortFunc(jobs, func(a, b *core.Job) int {
		switch {
		case a.Caller == caller && b.Caller != caller:
			return -1
		case a.Caller != caller && b.Caller == caller:
			return 1
		}
		return lastChange(b).Compare(lastChange(a))
	})
	var queued, ended int
	return slices.DeleteFunc(jobs, func(j *core.Job) bool {
		switch {
		case j.State == core.Queued:
			queued++
			return queued > maxListed
		case j.Finished():
			ended++
			return ended > maxListed
		}
		return false
	})
}

// panelEntry has a pid only while the job is unfinished, which is how the web UI tells.
func panelEntry(j *core.Job) json.RawMessage {
	entry := struct {
		pve.Task
		// These hide the task's own fields, so that they can be left out.
		PID    int64  `json:"pid,omitempty"`
		PStart int64  `json:"pstart,omitempty"`
		Status string `json:"status,omitempty"`
		Saved  string `json:"saved"`
	}{Task: listedTask(j), Status: j.Exit, Saved: "1"}
	if !j.Finished() {
		entry.PID, entry.Status, entry.Saved = entry.Task.PID, "", "0"
	}
	return asJSON(entry)
}

func asJSON[T any](plain T) json.RawMessage {
	raw, _ := json.Marshal(plain) // Plain data cannot fail.
	return raw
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
