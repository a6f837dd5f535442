package pve

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Task is a task's status, and also an entry in a task list.
type Task struct {
	UPID      string `json:"upid"`
	Node      string `json:"node"`
	PID       int64  `json:"pid"`
	PStart    int64  `json:"pstart"`
	StartTime int64  `json:"starttime"`
	EndTime   int64  `json:"endtime,omitempty"`
	Type      string `json:"type"`
	ID        string `json:"id"`
	User      string `json:"user"`
	TokenID   string `json:"tokenid,omitempty"`
	// Status is "running" or "stopped"; in a list, "RUNNING" or the exit status.
	Status string `json:"status"`
	// ExitStatus must be absent while the task runs: Telmate looks at nothing else.
	ExitStatus string `json:"exitstatus,omitempty"`
}

// Task fills in what the ID itself says.
func (u UPID) Task() Task {
	user := UserOf(u.Caller)
	return Task{
		UPID: u.String(), Node: u.Node, PID: u.PID, PStart: u.PStart, StartTime: u.Start, Type: u.Type, ID: u.ID,
		User: user, TokenID: strings.TrimPrefix(u.Caller[len(user):], "!"),
	}
}

// LogLine is a numbered line of a task's log.
type LogLine struct {
	N int    `json:"n"`
	T string `json:"t"`
}

// NoContent is the one line that Proxmox shows for an empty log.
const NoContent = "no content"

// LogPage is the most lines that TaskLog returns at once.
const LogPage = 500

// TaskExit returns a task's exit status, or "" while it runs.
func (c Client) TaskExit(ctx context.Context, task UPID) (string, error) {
	status, err := Get[Params](ctx, c, nil, "nodes", task.Node, "tasks", task.String(), "status")
	return status["exitstatus"], err
}

// TaskLog returns the lines of a task's log that follow the first skip.
func (c Client) TaskLog(ctx context.Context, task UPID, skip int) ([]string, error) {
	query := url.Values{"start": {strconv.Itoa(skip)}, "limit": {strconv.Itoa(LogPage)}}
	numbered, err := Get[[]LogLine](ctx, c, query, "nodes", task.Node, "tasks", task.String(), "log")
	var lines []string
	for _, line := range numbered {
		if line.N > skip && (line.N > 1 || line.T != NoContent) {
			lines = append(lines, line.T)
		}
	}
	return lines, err
}

// StopTask asks Proxmox to end a task.
func (c Client) StopTask(ctx context.Context, task UPID) (*Reply, error) {
	return c.Do(ctx, Request{Method: http.MethodDelete, Target: apiPath("nodes", task.Node, "tasks", task.String())})
}

// AwaitDaemon returns nil once the node's pvedaemon has answered a call, and so
// has taken up every call that reached it earlier. The task need not exist.
func (c Client) AwaitDaemon(ctx context.Context, task UPID) error {
	_, err := c.TaskExit(ctx, task)
	if StatusOf(err) == http.StatusBadRequest {
		return nil
	}
	return err
}

// ActiveTasks lists the running tasks that the caller may see, on a node or, if none is named, in the cluster.
func (c Client) ActiveTasks(ctx context.Context, node string) ([]UPID, error) {
	query, path := url.Values{"source": {"active"}, "limit": {"1000"}}, []string{"nodes", node, "tasks"}
	if node == "" {
		query, path = nil, []string{"cluster", "tasks"}
	}
	listed, err := Get[[]Params](ctx, c, query, path...)
	var tasks []UPID
	for _, entry := range listed {
		if task, ok := ParseUPID(entry["upid"]); ok && !entry.Has("endtime") {
			tasks = append(tasks, task)
		}
	}
	return tasks, err
}

// TasksLike lists, newest first, the tasks with the node, type, ID and caller of
// like that began within the last age. It goes by the node's own clock.
func (c Client) TasksLike(ctx context.Context, like UPID, age time.Duration) ([]Task, error) {
	query := url.Values{"source": {"all"}, "typefilter": {like.Type}, "limit": {"1000"}}
	asked := time.Now()
	listed, header, err := get[[]Params](ctx, c, query, "nodes", like.Node, "tasks")
	if err != nil {
		return nil, err
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return nil, errors.New("the task list has no date")
	}
	since := now.Add(-age - time.Since(asked) - time.Second).Unix()
	var tasks []Task
	for _, entry := range listed.Data {
		u, ok := ParseUPID(entry["upid"])
		if ok && u.Like(like) && u.Start >= since {
			task := u.Task()
			task.Status, task.EndTime = entry["status"], int64(entry.Int("endtime", 0))
			tasks = append(tasks, task)
		}
	}
	return tasks, nil
}
