package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// pollPatience rides out a restart of Proxmox's proxy: one failed poll fails a Terraform apply.
const pollPatience = 20 * time.Second

// taskJob returns the job behind the task ID in the path, if the caller owns the
// task or has the privilege on its node. Other tasks are Proxmox's to answer for.
func (x *exchange) taskJob(privilege string) (*core.Job, error) {
	upid, ok := pve.ParseUPID(x.at.name)
	if !ok || (!upid.Issued() && !x.taskTypes[upid.Type]) {
		return nil, errPass
	}
	job, err := x.Ledger.JobByUPID(x.ctx(), x.at.name)
	if err != nil && upid.Issued() {
		// Until the store is back, the honest answer is that no end is known.
		job = &core.Job{UPID: x.at.name, State: core.Queued}
	} else if job == nil {
		return nil, errPass
	}
	if err := x.verifyPatiently(); err != nil {
		return nil, err
	}
	if path := "/nodes/" + upid.Node; !pve.Owns(x.caller, upid.Caller) {
		if allowed, err := x.Access.Allowed(x.ctx(), x.proxmox, path, privilege); err != nil {
			return nil, err
		} else if !allowed {
			return nil, pve.Failure(http.StatusForbidden, fmt.Sprintf("Permission check failed (%s, %s)", path, privilege))
		}
	}
	if job.NeedsWatcher {
		sealed := x.Dispatcher.Seal(job.ID, engine.Order{Credential: x.proxmox.Credential, Address: x.proxmox.Address})
		x.Ledger.Later(func(tx *core.Tx) { tx.LendCredential(job.ID, sealed) })
	}
	return job, nil
}

func (x *exchange) verifyPatiently() error {
	for {
		err := x.verify()
		answered := err == nil || (pve.StatusOf(err) != 0 && !pve.RelayFailed(pve.StatusOf(err)))
		if answered || !x.client.Hold || time.Since(x.arrived) > pollPatience {
			return err
		}
		select {
		case <-time.After(x.Ledger.Policy().Backoff / 2):
		case <-x.ctx().Done():
			return err
		}
	}
}

// taskStatus reads "running" until the job's last attempt ends, which hides a retry.
func (x *exchange) taskStatus() (*pve.Reply, error) {
	job, err := x.taskJob("Sys.Audit")
	if err != nil {
		return nil, err
	}
	task := taskOf(job)
	if task.Status = "running"; job.Finished() {
		task.Status, task.ExitStatus = "stopped", job.Exit
		x.markSeen(job)
	}
	return pve.Success(task), nil
}

func taskOf(job *core.Job) pve.Task {
	upid, _ := pve.ParseUPID(job.UPID)
	task := upid.Task()
	task.UPID = job.UPID
	return task
}

func (x *exchange) markSeen(job *core.Job) {
	if job.OwedResult() && job.Caller == x.caller {
		x.Ledger.Later(func(tx *core.Tx) { tx.MarkSeen(job.ID) })
	}
}

func (x *exchange) taskLog() (*pve.Reply, error) {
	job, err := x.taskJob("Sys.Audit")
	if err == nil {
		err = x.readParams()
	}
	if err != nil {
		return nil, err
	}
	if job.LogIsCut() {
		return nil, errPass
	}
	lines := job.Log
	if job.Finished() {
		lines = append(slices.Clip(lines), pve.LastLine(job.Exit))
	} else if len(lines) == 0 {
		lines = []string{pve.NoContent}
	}
	if x.params.Bool("download") {
		reply := pve.Text(http.StatusOK, "OK", strings.Join(lines, "\n")+"\n")
		reply.Header.Set("Content-Disposition", `attachment; filename="task-`+job.ID+`.log"`)
		return reply, nil
	}
	page := []pve.LogLine{}
	limit := x.params.Int("limit", 50)
	for i := max(x.params.Int("start", 0), 0); i < len(lines) && (limit <= 0 || len(page) < limit); i++ {
		page = append(page, pve.LogLine{N: i + 1, T: lines[i]})
	}
	return pve.Envelope[[]pve.LogLine]{Data: page, Total: len(lines)}.Reply(http.StatusOK, "OK"), nil
}

// stopTask cancels a queued job, or stops its present attempt and forbids another.
func (x *exchange) stopTask() (*pve.Reply, error) {
	if _, err := x.taskJob("Sys.Modify"); err != nil {
		return nil, err
	}
	job, err := decide(x, func(tx *core.Tx) (*core.Job, error) {
		if known := tx.JobByTask(x.at.name); known != nil {
			return tx.Cancel(known.ID, "stopped by "+x.caller), nil
		}
		return nil, nil
	})
	if err != nil {
		return nil, err
	}
	if job != nil && job.Task() != "" {
		task, _ := pve.ParseUPID(job.Task())
		return x.proxmox.StopTask(x.ctx(), task)
	}
	return pve.Success[*string](nil), nil
}
