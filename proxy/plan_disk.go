package proxy

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// planConfig queues a config write only if it allocates or frees a disk.
//
// Proxmox saves the config after each setting. So a retry is safe with one such
// disk, but with two it could allocate the first again, and a digest would no
// longer match. A template's new disk takes the lock twice.
func planConfig(p *plan) error {
	made := p.params.NewDisks()
	deleted := append(p.params.List("delete"), p.params.List("idlist")...)
	touched := slices.DeleteFunc(slices.AppendSeq(slices.Clone(deleted), maps.Keys(p.params)), func(key string) bool { return !pve.IsDiskKey(key) })
	if len(touched) == 0 {
		return errPass
	}
	p.holdOnly()
	p.need(onGuest(p.at.VMID, "VM.Config.Disk"), onGuest(p.at.VMID, "VM.Config.CDROM"), onGuest(p.at.VMID, "VM.Config.Cloudinit"))
	config, err := p.config("")
	if err != nil {
		return err
	}
	var freed []pve.Disk
	for _, key := range touched { // Any other disk is only detached.
		old, had := config.Disk(key)
		next, _ := p.params.Disk(key)
		gone := slices.Contains(deleted, key)
		if had && ((old.CloudInit && (gone || next != old)) || (gone && (old.Unused || p.params.Bool("force")))) {
			freed = append(freed, old)
		}
	}
	changed := slices.Concat(made, freed)
	// Proxmox only warns if it cannot free a cloud-init drive.
	p.job.Retries = p.at.Type == pve.QEMU && len(changed) == 1 && !p.params.Has("digest") && !config.Bool("template") &&
		(len(freed) == 0 || !freed[0].CloudInit)
	if config != nil {
		p.trace.Settings = map[string]string{}
		for _, disk := range changed {
			p.trace.Settings[disk.Key] = config[disk.Key]
		}
	}
	if err := p.allocate(made...); err != nil || (config == nil && !slices.ContainsFunc(deleted, pve.IsDiskKey)) {
		return err
	}
	return p.useDisks(config, freed)
}

func planAllocate(p *plan) error {
	var valid bool
	if p.job.VMID, valid = pve.ParseVMID(p.params["vmid"]); !valid {
		return errPass
	}
	p.holdOnly()
	p.job.Retries = true
	p.trace.Storage, p.trace.Volume = p.at.name, p.params["filename"]
	return p.allocate(pve.Disk{Storage: p.at.name})
}

var volumeOwner = regexp.MustCompile(`(?:vm|base|subvol|basevol)-(\d+)-[^/]*$|^(\d+)/[^/]*$`)

// planFree leaves ISO images alone: capmox waits only 5 s for their deletion.
func planFree(p *plan) error {
	storage, volume := p.at.name, p.at.rest
	if named, rest, full := strings.Cut(volume, ":"); full {
		storage, volume = named, rest
	}
	if !pve.IsGuestVolume(volume) || !pve.ValidStorage(storage) {
		return errPass
	}
	p.job.Class, p.job.Retries, p.taskID = core.Short, true, storage
	if m := volumeOwner.FindStringSubmatch(volume); m != nil {
		p.job.VMID, _ = pve.ParseVMID(m[1] + m[2])
		p.taskID = strconv.Itoa(p.job.VMID) + "@" + storage
	}
	if p.params.Has("delay") { // The caller wants the result, not a task.
		p.holdOnly()
	}
	p.need(grant{"/storage/" + storage, "Datastore.Allocate"})
	return p.use(p.at.Node, storage)
}
