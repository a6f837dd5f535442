package rules

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

var move = &kind{plan: planMove, Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-move-disk": "qmmove", "lxc-move-volume": "move_volume"},
	Before: noteSubvolumes,
	NewLog: tasklog.Move,
	Judge:  judgeWrite,
	After:  confirmMoved,

	IsCopying: fillsSubvolume,
}}

// confirmMoved is for a move that is a step of a clone. If it was sent twice, the second is refused although the disk
// has moved. And if the storage is full, only the log says so. The moves were chosen on arrival, so the last
// checks that no disk has been left out.
func confirmMoved(ctx context.Context, a *engine.Attempt, o *core.Result) {
	if a.Job.At == 0 || (o.Outcome != job.FailedInProxmox && o.Outcome != job.Succeeded) {
		return
	}
	params := a.Params()
	config, _ := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "") // If it cannot be read, the outcome stands.
	disk, _ := config.Disk(params["disk"] + params["volume"])
	if disk.Storage == params["storage"] && disk.Format() == cmp.Or(params["format"], disk.Format()) && config.Identity() == a.Job.Identity() {
		o.Outcome, o.Exit = job.Succeeded, "OK"
	} else if at := slices.IndexFunc(a.Log, pve.SaysFull); at >= 0 {
		o.Exit = "storage migration failed: " + a.Log[at]
	}
	isLast := !slices.ContainsFunc(a.Job.Steps[a.Job.At+1:], func(s job.Step) bool { return !s.Undo })
	for _, disk := range config.Disks() {
		if isLast && o.Outcome == job.Succeeded && !disk.Unused && disk.Storage != params["storage"] {
			o.Outcome, o.Exit = job.GuestChanged, "its source has gained the disk "+disk.Key+" since the clone was asked for"
		}
	}
}

// planMove is repeatable because a move that fails frees the new disk and leaves the config alone.
func planMove(p *plan) {
	p.Step.Repeatable = true
	p.needOnGuest("VM.Config.Disk")
	if target, ok := pve.ParseVMID(p.Params["target-vmid"]); ok {
		p.need(onGuest(target, "VM.Config.Disk"))
		p.Step.Take(job.GuestLock(target), job.Exclusive)
		p.Asked.Lasting = true
	}
	config, storage, disk := p.config(""), p.Params["storage"], cmp.Or(p.Params["disk"], p.Params["volume"])
	p.changes(job.Disks, job.Disks|job.Snapshots)
	if p.Guest.Type == pve.LXC && !strings.HasPrefix(disk, "unused") {
		p.requires(job.Stopped)
	} else if storage == "" || disk == "tpmstate0" {
		p.Asked.Touch.Minds |= job.Started
	}
	p.relyOnSlots(config, disk)
	if storage != "" { // Without one it gives the disk to another guest, which only renames it.
		p.copies()
		p.use(p.Guest.Node, storage)
	}
	if storage == "" || p.Params.Bool("delete") {
		p.Asked.Touch.Needs |= job.Snapshots // Proxmox takes no disk away that a snapshot has.
		p.useDisks(config, diskNamed(config, disk))
	}
}

func diskNamed(config pve.Params, key string) []pve.Disk {
	if disk, ok := config.Disk(key); ok {
		return []pve.Disk{disk}
	}
	return nil
}

var resize = &kind{plan: planResize, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-resize": "resize", "lxc-resize": "resize"},
	Judge: judgeResize,
	After: confirmSize,
}}

// planResize takes a turn only on LVM, the one kind of storage that locks for it. It does so
// around the whole change, so a timeout on that lock leaves the disk as it was.
func planResize(p *plan) {
	p.Step.Repeatable = true
	p.needOnGuest("VM.Config.Disk")
	config := p.config("")
	p.changes(job.Disks, job.Disks|job.Snapshots)
	p.relyOnSlots(config, p.Params["disk"])
	p.Notes.Absolute = !strings.HasPrefix(strings.TrimSpace(p.Params["size"]), "+")
	disks := diskNamed(config, p.Params["disk"])
	if config == nil || (len(disks) > 0 && strings.HasPrefix(p.storage(disks[0].Storage).Type, "lvm")) {
		p.useDisks(config, disks)
	}
}

var resizeKilled = regexp.MustCompile(`command '/usr/bin/qemu-img resize .*' failed: got timeout$`)

// judgeResize repeats a resize that Proxmox has killed, and that may have grown the disk, only
// if it names the final size. For a container it does not: there the same size is an error.
func judgeResize(a *engine.Attempt, text string) job.Outcome {
	if text != "" && resizeKilled.FindString(text) == text && a.Payload.Notes.Absolute && a.Job.Asked.GuestType == pve.QEMU {
		return job.Transient
	}
	if volumeMissing.MatchString(text) && a.View(func(v core.View) bool { return justArrived(v, a.Job.Asked.VMID) }) {
		return job.Transient
	}
	return judgeWrite(a, text)
}

var volumeMissing = regexp.MustCompile(`^volume '[^']+' does not exist$`)

// arrivesWithin is how long a node may take to see a volume that another node has made on a shared storage. NFS caches a directory for up to a minute.
const arrivesWithin = time.Minute

// justArrived reports whether a job on another node has just made the guest.
func justArrived(v core.View, vmid int) bool {
	made := v.IDs().OnID(vmid, ids.Created)
	if made == nil || v.Now.Sub(made.Since) > arrivesWithin {
		return false
	}
	maker := v.Job(made.Job)
	return maker == nil || maker.EndsOn() != maker.Asked.Node
}

// confirmSize follows the repeat of a resize that was killed. If that one had grown the disk, the repeat finds nothing
// to do, and Proxmox then leaves the old size in the config. Such a resize ends with the first attempt's error.
func confirmSize(ctx context.Context, a *engine.Attempt, o *core.Result) {
	at := slices.IndexFunc(a.Job.Log, resizeKilled.MatchString)
	if o.Outcome != job.Succeeded || at < 0 {
		return
	}
	params := a.Params()
	config, _ := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "") // If it cannot be read, the size is not known to be right.
	if config.SizeOf(params["disk"]) < pve.ParseSize(params["size"]) {
		o.Outcome, o.Exit = job.FailedInProxmox, resizeKilled.FindString(a.Job.Log[at])+" (pvegate: the disk has grown, but the config may keep its old size; `qm disk rescan` mends that)"
	}
}
