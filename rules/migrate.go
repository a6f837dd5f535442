package rules

import (
	"context"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

var migrate = &kind{plan: planMigrate, Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-migrate": "qmigrate", "lxc-migrate": "vzmigrate", "ha-migrate": "hamigrate"},
	Before: listTargetVolumes,
	NewLog: tasklog.Migration,
	Cause:  tasklog.MigrationCause,
	Judge:  judgeMigrate,
	After:  afterMigration,
}}

// planMigrate takes a turn wherever a local disk lands, and where it is freed at the end.
// It is not repeatable, because the guest has moved by the time that it can meet a storage's lock.
func planMigrate(p *plan) {
	target := p.Params["target"]
	if !pve.ValidNode(target) {
		p.passThrough()
	}
	p.needOnGuest("VM.Migrate")
	p.Asked.Home, p.Asked.Touch.Changes = target, job.Whole
	p.Asked.Lasting = true // A removal that names this node would then be refused.
	if !p.Params.Bool("online") && !p.Params.Bool("restart") {
		p.requires(job.Stopped)
	}
	p.copies()
	config := p.config("")
	if config == nil {
		p.use(target, job.AnyStorage)
		p.Notes.LocksTarget = true
	}
	mapping := append(p.Params.List("targetstorage"), p.Params.List("target-storage")...)
	for _, disk := range config.Disks() {
		if !p.storage(disk.Storage).Shared {
			to := mapStorage(mapping, disk.Storage)
			p.Notes.LocksTarget = p.Notes.LocksTarget || p.storage(to).LocksToImport() || p.Params.Bool("online")
			p.use(target, to)
			freeAtTheEnd(&p.Step, p.lanesOf(p.Guest.Node, disk.Storage))
		}
	}
}

// judgeMigrate waits for a lock on the guest, which a migration checks before it does anything else. It repeats one
// that timed out on its target's lock and was aborted, unless that has left a copy there.
func judgeMigrate(a *engine.Attempt, text string) job.Outcome {
	switch end := tasklog.EndOfMigration(a.Log); {
	case !end.FoundDisks:
		return judgeWrite(a, text)
	case pve.CleanUpTimeout(text) != "" && end.Aborted:
		return job.Transient
	}
	return job.FailedInProxmox
}

// targetStorages lists those that the migration copies to.
func targetStorages(j *job.Job) (storages []string) {
	for _, lane := range j.Step().Lanes {
		if lane.Node == j.EndsOn() && lane.Storage != job.AnyStorage {
			storages = append(storages, lane.Storage)
		}
	}
	return storages
}

// listTargetVolumes notes what the guest's ID already owns on the target, such as a replica, so that it is never named as left behind.
func listTargetVolumes(ctx context.Context, a *engine.Attempt) *core.Result {
	a.VolumesBefore = map[string][]string{}
	for _, storage := range targetStorages(a.Job) {
		if volumes, err := a.Proxmox.Volumes(ctx, a.Job.EndsOn(), storage, a.Job.Asked.VMID); err == nil {
			a.VolumesBefore[storage] = volumes
		}
	}
	return nil
}

// afterMigration finds out where a migration that has failed has left the guest and its disks.
func afterMigration(ctx context.Context, a *engine.Attempt, o *core.Result) {
	awaitHA(ctx, a, o)
	if a.Job.Attempt.AsksHA || !slices.Contains([]job.Outcome{job.FailedInProxmox, job.Transient, job.NoTrace, job.OutcomeUnknown}, o.Outcome) {
		return
	}
	guest := a.Guest(a.Job.Asked.VMID)
	guest.Node = a.Job.EndsOn()
	var config pve.Params
	var err error
	if a.Job.At > 0 || len(a.Log) > 0 {
		config, err = a.Proxmox.Config(ctx, guest, "")
	}
	end := tasklog.EndOfMigration(a.Log)
	// If the guest may have moved, what is on the target may be its only disks.
	stayed := pve.IsMissing(err) || (err != nil && end.Aborted)
	if stayed && end.MayHaveCopied {
		o.Orphans, o.OrphansOn = copiesLeft(ctx, a), guest.Node
	}
	// A client's own migration ends as Proxmox ended it. As a step of a clone, it has done its work if the guest has arrived.
	switch cause := tasklog.MigrationCause(a.Log); {
	case a.Job.At == 0:
	case err == nil && config.Identity() == a.Job.Identity() && !config.Has("lock"):
		o.Outcome, o.Exit = job.Succeeded, "OK"
	case cause != "":
		o.Exit += ": " + cause
	}
}

// copiesLeft names the disks that a migration which was cut short has left on its target.
func copiesLeft(ctx context.Context, a *engine.Attempt) (left []string) {
	for _, storage := range targetStorages(a.Job) {
		volumes, err := a.Proxmox.Volumes(ctx, a.Job.EndsOn(), storage, a.Job.Asked.VMID)
		before, listed := a.VolumesBefore[storage]
		// A guest that this job has made has no replica.
		if err != nil || (!listed && len(volumes) > 0 && a.Job.At == 0) {
			left = append(left, core.UnnamedDisk+storage)
			continue
		}
		for _, volume := range volumes {
			if owner, _ := pve.VolumeOwner(volume); owner == a.Job.Asked.VMID && !slices.Contains(before, volume) {
				left = append(left, tasklog.Orphan(volume))
			}
		}
	}
	return left[:min(len(left), tasklog.MaxDisks)]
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

// emigrate moves a guest to another cluster, whose storages are not pvegate's to queue for.
var emigrate = &kind{plan: func(p *plan) {
	p.needOnGuest("VM.Migrate")
	p.Asked.Lasting, p.Asked.Touch.Changes = true, job.Whole
	if p.Params.Bool("delete") { // Its ID is then withheld like that of any guest that has gone. But it is no reason to call off a clone.
		p.Asked.Effect, p.Asked.Doubtful = job.Removes, true
	}
}, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-remote-migrate": "qmigrate", "lxc-remote-migrate": "vzmigrate"},
	Judge: judgeWrite,
}}
