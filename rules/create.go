package rules

import (
	"cmp"
	"context"
	"regexp"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

// create covers restores too, which are the same call with an archive.
var create = &kind{plan: planCreate, newID: "vmid", Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-create": "qmcreate", "lxc-create": "vzcreate", "qemu-restore": "qmrestore", "lxc-restore": "vzrestore"},
	NewLog: tasklog.Create,
	Judge:  judgeCreate,
	Find:   findCreate,
}}

func planCreate(p *plan) {
	container := p.Guest.Type == pve.LXC
	restore := p.Params["archive"] != "" || (container && p.Params.Bool("restore"))
	effect := job.Makes
	if restore && p.Params.Bool("force") {
		effect = job.Replaces
	}
	p.claim("vmid", effect)
	p.TaskAbout = strconv.Itoa(p.Asked.VMID)
	if p.Params.Bool("start") || p.Params.Bool("live-restore") {
		p.Asked.Touch.Changes = job.Whole
		p.leavesRunning()
	}
	p.Asked.Lasting = p.Params.Bool("protection") || p.Params.Bool("ha-managed") // Its removal would be refused.
	p.useFiles()
	if restore {
		p.Asked.Kind = p.Guest.Type + "-restore"
	}
	// A create that fails frees its disks and removes its config. But a VM's restore keeps
	// both, an overwrite has destroyed the old guest, and a template's disk takes the
	// lock twice: if the second try times out, nothing frees the disk.
	p.Step.Repeatable = effect == job.Makes && (container || !restore) && !p.Params.Bool("template")
	if effect == job.Replaces && p.authorized() { // Without a guest that it can read, there is none to compare with later.
		p.about(pve.Guest{Node: p.Guest.Node, Type: p.Guest.Type, VMID: p.Asked.VMID})
		old, _ := p.Proxmox.Config(p.Ctx, p.Guest, "")
		p.Asked.Identity = p.identity(old)
		p.requires(job.Stopped)
	}
	if container || restore || p.Params.Imports() {
		p.copies()
	}

	storage := p.Params["storage"]
	if container {
		storage = cmp.Or(storage, "local")
	}
	// A VM's backup names its own storages. A container's root goes to the default one.
	if (restore && !container) || (container && !p.Params.Has("rootfs")) {
		p.use(p.Guest.Node, storage)
	}
	for _, disk := range p.Params.NewDisks() {
		disk.Storage = cmp.Or(disk.Storage, storage)
		p.allocate(disk)
	}
	if !restore && !p.Params.Bool("template") {
		p.Notes.NewDisks = len(p.Params.NewDisks())
		if container && !p.Params.Has("rootfs") {
			p.Notes.NewDisks++
		}
	}
}

var createRefused = regexp.MustCompile(`^unable to (?:create|restore) (?:VM|CT) \d+ - (.*)`)

// judgeCreate does not repeat "got no worker upid": by then Proxmox has written the new config.
// An overwrite looks at the old guest's locks before it touches anything.
func judgeCreate(a *engine.Attempt, text string) job.Outcome {
	if a.Job.Asked.Effect == job.Makes && pve.IDInUse(text) {
		return job.IDTaken
	}
	if m := createRefused.FindStringSubmatch(text); m != nil && a.Reply != nil && judgeWrite(a, m[1]) == engine.GuestBusy {
		return engine.GuestBusy
	}
	return ""
}

// findCreate takes a guest without a task of this caller's for someone else's.
func findCreate(ctx context.Context, a *engine.Attempt) (engine.Found, error) {
	found, err := engine.FindTask(ctx, a)
	if err != nil || found != engine.NoTrace || a.Job.Asked.Effect != job.Makes {
		return found, err
	}
	exists, err := a.Proxmox.Exists(ctx, a.Job.Asked.VMID)
	if exists {
		found = engine.Found{Fallback: &core.Result{Outcome: job.IDTaken}}
	}
	return found, err
}

// incoming is the first call of a migration from another cluster. It makes a guest with the ID in its path.
var incoming = &kind{plan: func(p *plan) {
	p.Params["vmid"] = strconv.Itoa(p.Guest.VMID)
	p.need(grant{"/", "Sys.Incoming"})
	p.claim("vmid", job.Makes)
}, Kind: engine.Kind{Tasks: map[string]string{"qemu-incoming": "", "lxc-incoming": ""}, Judge: judgeCreate}}
