package pvesim

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

type upid struct {
	node               string
	pid, pstart, start int64
	taskType, id, user string
}

var upidPattern = regexp.MustCompile(`^UPID:([a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?):([0-9A-Fa-f]{8}):` +
	`([0-9A-Fa-f]{8,9}):([0-9A-Fa-f]{8}):([^:\s/]+):([^:\s/]*):([^:\s/]+):$`)

func (u upid) String() string {
	return fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", u.node, u.pid, u.pstart, u.start, u.taskType, u.id, u.user)
}

// ownedBy holds for a token's user too, but not for that user's other tokens.
func (u upid) ownedBy(who string) bool {
	user, _, _ := strings.Cut(u.user, "!")
	return who == u.user || who == user
}

type taskEntry struct {
	UPID       string `json:"upid"`
	Node       string `json:"node"`
	PID        int64  `json:"pid,omitempty"`
	PStart     int64  `json:"pstart,omitempty"`
	StartTime  int64  `json:"starttime"`
	EndTime    int64  `json:"endtime,omitempty"`
	Type       string `json:"type"`
	ID         string `json:"id"`
	User       string `json:"user"`
	TokenID    string `json:"tokenid,omitempty"`
	Status     string `json:"status,omitempty"`
	ExitStatus string `json:"exitstatus,omitempty"`
	Saved      string `json:"saved,omitempty"`
}

func (t *task) entry() taskEntry {
	e := taskEntry{UPID: t.text, Node: t.node, PID: t.pid, PStart: t.pstart, StartTime: t.start, Type: t.taskType, ID: t.id}
	e.User, e.TokenID, _ = strings.Cut(t.user, "!")
	if t.exit != "" {
		e.Status, e.EndTime = t.exit, t.end.Unix()
	}
	return e
}

var errNoTask = badParam("upid", "no such task")

// findTask returns a task of this node that the caller owns or has the privilege for.
func (r *request) findTask(privilege string) (*task, error) {
	t := r.tasks[r.Params["upid"]]
	if t == nil && !upidPattern.MatchString(r.Params["upid"]) {
		return nil, badParam("upid", "unable to parse worker upid")
	}
	if t == nil || t.node != r.host.name {
		return nil, errNoTask
	}
	if t.ownedBy(r.user) {
		return t, nil
	}
	return t, r.require("/nodes/"+r.Call.Node, privilege)
}

func taskStatus(r *request) (any, error) {
	t, err := r.findTask("Sys.Audit")
	if err != nil {
		return nil, err
	}
	e := t.entry()
	e.Status, e.ExitStatus, e.EndTime = "stopped", t.exit, 0
	if t.exit == "" {
		e.Status = "running"
	}
	return e, nil
}

type logLine struct {
	N int    `json:"n"`
	T string `json:"t"`
}

func taskLog(r *request) (any, error) {
	t, err := r.findTask("Sys.Audit")
	if m := upidPattern.FindStringSubmatch(r.Params["upid"]); t == nil && m != nil {
		// The log's handler does not look whether the task exists.
		if !(upid{user: m[7]}).ownedBy(r.user) {
			if err := r.require("/nodes/"+r.Call.Node, "Sys.Audit"); err != nil {
				return nil, err
			}
		}
		if r.on("download") {
			return nil, die("Could not open file '/var/log/pve/tasks/%s/%s' - No such file or directory", m[4][7:], m[0])
		}
		r.total = 1
		return []logLine{{1, "unable to open file - No such file or directory"}}, nil
	}
	if err != nil {
		return nil, err
	}
	if r.on("download") {
		return r.downloadLog(t)
	}
	start, limit := max(r.number("start", 0), 0), r.number("limit", 50)
	lines := []logLine{}
	for i := start; i < len(t.log) && (limit == 0 || len(lines) < limit); i++ {
		lines = append(lines, logLine{i + 1, t.log[i]})
	}
	if r.total = len(t.log); r.total == 0 {
		r.total, lines = 1, []logLine{{1, "no content"}}
	}
	return lines, nil
}

func (r *request) downloadLog(t *task) (any, error) {
	if r.has("start") || r.has("limit") {
		return nil, die("'download' cannot be used together with 'start' or 'limit' parameters")
	}
	name := fmt.Sprintf("task-%s-%s-%s.log", t.node, t.taskType, t.began.UTC().Format(time.RFC3339))
	return &reply{
		status: 200, contentType: "text/plain", body: []byte(strings.Join(t.log, "\n") + "\n"),
		headers: []string{`Content-Disposition: attachment; filename="` + name + `"`},
	}, nil
}

func stopTask(r *request) (any, error) {
	t, err := r.findTask("Sys.Modify")
	if err != nil {
		return nil, err
	}
	t.stop()
	_, err = r.await(&t.ended, 5*time.Second, func() bool { return t.exit != "" })
	return nil, err
}

func (t *task) outcome() string {
	switch {
	case t.exit == "":
		return "unknown"
	case t.exit == "OK":
		return "ok"
	case t.failed():
		return "error"
	}
	return "warning"
}

func (r *request) wantsTask(t *task, user string) bool {
	p, start := r.Params, int(t.start)
	switch {
	case !strings.Contains(strings.ToLower(user), strings.ToLower(p["userfilter"])),
		p["typefilter"] != "" && p["typefilter"] != t.taskType,
		r.VMID != 0 && strconv.Itoa(r.VMID) != t.id,
		start < r.number("since", start), start > r.number("until", start):
		return false
	case r.on("errors"):
		return t.exit != "OK"
	}
	return !r.has("statusfilter") || slices.Contains(splitList(strings.ToLower(p["statusfilter"])), t.outcome())
}

// listTasks shows finished tasks, newest first, unless source asks for running ones.
func listTasks(r *request) (any, error) {
	auditor := r.may("/nodes/"+r.Call.Node, "Sys.Audit")
	start, limit := r.number("start", 0), r.number("limit", 50)
	out := []taskEntry{}
	add := func(tasks []*task) {
		for _, t := range slices.Backward(tasks) {
			e, visible := t.entry(), t.ownedBy(r.user)
			if t.exit == "" { // these keep the token in user, so its user does not own them
				e.Status, e.Saved, e.User, e.TokenID, visible = "RUNNING", "0", t.user, "", t.user == r.user
			}
			if (auditor || visible) && r.wantsTask(t, e.User) {
				if r.total++; r.total > start && len(out) < limit {
					out = append(out, e)
				}
			}
		}
	}
	source := r.Params["source"]
	if source == "active" || source == "all" {
		add(r.host.active)
	}
	if source != "active" {
		add(r.host.finished)
	}
	return out, nil
}

func clusterTasks(r *request) (any, error) {
	const recent = 25
	auditor := r.may("/", "Sys.Audit")
	out := []taskEntry{}
	for _, n := range r.nodes {
		for _, t := range slices.Backward(slices.Concat(n.finished[max(len(n.finished)-recent, 0):], n.active)) {
			e := t.entry()
			if e.PStart = 0; t.exit != "" {
				e.PID, e.Saved = 0, "1"
			}
			if auditor || e.User == r.user {
				out = append(out, e)
			}
		}
	}
	return out, nil
}
