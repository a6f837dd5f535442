package rules

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// lineUpFor puts the job in the line of a file or volume.
func (p *plan) lineUpFor(id string, alone bool) {
	file, named := pve.ParseFile(id)
	if !named || len(p.Step.Locks) >= 2*maxLanes {
		return
	}
	for _, lane := range p.lanesOf(p.Guest.Node, file.Storage) {
		p.Step.Take(job.FileLock(lane, file.Name), alone)
	}
}

// useFiles keeps the call's order with those that upload, replace or delete the files and volumes that it names.
func (p *plan) useFiles() {
	copied := p.Params.Copied()
	for _, id := range slices.Concat(copied, p.Params.Attached()) {
		p.lineUpFor(id, job.Shared)
	}
	for _, id := range copied[:min(len(copied), maxLanes)] { // Proxmox locks the guest that owns an imported disk, as it does a clone's source.
		if owner, isDisk := pve.VolumeOwner(id); isDisk && owner != p.Asked.VMID {
			making := engine.ReadFresh(p.Call, func(v core.View) *job.Job { return v.Locks().Claim(owner) })
			if making == nil || making.Asked.Caller != p.Caller { // A guest that is still to be made has no ACL yet.
				p.need(onGuest(owner, "VM.Clone"))
			}
			p.Step.Take(job.GuestLock(owner), job.Shared)
		}
	}
	if len(copied) > 0 {
		p.Asked.Touch.Needs |= job.Content
	}
}
