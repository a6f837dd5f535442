package reads

import (
	"fmt"
	"net/http"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/pve"
)

// withTask answers from the job behind the task ID in the path, if the caller owns the
// task or has the privilege on its node. Other tasks are Proxmox's to answer for.
func withTask(c *engine.Call, privilege string, answer func(*job.Job) engine.Result) engine.Result {
	upid, valid := pve.ParseUPID(c.Item)
	if !valid {
		return engine.Pass
	}
	job := c.Engine.Task(c, upid)
	if job == nil {
		return askItsNode(c)
	}
	err := c.Verify()
	if path := "/nodes/" + upid.Node; err == nil && !pve.Owns(c.Caller, upid.Caller) {
		var allowed bool
		if allowed, err = c.Allowed(path, privilege); err == nil && !allowed {
			err = pve.Failure(http.StatusForbidden, fmt.Sprintf("Permission check failed (%s, %s)", path, privilege))
		}
	}
	if err != nil {
		return engine.Fail(err)
	}
	c.Engine.Polled(c, job)
	return answer(job)
}

// askItsNode leaves a call about a task to the node in the task's ID. An upload's task runs on
// the node that received it, and a client that polls the node which it named is told "no such task".
// If that fails, the call passes through: a node that was renamed still has the tasks of its old name.
func askItsNode(c *engine.Call) engine.Result {
	upid, _ := pve.ParseUPID(c.Item)
	if upid.Node == c.Guest.Node || upid.Issued() || c.Params.Bool("download") {
		return engine.Pass
	}
	if err := c.Verify(); err != nil {
		return engine.Fail(err)
	}
	if reply, err := c.Proxmox.Do(c.Ctx, c.Request().OnNode(upid.Node)); err == nil && reply.OK() {
		return engine.Answer(reply, nil)
	}
	return engine.Pass
}

// TaskStatus reads "running" until the job's last attempt ends, which hides a repeat.
func TaskStatus(c *engine.Call) engine.Result {
	return withTask(c, "Sys.Audit", func(job *job.Job) engine.Result {
		job = c.Engine.Refresh(c, job)
		task := taskNamed(c.Item)
		if task.Status = "running"; job.Finished() {
			task.Status, task.ExitStatus = "stopped", job.End.Exit
			c.Engine.ToldResult(c, job)
		}
		return engine.Answer(pve.Success(task), nil)
	})
}

func taskNamed(id string) pve.Task {
	upid, _ := pve.ParseUPID(id)
	task := upid.Task()
	task.UPID = id
	return task
}

func TaskLog(c *engine.Call) engine.Result {
	return withTask(c, "Sys.Audit", func(job *job.Job) engine.Result {
		if job.LogIsCut() {
			return askItsNode(c)
		}
		lines := engine.Read(c, func(v core.View) []string { return explain.LogOf(v, job) })
		if len(lines) == 0 {
			lines = []string{pve.NoContent}
		}
		if c.Params.Bool("download") {
			return engine.Result{Stream: pve.TextFile("task-"+job.ID+".log", lines)}
		}
		return c.List(func(page *pve.ListWriter) error {
			page.Total = len(lines)
			limit := c.Params.Int("limit", 50)
			for i := max(c.Params.Int("start", 0), 0); i < len(lines) && (limit <= 0 || page.Len() < limit); i++ {
				page.Put(asJSON(pve.LogLine{N: i + 1, T: lines[i]}))
			}
			return nil
		})
	})
}

func StopTask(c *engine.Call) engine.Result {
	return withTask(c, "Sys.Modify", func(*job.Job) engine.Result { return engine.Answer(c.Engine.StopTask(c)) })
}
