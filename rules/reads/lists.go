package reads

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// Both lists of tasks show each job as the one task that its client knows, in place of its attempts.

// maxListed bounds the queued jobs in the cluster's list, and the ended ones. The web UI reads all of it every few seconds.
const maxListed = 100

// taskList is what differs between the two lists.
type taskList struct {
	// auditPath is where Sys.Audit shows everyone's tasks, and owns says who sees a task without it.
	auditPath string
	owns      func(caller, owner string) bool
	// covers picks the jobs whose attempts are taken out, and shown those of them that are put in.
	covers func(*job.Job) bool
	shown  func([]*job.Job) []*job.Job
	entry  func(*job.Job) pve.Entry
	limit  int
}

// NodeTasks is the only place where k8s-proxmox looks for its task.
func NodeTasks(c *engine.Call) engine.Result {
	if c.Client.PollsTaskList {
		if err := c.Engine.PolledList(c); err != nil {
			return engine.Fail(err)
		}
	}
	return taskList{
		auditPath: "/nodes/" + c.Guest.Node, owns: pve.Owns, limit: max(c.Params.Int("limit", 50), 0),
		covers: func(j *job.Job) bool { return j.Asked.Node == c.Guest.Node },
		shown: func(jobs []*job.Job) []*job.Job {
			firstPage := c.Params.Int("start", 0) == 0 // Jobs are recent, so they belong there.
			return slices.DeleteFunc(jobs, func(j *job.Job) bool { return !firstPage || !wants(c.Params, listedTask(j)) })
		},
		entry: func(j *job.Job) pve.Entry { return asJSON(listedTask(j)) },
	}.answer(c)
}

// ClusterTasks fills the web UI's task panel, the only place where a person sees what became of a queued clone.
func ClusterTasks(c *engine.Call) engine.Result {
	return taskList{
		auditPath: "/", limit: math.MaxInt, entry: panelEntry,
		// Proxmox compares the caller with the task's user here, so a token does not see its own tasks.
		owns:   func(caller, owner string) bool { return caller == pve.UserOf(owner) },
		covers: func(j *job.Job) bool { return j.Task() != j.Reply.TaskID },
		shown:  func(jobs []*job.Job) []*job.Job { return fewOf(jobs, c.Caller) },
	}.answer(c)
}

func (l taskList) answer(c *engine.Call) engine.Result {
	if !engine.ReadFresh(c, func(v core.View) bool { return anyJob(v, l.misreports) }) {
		return engine.Pass
	}
	return editList(c, func(in *pve.ListReader, out *pve.ListWriter) error {
		// The jobs are read after Proxmox has answered, as an attempt may have begun or ended meanwhile.
		page, gained, err := l.jobsFor(c)
		if err != nil {
			return err
		}
		left := page
		putJobsAfter := func(second int64) {
			for len(left) > 0 && lastChange(left[0]).Unix() > second && out.Len() < l.limit {
				if left[0].Finished() {
					c.Engine.ToldResult(c, left[0])
				}
				out.Put(l.entry(left[0]))
				left = left[1:]
			}
		}
		for task := range in.Entries() {
			if engine.Read(c, func(v core.View) bool { return l.hides(v, task, page) }) {
				gained--
				continue
			}
			putJobsAfter(int64(max(task.Int("starttime"), task.Int("endtime"))))
			if out.Len() < l.limit {
				out.Put(task)
			}
		}
		putJobsAfter(math.MinInt64)
		if l.limit != math.MaxInt { // Only a list with pages has a total.
			out.Total = max(in.Total+gained, 0)
		}
		return nil
	})
}

// misreports says whether Proxmox's own list could give a wrong picture of the job.
func (l taskList) misreports(j *job.Job) bool {
	return j.Reply.HasTask() && !j.AsProxmoxHasIt() && l.covers(j)
}

// jobsFor returns the jobs on the caller's page, newest first, and how many there are on all pages.
func (l taskList) jobsFor(c *engine.Call) (page []*job.Job, total int, err error) {
	own := func(j *job.Job) bool { return l.owns(c.Caller, j.Asked.Caller) }
	foreign := func(j *job.Job) bool { return l.misreports(j) && !own(j) }
	auditor := false
	if engine.Read(c, func(v core.View) bool { return anyJob(v, foreign) }) {
		if auditor, err = c.Allowed(l.auditPath, "Sys.Audit"); err != nil {
			return nil, 0, err
		}
	}
	jobs := l.shown(engine.Read(c, func(v core.View) (jobs []*job.Job) {
		for j := range v.Jobs() {
			if l.misreports(j) && (auditor || own(j)) {
				jobs = append(jobs, j)
			}
		}
		return jobs
	}))
	slices.SortFunc(jobs, func(a, b *job.Job) int { return lastChange(b).Compare(lastChange(a)) })
	// The copy lets go of the rest, which a slow client would otherwise keep in memory.
	return slices.Clone(jobs[:min(len(jobs), l.limit)]), len(jobs), nil
}

// hides says whether a task of Proxmox's is left out, being an attempt of a job. The job may have moved on since the page was chosen.
func (l taskList) hides(v core.View, task pve.Entry, page []*job.Job) bool {
	upid := task.Text("upid")
	own := v.JobByTask(upid)
	switch {
	case own == nil:
		return false
	case slices.ContainsFunc(page, func(j *job.Job) bool { return j.ID == own.ID }):
		return true
	case upid == own.Reply.TaskID && task.Int("endtime") == 0: // This is the client's own task, and it does run.
		return false
	}
	return l.misreports(own)
}

func anyJob(v core.View, matches func(*job.Job) bool) bool {
	for j := range v.Jobs() {
		if matches(j) {
			return true
		}
	}
	return false
}

func lastChange(j *job.Job) time.Time { return cmp.Or(j.End.At, j.Asked.At) }

// fewOf keeps every started job, and the newest of the queued and of the ended, the caller's own first.
func fewOf(jobs []*job.Job, caller string) []*job.Job {
	slices.SortFunc(jobs, func(a, b *job.Job) int {
		switch {
		case a.Asked.Caller == caller && b.Asked.Caller != caller:
			return -1
		case a.Asked.Caller != caller && b.Asked.Caller == caller:
			return 1
		}
		return lastChange(b).Compare(lastChange(a))
	})
	var queued, ended int
	return slices.DeleteFunc(jobs, func(j *job.Job) bool {
		switch {
		case j.State == job.Queued:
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
func panelEntry(j *job.Job) pve.Entry {
	entry := struct {
		pve.Task
		// These hide the task's own fields, so that they can be left out.
		PID    int64  `json:"pid,omitempty"`
		PStart int64  `json:"pstart,omitempty"`
		Status string `json:"status,omitempty"`
		Saved  string `json:"saved"`
	}{Task: listedTask(j), Status: j.End.Exit, Saved: "1"}
	if !j.Finished() {
		entry.PID, entry.Status, entry.Saved = entry.Task.PID, "", "0"
	}
	return asJSON(entry)
}

func listedTask(job *job.Job) pve.Task {
	task := taskNamed(job.Reply.TaskID)
	if task.Status = "RUNNING"; job.Finished() {
		task.Status, task.EndTime = job.End.Exit, job.End.At.Unix()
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
