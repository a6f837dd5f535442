package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

var destroyTask = map[string]string{pve.QEMU: "qmdestroy", pve.LXC: "vzdestroy"}

// idHasMovedOn reports whether the guest that now has the job's ID cannot be the one that the job made: the
// caller has since destroyed a guest with that ID, or the name differs. If we called the job done, the calls
// queued behind it would hit the wrong guest.
func (a *Attempt) idHasMovedOn(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	j := a.Job
	like := pve.UPID{Node: j.EndsOn(), Type: destroyTask[j.Asked.GuestType], ID: strconv.Itoa(j.Asked.VMID), Caller: j.Asked.Caller}
	destroys, _ := a.Proxmox.TasksLike(ctx, like, a.engine.Ledger.Now().Sub(j.Untraced)) // On an error, assume that there were none.
	if slices.ContainsFunc(destroys, func(t pve.Task) bool { return pve.Succeeded(t.Status) && !a.knowsTask(t.UPID) }) {
		return true
	}
	config, _ := a.Proxmox.Config(ctx, pve.Guest{Node: like.Node, Type: j.Asked.GuestType, VMID: j.Asked.VMID}, "")
	return j.Asked.Name != "" && config.GuestName() != "" && config.GuestName() != j.Asked.Name
}

// knowsTask reports whether a task belongs to a job. If a destroy does, it was queued before this job and ran before it.
func (a *Attempt) knowsTask(upid string) bool {
	return a.View(func(v core.View) bool { return v.JobByTask(upid) != nil })
}
