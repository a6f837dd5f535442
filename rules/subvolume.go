package rules

import (
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// fillsSubvolume reports whether a container's clone or move has allocated the subvolume that it copies to, as on ZFS.
// The log says nothing until the copy has ended, and only then does the config name the new volume (LXC.pm, copy_volume).
// So it looks for a subvolume that the config lacks. If the caller may not see both, the turn ends with its time.
func fillsSubvolume(ctx context.Context, a *engine.Attempt) bool {
	if a.Job.Asked.GuestType != pve.LXC {
		return false
	}
	var subvolumes []string
	for _, lane := range a.Job.TurnLanes() {
		if lane.Storage != job.AnyStorage && a.Storage(ctx, lane.Storage).MayHoldSubvolumes() {
			volumes, _ := a.Proxmox.Volumes(ctx, a.Job.Node(), lane.Storage, a.Job.Asked.VMID)
			subvolumes = append(subvolumes, slices.DeleteFunc(volumes, func(volume string) bool { return !pve.IsSubvolume(volume) })...)
		}
	}
	if len(subvolumes) == 0 {
		return false
	}
	config, err := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "")
	disks := config.Disks()
	return err == nil && slices.ContainsFunc(subvolumes, func(volume string) bool {
		return !slices.ContainsFunc(disks, func(disk pve.Disk) bool { return disk.Volume == volume })
	})
}
