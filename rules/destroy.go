package rules

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

var destroy = &kind{plan: planDestroy, forms: forms{"purge": flag, "destroy-unreferenced-disks": flag, "lxc force": flag}, Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-destroy": "qmdestroy", "lxc-destroy": "vzdestroy"},
	NewLog: tasklog.Destroy,
	Judge:  judgeDestroy,
	After:  noteDestroyLock,
}}

// planDestroy is not repeatable for a VM: a destroy that times out on a storage's lock still
// removes it, and leaves the disk. So it has each storage to itself until it ends. A
// container's fails and keeps its config, and with one volume the container is then whole.
func planDestroy(p *plan) {
	p.Asked.Effect = job.Removes
	p.fail(guarded(p.Call))
	p.needOnGuest("VM.Allocate")
	p.Asked.Touch.Changes = job.Whole
	p.Asked.Touch.Minds |= job.Firewall
	if p.Guest.Type == pve.QEMU || !p.Params.Bool("force") {
		p.requires(job.Stopped)
	}
	config := p.config("")
	// If such a call waited, it would destroy the guest once somebody else had lifted the protection.
	protected := config.Bool("protection") && !slices.ContainsFunc(p.ahead, func(j *job.Job) bool { return j.Asked.Touch.Changes.Has(job.Whole | job.Options) })
	if protected || (p.status().HA.Bool("managed") && !p.Params.Bool("purge")) {
		p.passThrough()
	}
	p.adviseOnPurge()
	p.Step.Repeatable = p.Guest.Type == pve.LXC && len(config.Disks()) == 1 && !slices.ContainsFunc(p.ahead, func(j *job.Job) bool { return len(j.Step().Lanes) > 0 })
	p.useDisks(config, config.Disks())
}

// guarded returns an error if the caller takes another's guest for its own.
func guarded(c *engine.Call) error {
	return engine.Read(c, func(v core.View) error { return v.IDs().CheckGuard(c.Guest.VMID, c.Caller, c.Client.Name, c.Origin()) })
}

func judgeDestroy(a *engine.Attempt, text string) job.Outcome {
	if pve.SaysMissing(text) {
		return job.GuestGone
	}
	return judgeWrite(a, text)
}

// noteDestroyLock is for a destroy that has freed the disks, and then timed out as it removed the guest's ACL. No repeat can finish it.
func noteDestroyLock(_ context.Context, a *engine.Attempt, o *core.Result) {
	if usersLocked.MatchString(o.Exit) {
		o.LocksLeft = map[int]string{a.Job.Asked.VMID: "destroyed"}
	}
}
