package proxy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// planDestroy never retries: a destroy that meets the lock still removes the guest.
func planDestroy(p *plan) error {
	p.job.Destroys, p.job.Class = true, core.Short
	if err := p.checkGuard(); err != nil {
		return err
	}
	making := recall(p.exchange, func(v core.View) *core.Job { return v.Claim(p.at.VMID) })
	if making != nil && making.Caller == p.caller && making.GuestType == p.at.Type && !making.Overwrites {
		// The guest has no ACL or disks to read yet. It is the caller's own to call off.
		p.job.Name = making.Name
		p.job.Lanes = slices.DeleteFunc(slices.Clone(making.Lanes), func(l core.Lane) bool { return l.Guest != 0 })
		return nil
	}
	p.need(onGuest(p.at.VMID, "VM.Allocate"))
	config, err := p.config("")
	if err != nil {
		return err
	}
	return p.useDisks(config, config.Disks())
}

// planMove may retry because a failed move frees the new disk and leaves the config alone.
func planMove(p *plan) error {
	p.job.Retries = true
	p.need(onGuest(p.at.VMID, "VM.Config.Disk"))
	config, err := p.config("")
	if err != nil {
		return err
	}
	if storage := p.params["storage"]; storage == "" {
		p.job.Class = core.Short // Giving a disk to another guest only renames it.
	} else if err := p.use(p.at.Node, storage); err != nil || !p.params.Bool("delete") {
		return err
	}
	return p.useDisks(config, diskNamed(config, cmp.Or(p.params["disk"], p.params["volume"])))
}

func diskNamed(config pve.Params, key string) []pve.Disk {
	if disk, ok := config.Disk(key); ok {
		return []pve.Disk{disk}
	}
	return nil
}

// planTemplate never retries: a failed conversion is left half done.
func planTemplate(p *plan) error {
	if p.job.Class = core.Short; p.at.Type == pve.LXC { // Proxmox gives no task ID for it.
		p.holdOnly()
	}
	p.need(onGuest(p.at.VMID, "VM.Allocate"))
	config, err := p.config("")
	if err != nil {
		return err
	}
	return p.useDisks(config, slices.DeleteFunc(config.Disks(), func(d pve.Disk) bool { return d.CloudInit || d.Unused }))
}

// planMigrate queues only a migration that must allocate on the target node.
func planMigrate(p *plan) error {
	p.need(onGuest(p.at.VMID, "VM.Migrate"))
	target := p.params["target"]
	config, err := p.config("")
	if err != nil || !pve.ValidNode(target) {
		return cmp.Or(err, errPass)
	}
	if config == nil {
		return p.use(target, core.AnyStorage)
	}
	mapping := append(p.params.List("targetstorage"), p.params.List("target-storage")...)
	for _, disk := range config.Disks() {
		storage, err := p.storage(disk.Storage)
		if err == nil && !storage.Shared {
			err = p.use(target, mapStorage(mapping, disk.Storage))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mapStorage applies a list of "from:to" pairs and a default, where "1" means no change.
func mapStorage(mapping []string, storage string) string {
	target := storage
	for _, entry := range mapping {
		if from, to, isPair := strings.Cut(entry, ":"); isPair && from == storage {
			return to
		} else if !isPair && entry != "1" {
			target = entry
		}
	}
	return target
}

// planResize queues only on LVM, the one kind of storage that locks for it. It is
// held because capmox never waits for the task, and would start the VM first.
func planResize(p *plan) error {
	p.holdOnly()
	p.job.Retries = true
	p.need(onGuest(p.at.VMID, "VM.Config.Disk"))
	config, err := p.config("")
	if err != nil {
		return err
	}
	disks := diskNamed(config, p.params["disk"])
	for _, disk := range disks {
		if storage, err := p.storage(disk.Storage); err != nil || !strings.HasPrefix(storage.Type, "lvm") {
			return err
		}
	}
	return p.useDisks(config, disks)
}
