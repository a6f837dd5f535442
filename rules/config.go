package rules

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

var config = &kind{plan: planConfig, Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-config": "qmconfig", "lxc-config": ""},
	NewLog: newConfigLog,
	Judge:  judgeConfigFirst,
	Find:   findConfig,

	ChangesIdentity: true,
}}

// newConfigLog reads the log of an import, which makes its disks as a create does. But the
// log begins with all that the caller wrote, so it is not read if that has a line break.
func newConfigLog(j *job.Job, notes engine.Notes) engine.LogReader {
	if !notes.PlainLog {
		return nil
	}
	return tasklog.Create(j, notes)
}

// configPrivileges are those of which Proxmox demands one before it looks at each setting.
var configPrivileges = []string{
	"VM.Config.Disk", "VM.Config.CDROM", "VM.Config.Cloudinit", "VM.Config.CPU", "VM.Config.Memory", "VM.Config.Network", "VM.Config.HWType", "VM.Config.Options",
}

// planConfig takes a turn only if the write allocates or frees a disk.
func planConfig(p *plan) {
	if p.Method == put || p.Params.Has("background_delay") {
		p.taskless()
	}
	p.needOnGuest(configPrivileges...)
	p.Asked.Name, p.Asked.Settings = p.Params.GuestName(), settingNames(p.Params)
	p.Asked.Lasting = p.Params.Has("protection") // It decides whether a removal succeeds.
	if p.Client.HurriesISOs && p.Params.AttachesISO() {
		p.holdUntilSent()
	}
	deleted := append(p.Params.List("delete"), p.Params.List("idlist")...)
	named := slices.Concat(deleted, p.Params.List("revert"), slices.Collect(maps.Keys(p.Params)))
	p.changes(configParts(p, named), configParts(p, named)|job.Started) // On a guest that runs, a change may stay pending.
	if p.Params.Has("digest") {
		p.Asked.Touch.Minds = usualTouch.Minds
	}
	if !slices.ContainsFunc(named, pve.IsSlot) {
		return
	}
	config, made := p.config(""), p.Params.NewDisks()
	p.relyOnSlots(config, named...)
	p.useFiles()
	touched := slices.DeleteFunc(named, func(key string) bool { return !pve.IsDiskKey(key) })
	if len(touched) == 0 {
		return
	}
	var freed []pve.Disk
	for _, key := range touched { // Any other disk is only detached.
		old, had := config.Disk(key)
		next, _ := p.Params.Disk(key)
		gone := slices.Contains(deleted, key)
		if had && ((old.CloudInit && (gone || next != old)) || (gone && (old.Unused || p.Params.Bool("force")))) {
			freed = append(freed, old)
		}
	}
	// Proxmox saves the config after each setting. So a repeat is safe with one such disk,
	// but with two it could allocate the first again, and a digest would no longer match.
	// A template's new disk takes the lock twice. And if Proxmox cannot free a cloud-init
	// drive, it only warns. Without the config, any other disk that the call names may be freed.
	changed := slices.Concat(made, freed)
	p.Step.Repeatable = p.Guest.Type == pve.QEMU && len(changed) == 1 && !p.Params.Has("digest") && !config.Bool("template") &&
		(len(freed) == 0 || !freed[0].CloudInit) && (config != nil || len(touched) == 1)
	if config != nil {
		p.Notes.Settings = map[string]string{}
		for _, disk := range changed {
			p.Notes.Settings[disk.Key] = config[disk.Key]
		}
	}
	if p.Params.Imports() {
		p.copies()
		p.Notes.PlainLog = !strings.ContainsAny(fmt.Sprint(p.Params), "\r\n")
	}
	if p.allocate(made...); len(freed) > 0 || (config == nil && slices.ContainsFunc(deleted, pve.IsDiskKey)) {
		p.useDisks(config, freed)
	}
}

// notSettings are the parameters that say how to write, and not what.
var notSettings = []string{"delete", "idlist", "revert", "digest", "force", "node", "vmid", "background_delay"}

// configParts says what a write of some settings changes.
func configParts(p *plan, names []string) job.Parts {
	parts := job.Nothing
	for _, name := range names {
		switch {
		case pve.IsDiskKey(name):
			parts |= job.Disks
		case name == "template", name == "smbios1", p.Guest.Type == pve.LXC && (name == "hostname" || name == "net0"):
			parts |= job.Whole | job.Options // To an earlier job it would look like another guest.
		case !slices.Contains(notSettings, name):
			parts |= job.Options
		}
	}
	return parts
}

var settingName = regexp.MustCompile(`^[a-z][a-z0-9_-]{1,23}$`)

// settingNames lists what a write sets or deletes. A malformed request can have a secret for a name.
func settingNames(params pve.Params) string {
	names := slices.Concat(slices.Collect(maps.Keys(params)), params.List("delete"), params.List("idlist"))
	names = slices.DeleteFunc(names, func(name string) bool {
		return !settingName.MatchString(name) || slices.Contains(notSettings, name)
	})
	slices.Sort(names)
	return strings.Join(names[:min(len(names), 32)], ", ")
}

// findConfig goes by the disks that the write changes. A guest has many config
// tasks, so a POST's is the one whose log names them all. That a PUT's other settings
// were applied too is taken on trust.
func findConfig(ctx context.Context, a *engine.Attempt) (engine.Found, error) {
	settings := a.Payload.Notes.Settings
	switch {
	case a.Payload.Request.Method == put:
		return findSettings(ctx, a, settings)
	case len(settings) == 0:
		return engine.FindTask(ctx, a)
	}
	tasks, err := a.Candidates(ctx)
	for _, task := range tasks {
		upid, _ := pve.ParseUPID(task.UPID)
		lines, err := a.Proxmox.TaskLog(ctx, upid, 0)
		if err != nil {
			return engine.Found{}, err
		}
		log := strings.Join(lines, "\n")
		if !slices.ContainsFunc(slices.Collect(maps.Keys(settings)), func(key string) bool { return !strings.Contains(log, key) }) {
			return engine.Found{Task: task.UPID}, nil
		}
	}
	return engine.NoTrace, err
}

func findSettings(ctx context.Context, a *engine.Attempt, settings map[string]string) (engine.Found, error) {
	config, err := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "")
	if pve.IsMissing(err) || len(settings) == 0 {
		return engine.NoTrace, nil
	}
	for key, before := range settings {
		if err != nil || config[key] == before {
			return engine.NoTrace, err
		}
	}
	a.Reply = pve.Success[*string](nil)
	return engine.Found{Outcome: &core.Result{Outcome: job.Succeeded, Exit: "OK"}}, nil
}
