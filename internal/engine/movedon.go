package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

var destroyTask = map[string]string{pve.QEMU: "qmdestroy", pve.LXC: "vzdestroy"}

// idHasMovedOn reports whether the guest that has a job's ID is a later one than any that the job may have made:
// its caller has destroyed a guest with that ID since, or this one has another name. Calling the job done
// would then let the calls that are queued behind it hit that guest.
func (a *Attempt) idHasMovedOn(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	j := a.Job
	like := pve.UPID{Node: j.EndsOn(), Type: destroyTask[j.Asked.GuestType], ID: strconv.Itoa(j.Asked.VMID), Caller: j.Asked.Caller}
	destroys, _ := a.Proxmox.TasksLike(ctx, like, a.engine.Ledger.Now().Sub(j.Untraced)) // What cannot be read shows nothing.
	if slices.ContainsFunc(destroys, func(t pve.Task) bool { return pve.Succeeded(t.Status) && !a.knowsTask(t.UPID) }) {
		return true
	}
	config, _ := a.Proxmox.Config(ctx, pve.Guest{Node: like.Node, Type: j.Asked.GuestType, VMID: j.Asked.VMID}, "")
	return j.Asked.Name != "" && config.GuestName() != "" && config.GuestName() != j.Asked.Name
}

// knowsTask reports whether a task is that of a job. Such a destroy ran ahead of this job in their guest's line.
func (a *Attempt) knowsTask(upid string) bool {
	return a.View(func(v core.View) bool { return v.JobByTask(upid) != nil })
}
