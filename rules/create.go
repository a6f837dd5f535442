package rules

import (
	"cmp"
	"context"
	"regexp"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// create covers restores too, which are the same call with an archive.
var create = &kind{planCreate, engine.Kind{
	Tasks:  map[string]string{"qemu-create": "qmcreate", "lxc-create": "vzcreate", "qemu-restore": "qmrestore", "lxc-restore": "vzrestore"},
	NewLog: func(j *core.Job) engine.LogReader { return &createLog{diskLog{job: j}} },
	Judge:  judgeCreate,
	Find:   findCreate,
}}

func planCreate(p *plan) {
	container := p.Guest.Type == pve.LXC
	restore := p.Params["archive"] != "" || (container && p.Params.Bool("restore"))
	effect := core.Makes
	if restore && p.Params.Bool("force") {
		effect = core.Replaces
	}
	p.claim("vmid", effect)
	p.taskAbout = strconv.Itoa(p.job.VMID)
	if restore {
		p.job.Kind = p.Guest.Type + "-restore"
	}
	// A create that fails frees its disks and removes its config. But a VM's restore keeps
	// both, an overwrite has destroyed the old guest, and a template's disk takes the
	// lock twice: if the second try times out, nothing frees the disk.
	p.job.Repeatable = effect == core.Makes && (container || !restore) && !p.Params.Bool("template")
	if effect == core.Replaces && p.authorized() { // Without a guest that it can read, there is none to compare with later.
		p.Guest.VMID = p.job.VMID
		p.ahead = engine.Read(p.Call, func(v core.View) []*core.Job { return v.Writes(p.job.VMID) })
		old, _ := p.Proxmox.Config(p.Ctx, p.Guest, "")
		p.job.Identity = p.identity(old)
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
}

var createdDisk = regexp.MustCompile(`^\w+: successfully created disk '([^',]+)`)

// createLog shows a copy only for a disk that is imported.
type createLog struct{ diskLog }

func (l *createLog) Read(line string) {
	if m := createdDisk.FindStringSubmatch(line); m != nil {
		l.noteMade(m[1])
		l.step = engine.Step{}
	} else if percent, ok := pve.Transferred(line); ok {
		l.step = engine.Step{Copying: true, Percent: percent}
	} else {
		l.noteTimeout(line)
	}
}

// judgeCreate does not repeat "got no worker upid": by then Proxmox has written the new config.
func judgeCreate(a *engine.Attempt, text string) core.Result {
	if a.Job.Effect == core.Makes && pve.IDInUse(text) {
		return core.IDTaken
	}
	return core.Errored
}

// findCreate takes a guest without a task of this caller's for someone else's.
func findCreate(ctx context.Context, a *engine.Attempt) (engine.Found, error) {
	found, err := engine.FindTask(ctx, a)
	if err != nil || found != engine.NoTrace || a.Job.Effect != core.Makes {
		return found, err
	}
	exists, err := a.Proxmox.Exists(ctx, a.Job.VMID)
	if exists {
		found = engine.Found{Fallback: &core.Outcome{Result: core.IDTaken}}
	}
	return found, err
}
