package proxy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// planClone may retry because a failed clone frees its disks and removes its config.
func planClone(p *plan) error {
	p.job.Claims, p.job.Retries, p.job.Source, p.job.Name = true, true, p.at.VMID, p.params.GuestName()
	p.job.VMID, p.choosesID = 0, !p.params.Has("newid")
	if err := p.claim("newid"); err != nil {
		return err
	}
	p.need(onGuest(p.at.VMID, "VM.Clone"))
	if target := p.params["target"]; target != "localhost" {
		p.trace.Home = target
	}
	source, err := p.config(p.params["snapname"])
	if err != nil {
		return err
	}
	if pve.DoubtfulClone(p.params, source) { // Sent at once, so that its client gets Proxmox's own refusal.
		p.job.Class, p.job.Patience = core.Short, time.Nanosecond
	}
	if source == nil {
		if exists, err := p.proxmox.Exists(p.ctx(), p.at.VMID); err != nil || !exists {
			return cmp.Or(err, errPass)
		}
	}
	if err := p.useSource(source); err != nil {
		return err
	}
	storage := p.params["storage"]
	if source == nil {
		return p.use(p.at.Node, storage)
	}
	disks := slices.DeleteFunc(source.Disks(), func(d pve.Disk) bool { return d.Unused })
	for i := range disks {
		disks[i].Storage = cmp.Or(storage, disks[i].Storage)
	}
	return p.allocate(disks...)
}

// useSource adds the source's lane if Proxmox locks it for the whole clone.
func (p *plan) useSource(source pve.Params) error {
	locked := p.at.Type == pve.LXC
	if !locked && source != nil && !source.Bool("template") {
		var err error
		if locked, err = p.proxmox.Running(p.ctx(), p.at.Guest); err != nil {
			return err
		}
	}
	if locked {
		p.addLane(core.Lane{Guest: p.at.VMID})
	}
	return nil
}

// planCreate covers restores too. A failed VM restore keeps its config and some
// disks, and an overwrite has destroyed the old guest, so neither is retried.
func planCreate(p *plan) error {
	container := p.at.Type == pve.LXC
	restore := p.params["archive"] != "" || (container && p.params.Bool("restore"))
	p.job.Claims, p.job.Name, p.job.Overwrites = true, p.params.GuestName(), restore && p.params.Bool("force")
	p.job.Retries = !p.job.Overwrites && (container || !restore)
	if err := p.claim("vmid"); err != nil {
		return err
	}
	p.taskID = strconv.Itoa(p.job.VMID)
	if p.job.Overwrites { // Without a guest that it can read, there is none to compare with later.
		old, _ := p.proxmox.Config(p.ctx(), pve.Guest{Node: p.at.Node, Type: p.at.Type, VMID: p.job.VMID}, "")
		p.job.Identity = old.Identity()
	}
	storage := p.params["storage"]
	if restore {
		p.job.Kind, p.taskType = p.at.Type+"-restore", p.taskType[:2]+"restore"
	}
	if container {
		storage = cmp.Or(storage, "local")
	}
	// A VM's backup names its own storages. A container's root goes to the default one.
	if (restore && !container) || (container && !p.params.Has("rootfs")) {
		if err := p.use(p.at.Node, storage); err != nil {
			return err
		}
	}
	disks := p.params.NewDisks()
	for i := range disks {
		disks[i].Storage = cmp.Or(disks[i].Storage, storage)
	}
	return p.allocate(disks...)
}

// claim reads the new ID, and demands the right to make a guest there.
func (p *plan) claim(param string) error {
	anyOf := []grant{{"/vms", "VM.Allocate"}}
	if !p.choosesID {
		var valid bool
		if p.job.VMID, valid = pve.ParseVMID(p.params[param]); !valid {
			return errPass
		}
		anyOf[0] = onGuest(p.job.VMID, "VM.Allocate")
	}
	if pool := p.params["pool"]; pool != "" {
		anyOf = slices.Insert(anyOf, 0, grant{"/pool/" + pool, "VM.Allocate"})
	}
	if p.job.Overwrites {
		anyOf = append(anyOf, onGuest(p.job.VMID, "VM.Backup"))
	}
	p.need(anyOf...)
	return nil
}

// settleID gives an ID to a clone that named none.
func (p *plan) settleID() (err error) {
	if !p.choosesID {
		return nil
	}
	digest := p.digest()
	if p.job.VMID = store.Read(p.Ledger, func(v core.View) int { return v.UnansweredID(digest) }); p.job.VMID == 0 {
		p.job.VMID, err = p.freshID()
	}
	p.call = p.call.With("newid", strconv.Itoa(p.job.VMID))
	return err
}
