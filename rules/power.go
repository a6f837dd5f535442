package rules

import (
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// Each of these takes its guest's lock in its task, before it acts (vm_start and its
// neighbours in QemuServer.pm, and LXC/Status.pm), so judgeWrite's repeats are safe.

// start also serves a resume, which starts a VM that was suspended to disk.
var start = &kind{planStart, engine.Kind{
	Tasks: map[string]string{"qemu-start": "qmstart", "lxc-start": "vzstart", "qemu-resume": "qmresume", "lxc-resume": "vzresume"},
	Judge: judgeStart,
}}

// planStart is repeatable: a start takes a storage's lock to make a missing cloud-init
// drive, before the VM runs. No config shows that, so only the repeat takes a turn for it.
func planStart(p *plan) {
	p.needOnGuest("VM.PowerMgmt")
	p.Job.Repeatable = true
	// Such a client tries again if a start's task fails, but never if the call does.
	p.ErrorAsTask = p.Client.SkipsSetupAfterError
	// Resuming from disk frees the saved memory. That is worth a read only while another job could be in the way.
	if p.Guest.Type == pve.QEMU && len(p.ahead) == 0 && engine.Read(p.Call, func(v core.View) bool { return v.AnyTurnOn(p.Guest.Node) }) {
		p.useStorageOf(p.config(""), "vmstate")
	}
}

func judgeStart(a *engine.Attempt, text string) core.Result {
	if slices.ContainsFunc(a.Log, func(line string) bool { return strings.HasPrefix(line, "Resumed VM") }) {
		return core.Errored // It runs, and only its saved memory could not be freed.
	}
	return judgeWrite(a, text)
}

// stop also serves a reset.
var stop = &kind{planStop, engine.Kind{
	Tasks: map[string]string{"qemu-stop": "qmstop", "lxc-stop": "vzstop", "qemu-reset": "qmreset"},
	Judge: judgeWrite,
}}

// planStop lets an emergency stop overtake. It waits only for a job that makes or
// starts its guest, which would otherwise leave the guest running after it.
func planStop(p *plan) {
	p.fail(guarded(p.Call))
	p.needOnGuest("VM.PowerMgmt")
	starts := func(j *core.Job) bool { return start.Tasks[j.Kind] != "" || rollback.Tasks[j.Kind] != "" }
	p.Overtakes = !slices.ContainsFunc(p.earlierCalls(), func(j *core.Job) bool { return j.Claims() || starts(j) })
	// But it never waits for a shutdown that is under way. Without pvegate, a start behind that would have found the guest running.
	if slices.ContainsFunc(p.earlierCalls(), func(j *core.Job) bool { return shutdown.Tasks[j.Kind] != "" && j.State == core.Running }) && p.authorized() {
		p.Overtakes = true
		for _, j := range p.ahead {
			if start.Tasks[j.Kind] != "" && j.Caller == p.Caller {
				p.Supersedes = append(p.Supersedes, j.ID)
			}
		}
	}
	// Behind a destroy, no later call needs to wait for it, and its task may find no guest.
	p.Untracked = slices.ContainsFunc(p.ahead, func(j *core.Job) bool { return j.Effect == core.Removes })
}

// shutdown also serves a reboot.
var shutdown = &kind{planShutdown, engine.Kind{
	Tasks: map[string]string{"qemu-shutdown": "qmshutdown", "lxc-shutdown": "vzshutdown", "qemu-reboot": "qmreboot", "lxc-reboot": "vzreboot"},
	Judge: judgeWrite,
}}

func planShutdown(p *plan) {
	p.fail(guarded(p.Call))
	p.needOnGuest("VM.PowerMgmt")
}

var suspend = &kind{planSuspend, engine.Kind{
	Tasks: map[string]string{"qemu-pause": "qmpause", "qemu-suspend": "qmsuspend", "lxc-suspend": "vzsuspend"},
	Judge: judgeSuspend,
}}

// planSuspend is repeatable because hibernation allocates room for the memory before it writes anything.
func planSuspend(p *plan) {
	p.needOnGuest("VM.PowerMgmt")
	if p.Guest.Type != pve.QEMU {
		return
	}
	if !p.Params.Bool("todisk") {
		p.Job.Kind = "qemu-pause"
		return
	}
	p.Job.Repeatable = true
	p.saveMemory(p.config(""), p.Params["statestorage"])
}

// judgeSuspend knows that hibernation takes the guest's lock a second time, once the memory is saved.
func judgeSuspend(a *engine.Attempt, text string) core.Result {
	switch {
	case slices.ContainsFunc(a.Log, func(line string) bool { return strings.HasPrefix(line, "State saved") }):
		return core.Errored
	case text == "cannot suspend to disk during backup":
		return engine.GuestBusy
	}
	return judgeWrite(a, text)
}
