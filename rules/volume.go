package rules

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var allocate = &kind{plan: planAllocate, Kind: engine.Kind{
	Tasks:  map[string]string{"volume-allocate": ""},
	Before: confirmNoVolume,
	After:  noteLoneVolume,
	Find:   findVolume,
}}

func planAllocate(p *plan) {
	var valid bool
	if p.Asked.VMID, valid = pve.ParseVMID(p.Params["vmid"]); !valid || !pve.ValidStorage(p.Item) {
		p.passThrough()
	}
	p.Step.Repeatable, p.Asked.Name = true, p.Params["filename"]
	p.Notes.Storage, p.Notes.Volume = p.Item, p.Params["filename"]
	p.changes(job.Whole, job.Nothing)
	p.allocate(pve.Disk{Storage: p.Item})
	p.lineUpFor(p.Item+":"+p.Params["filename"], job.Exclusive)
}

func volumeNamed(volumes []string, name string) string {
	at := slices.IndexFunc(volumes, func(id string) bool { return strings.HasSuffix(id, ":"+name) || strings.HasSuffix(id, "/"+name) })
	if at < 0 {
		return ""
	}
	return volumes[at]
}

// confirmNoVolume keeps an older volume from passing for the one that a lost request
// made. The list may be a little old, so the jobs since then count too.
func confirmNoVolume(ctx context.Context, a *engine.Attempt) *core.Result {
	volumes, err := a.RecentVolumes(ctx, a.Payload.Notes.Storage)
	a.SawNoEffect = err == nil && volumeNamed(volumes, a.Payload.Notes.Volume) == "" && !a.View(func(v core.View) bool {
		for j := range v.Jobs() {
			if j.Finished() && j.Asked.Kind == a.Job.Asked.Kind && j.Asked.Name == a.Job.Asked.Name && slices.Equal(j.Step().Lanes, a.Job.Step().Lanes) {
				return true
			}
		}
		return false
	})
	return nil
}

func findVolume(ctx context.Context, a *engine.Attempt) (engine.Found, error) {
	if !a.SawNoEffect {
		const why = "Proxmox's reply was lost, and the volume may have been there before"
		return engine.Found{Outcome: &core.Result{Outcome: job.OutcomeUnknown, Exit: why}}, nil
	}
	volumes, err := a.Proxmox.Volumes(ctx, a.Job.Asked.Node, a.Payload.Notes.Storage, a.Job.Asked.VMID)
	id := volumeNamed(volumes, a.Payload.Notes.Volume)
	if id == "" {
		return engine.NoTrace, err
	}
	a.Reply = pve.Success(id)
	return engine.Found{Outcome: &core.Result{Outcome: job.Succeeded, Exit: "OK"}}, nil
}

// noteLoneVolume keeps an ID from being offered once it owns a volume and has no guest.
func noteLoneVolume(ctx context.Context, a *engine.Attempt, o *core.Result) {
	if o.Outcome != job.Succeeded || a.View(func(v core.View) bool { return v.Locks().Claim(a.Job.Asked.VMID) != nil }) {
		return
	}
	if !a.View(func(v core.View) bool { return v.IDs().OnID(a.Job.Asked.VMID, ids.OwnsVolume) != nil }) {
		if exists, _ := a.Proxmox.Exists(ctx, a.Job.Asked.VMID); exists {
			return
		}
	}
	made, _ := pve.Decode[string](a.Reply)
	o.Made = made.Data
}

var free = &kind{plan: planFree, forms: forms{}, Kind: engine.Kind{
	Tasks: map[string]string{"volume-delete": "imgdel"},
	Judge: judgeWrite,
	After: func(_ context.Context, a *engine.Attempt, o *core.Result) {
		if o.Outcome == job.Succeeded && a.Job.Asked.VMID != 0 {
			o.Freed = a.Payload.Notes.Volume
		}
	},
}}

// planFree covers ISO images and backups too, which Proxmox frees under the same lock. A timeout leaves the volume whole.
func planFree(p *plan) {
	volume := p.Rest
	if !strings.Contains(volume, ":") {
		volume = p.Item + ":" + volume
	}
	storage, _, _ := strings.Cut(volume, ":")
	if !pve.ValidStorage(storage) {
		p.passThrough()
	}
	p.need(grant{"/storage/" + storage, "Datastore.Allocate"}, grant{"/storage/" + storage, "Datastore.AllocateSpace"})
	p.Step.Repeatable, p.TaskAbout, p.Notes.Volume = true, storage, volume
	p.changes(job.Whole, job.Disks)
	p.Asked.Touch.Needs |= job.Content
	p.lineUpFor(volume, job.Exclusive)
	switch owner, isDisk := pve.VolumeOwner(volume); {
	case isDisk: // A later guest with its owner's ID could get a disk of the same name.
		p.Asked.VMID, p.TaskAbout = owner, strconv.Itoa(owner)+"@"+storage
		p.Step.Take(job.GuestLock(owner), job.Shared)
	case p.Client.HurriesISOs || p.Client.AnswerAfter == 0:
		p.holdUntilSent()
	case len(p.minding(job.Whole)) == 0 && !p.decided:
		// Such a client's upload of a new file of that name can wait for a running deletion, but not for a queued one.
		p.decide(p.Engine.PassAndTrack(p.Call, &p.Plan))
	}
	if p.authorized() && !slices.ContainsFunc(p.minding(job.Whole), func(j *job.Job) bool { return j.Asked.Touch.Changes.Has(job.Content) }) {
		p.Notes.Premises.File, _ = p.Proxmox.FileStamp(p.Ctx, p.Guest.Node, volume) // The caller may not be allowed to list files.
	}
	if p.Params.Has("delay") { // The caller wants the result, not a task.
		p.taskless()
	}
	p.use(p.Guest.Node, storage)
}
