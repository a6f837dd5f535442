package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

// These take their guest's lock twice or more, with a "lock" in the config in between
// (AbstractConfig.pm). If a later one times out, a repeat is refused for that "lock"
// and so cannot take effect twice.

var snapshot = &kind{plan: planSnapshot, Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-snapshot": "qmsnapshot", "lxc-snapshot": "vzsnapshot"},
	NewLog: tasklog.Snapshot,
	Judge:  judgeSnapshot,
}}

// planSnapshot is repeatable if it takes a storage's lock only to allocate room for the memory, which comes first.
func planSnapshot(p *plan) {
	p.needOnGuest("VM.Snapshot")
	p.Asked.Touch.Changes = job.Snapshots
	p.Asked.Touch.Needs |= job.Options | job.Disks // A rollback to it would not undo a later change that it holds.
	if p.Guest.Type != pve.QEMU {
		return
	}
	config := p.config("")
	p.useChains(config)
	p.Step.Repeatable = len(p.lanes) == 0
	if p.Params.Bool("vmstate") {
		p.dependsOnPower()
		p.saveMemory(config, "")
	}
}

// saveMemory takes a turn where Proxmox puts a VM's memory, unless the call names a storage:
// on the one that the config names, or else beside a disk. It prefers shared storage, and then files.
func (p *plan) saveMemory(config pve.Params, storage string) {
	p.copies()
	if storage == "" {
		storage = config["vmstatestorage"]
	}
	if storage != "" || config == nil {
		p.use(p.Guest.Node, storage)
		return
	}
	used := map[string]pve.Storage{}
	for _, disk := range config.Disks() {
		if !disk.Unused && !disk.CloudInit {
			used[disk.Storage] = p.storage(disk.Storage)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		if s, best := used[name], used[storage]; storage == "" || (s.Shared && !best.Shared) || (s.Shared == best.Shared && s.Files) {
			storage = name
		}
	}
	if storage == "" {
		storage = "local"
	}
	p.use(p.Guest.Node, storage)
}

// useChains takes turns on the LVM storages where each snapshot is a volume of its own.
func (p *plan) useChains(config pve.Params) {
	for _, disk := range config.Disks() {
		if s := p.storage(disk.Storage); s.Chains && s.Type == "lvm" && !disk.Unused {
			p.use(p.Guest.Node, disk.Storage)
		}
	}
}

func judgeSnapshot(a *engine.Attempt, text string) job.Outcome {
	if slices.ContainsFunc(a.Log, func(line string) bool { return strings.HasPrefix(line, "snapshotting '") }) {
		return job.FailedInProxmox
	}
	return judgeConfigFirst(a, text)
}

var deleteSnapshot = &kind{plan: planDeleteSnapshot, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-delete-snapshot": "qmdelsnapshot", "lxc-delete-snapshot": "vzdelsnapshot"},
	Judge: judgeWrite,
}}

// planDeleteSnapshot is not repeatable: if it cannot free the saved memory, it leaves the guest locked.
func planDeleteSnapshot(p *plan) {
	p.needOnGuest("VM.Snapshot")
	p.aboutASnapshot()
	if p.Guest.Type != pve.QEMU {
		return
	}
	if len(p.ahead) > 0 { // The snapshot may be yet to come.
		p.useDisks(pve.Params{}, nil)
	}
	config := p.config(p.Item)
	p.useStorageOf(config, "vmstate")
	p.useChains(config)
}

var rollback = &kind{plan: planRollback, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-rollback": "qmrollback", "lxc-rollback": "vzrollback"},
	Judge: judgeWrite,

	ChangesIdentity: true,
}}

// planRollback is not repeatable: a timeout on a volume chain leaves the guest locked.
func planRollback(p *plan) {
	p.needOnGuest("VM.Snapshot", "VM.Snapshot.Rollback")
	p.Asked.Touch.Needs |= job.Snapshots
	p.Asked.Touch.Changes = job.Whole
	// It stops the guest, and starts it again if asked to, or if the snapshot has its memory.
	var saved pve.Params
	if p.Guest.Type == pve.QEMU {
		p.useChains(p.config(""))
		saved = p.config(p.Item)
	}
	mayHaveMemory := p.Guest.Type == pve.QEMU && saved == nil
	if p.Params.Bool("start") || saved.Has("vmstate") || mayHaveMemory {
		p.leavesRunning()
	}
	if !p.Params.Bool("start") && !saved.Has("vmstate") {
		p.Asked.Touch.Changes |= job.Stopped
	}
}

// aboutASnapshot says that the call changes only the snapshot that it names, which must still be the same one.
func (p *plan) aboutASnapshot() {
	p.changes(job.Snapshots, job.Snapshots)
	p.Asked.Touch.Needs |= job.Snapshots
}

var describeSnapshot = &kind{plan: func(p *plan) {
	p.needOnGuest("VM.Snapshot")
	p.aboutASnapshot()
}, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-snapshot-config": "", "lxc-snapshot-config": ""},
	Judge: judgeConfigFirst,
}}
