package rules

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var template = &kind{plan: planTemplate, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-template": "qmtemplate", "lxc-template": "vztemplate"},
	Judge: judgeWrite,
	After: awaitConversion,
}}

// planTemplate is not repeatable: a conversion that times out is left half done.
func planTemplate(p *plan) {
	if p.Guest.Type == pve.LXC { // Proxmox starts a task, but does not return its ID.
		p.taskless()
	}
	p.needOnGuest("VM.Allocate")
	p.Asked.Touch.Changes = job.Whole
	p.Asked.Touch.Needs |= job.Snapshots // Proxmox converts no guest that has one.
	p.requires(job.Stopped)
	config := p.config("")
	p.useDisks(config, slices.DeleteFunc(config.Disks(), func(d pve.Disk) bool { return d.CloudInit || d.Unused }))
}

// awaitConversion keeps a container's storages until its task has ended, since that takes their locks once for each volume.
func awaitConversion(ctx context.Context, a *engine.Attempt, o *core.Result) {
	if o.Outcome != job.Succeeded || a.Job.Kind() != "lxc-template" {
		return
	}
	own, _ := pve.ParseUPID(a.Job.TaskLike())
	_ = a.Await(ctx, o, func(ctx context.Context) (bool, error) { // Without the list, the result is Proxmox's own.
		tasks, err := a.Proxmox.ActiveTasks(ctx, a.Job.Node())
		outOfTime := a.View(func(v core.View) bool {
			return v.Now.Sub(a.Job.Attempt.Sent) > v.Policy.Client(a.Job.Asked.Client).TurnWait
		})
		return outOfTime || !slices.ContainsFunc(tasks, own.Like), err
	})
}
