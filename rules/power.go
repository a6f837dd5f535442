package rules

import (
	"context"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// Each of these takes its guest's lock in its task, before it acts (vm_start and its
// neighbours in QemuServer.pm, and LXC/Status.pm), so judgeWrite's repeats are safe.

// start also serves a resume, which starts a VM that was suspended to disk.
var start = &kind{plan: planStart, forms: forms{}, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-start": "qmstart", "lxc-start": "vzstart", "qemu-resume": "qmresume", "lxc-resume": "vzresume"},
	Judge: judgeStart,
	After: awaitHA,
}}

// planStart is repeatable: a start takes a storage's lock to make a missing cloud-init
// drive, before the VM runs. No config shows that, so only the repeat takes a turn for it.
func planStart(p *plan) {
	p.needOnGuest("VM.PowerMgmt")
	p.Step.Repeatable = true
	p.changes(job.Paused, job.Paused|job.Options|job.Disks)
	p.leavesRunning()
	if p.Asked.Kind != "qemu-resume" {
		p.requires(job.Stopped)
	}
	if len(p.ahead) > 0 { // It fails if an image in one of its drives has been deleted.
		for _, id := range p.config("").Attached() {
			if _, isDisk := pve.VolumeOwner(id); !isDisk {
				p.lineUpFor(id, job.Shared)
			}
		}
	}
	// Such a client tries again if a start's task fails, but never if the call does.
	p.ErrorAsTask = p.Client.SkipsSetupAfterError
	// Resuming from disk frees the saved memory. That is worth a read only while another job could be in the way.
	if p.Guest.Type == pve.QEMU && len(p.ahead) == 0 && engine.Read(p.Call, func(v core.View) bool { return v.Locks().AnyTurnOn(p.Guest.Node) }) {
		p.useStorageOf(p.config(""), "vmstate")
	}
}

func judgeStart(a *engine.Attempt, text string) job.Outcome {
	if slices.ContainsFunc(a.Log, func(line string) bool { return strings.HasPrefix(line, "Resumed VM") }) {
		return job.FailedInProxmox // It runs, and only its saved memory could not be freed.
	}
	return judgeWrite(a, text)
}

// stop also serves a reset.
var stop = &kind{plan: planStop, forms: forms{}, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-stop": "qmstop", "lxc-stop": "vzstop", "qemu-reset": "qmreset"},
	Judge: judgeStop,
	After: awaitHA,
}}

// judgeStop takes a container for stopped if it is not running only because the stop has passed its queued start.
func judgeStop(a *engine.Attempt, text string) job.Outcome {
	starts := func(j *job.Job) bool { // On another node, Proxmox says the same of a container that runs.
		return j.State == job.Queued && j.Asked.Touch.Changes&job.Started != 0 && j.Node() == a.Job.Node()
	}
	passedAStart := func(v core.View) bool { return slices.ContainsFunc(v.Locks().SpoiltBy(a.Job), starts) }
	if a.Job.Asked.Kind == "lxc-stop" && pve.WrongPowerState(text) && a.View(passedAStart) {
		return job.Succeeded
	}
	return judgeWrite(a, text)
}

// planStop makes an emergency of the call, unless its guest is still to be made, or to come to the node that it names.
func planStop(p *plan) {
	p.fail(guarded(p.Call))
	p.needOnGuest("VM.PowerMgmt")
	p.Asked.Touch.Changes = job.Stopped
	if p.Asked.Kind == "qemu-reset" {
		p.Asked.Touch.Changes = job.Paused
	}
	beingMade := func(j *job.Job) bool {
		return !j.Control.Parked && (j.Asked.Effect == job.Makes || (j.Asked.Effect == job.Replaces && j.State != job.Queued))
	}
	moving := func(j *job.Job) bool { return j.Asked.Node != p.Guest.Node && j.Asked.Home == p.Guest.Node }
	p.Asked.Emergency = p.Params.Bool("skiplock") || !slices.ContainsFunc(p.ahead, func(j *job.Job) bool { return beingMade(j) || moving(j) })
}

// shutdown also serves a reboot.
var shutdown = &kind{plan: planShutdown, forms: forms{"timeout": number}, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-shutdown": "qmshutdown", "lxc-shutdown": "vzshutdown", "qemu-reboot": "qmreboot", "lxc-reboot": "vzreboot"},
	Judge: judgeWrite,
	After: func(ctx context.Context, a *engine.Attempt, o *core.Result) {
		awaitHA(ctx, a, o)
		awaitReboot(ctx, a, o)
	},
}}

func planShutdown(p *plan) {
	p.fail(guarded(p.Call))
	p.needOnGuest("VM.PowerMgmt")
	p.changes(job.Stopped, job.Paused)
	p.requires(job.Started)
	switch p.Asked.Kind {
	case "qemu-reboot", "lxc-reboot":
		p.Asked.Touch.Changes = job.Started
	case "qemu-shutdown": // On a VM that has been stopped it does nothing, and succeeds.
		p.Asked.Touch.Needs, p.unspoiltBy = job.Whole, job.Power
	}
}

var suspend = &kind{plan: planSuspend, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-pause": "qmpause", "qemu-suspend": "qmsuspend", "lxc-suspend": "vzsuspend"},
	Judge: judgeSuspend,

	IsCopying: savesMemory,
}}

// planSuspend is repeatable because hibernation allocates room for the memory before it writes anything.
func planSuspend(p *plan) {
	p.needOnGuest("VM.PowerMgmt")
	p.Asked.Touch.Changes = job.Paused
	p.requires(job.Started)
	if p.Guest.Type != pve.QEMU {
		return
	}
	if !p.Params.Bool("todisk") {
		p.Asked.Kind = "qemu-pause"
		return
	}
	p.Step.Repeatable, p.Asked.Touch.Changes = true, job.Stopped|job.Disks
	p.saveMemory(p.config(""), p.Params["statestorage"])
}

// savesMemory reads the config, which names the volume for the memory once that is allocated. The log says nothing until the end.
func savesMemory(ctx context.Context, a *engine.Attempt) bool {
	config, _ := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "") // If it cannot be read, the turn ends with its time.
	return config["lock"] == "suspending"
}

// judgeSuspend knows that hibernation takes the guest's lock a second time, once the memory is saved.
func judgeSuspend(a *engine.Attempt, text string) job.Outcome {
	switch {
	case slices.ContainsFunc(a.Log, func(line string) bool { return strings.HasPrefix(line, "State saved") }):
		return job.FailedInProxmox
	case text == "cannot suspend to disk during backup":
		return engine.GuestBusy
	}
	return judgeWrite(a, text)
}
