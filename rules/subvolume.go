package rules

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// When a container's clone or move copies to a subvolume, as on ZFS, its log says nothing until the copy has ended. Only then
// does the config name the new volume (LXC.pm, copy_volume). So a new subvolume that the config lacks is one that is
// being filled. If the caller may not see both, the turn ends with its time.

// subvolumesOf lists the container's subvolumes on each storage where the job has a turn. It is nil unless the job copies a container.
func subvolumesOf(ctx context.Context, a *engine.Attempt) map[string][]string {
	if a.Job.Asked.GuestType != pve.LXC || !a.Job.Copies() {
		return nil
	}
	listed := map[string][]string{}
	for _, lane := range a.Job.TurnLanes() {
		if lane.Storage != job.AnyStorage && a.Storage(ctx, lane.Storage).MayHoldSubvolumes() {
			volumes, _ := a.Proxmox.Volumes(ctx, a.Job.Node(), lane.Storage, a.Job.Asked.VMID)
			listed[lane.Storage] = slices.DeleteFunc(volumes, func(volume string) bool { return !pve.IsSubvolume(volume) })
		}
	}
	return listed
}

// noteSubvolumes keeps a stray one from being taken for the task's.
func noteSubvolumes(ctx context.Context, a *engine.Attempt) *core.Result {
	a.VolumesBefore = subvolumesOf(ctx, a)
	return nil
}

func fillsSubvolume(ctx context.Context, a *engine.Attempt) bool {
	var made []string
	for storage, volumes := range subvolumesOf(ctx, a) {
		made = append(made, slices.DeleteFunc(volumes, func(volume string) bool { return slices.Contains(a.VolumesBefore[storage], volume) })...)
	}
	if len(made) == 0 {
		return false
	}
	config, err := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "")
	disks := config.Disks()
	return err == nil && slices.ContainsFunc(made, func(volume string) bool {
		return !slices.ContainsFunc(disks, func(disk pve.Disk) bool { return disk.Volume == volume })
	})
}
