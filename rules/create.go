package rules

import (
	"cmp"
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// create covers restores too, which are the same call with an archive.
var create = &kind{planCreate, engine.Kind{
	Tasks:  map[string]string{"qemu-create": "qmcreate", "lxc-create": "vzcreate", "qemu-restore": "qmrestore", "lxc-restore": "vzrestore"},
	NewLog: newCreateLog,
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
	p.TaskAbout = strconv.Itoa(p.Job.VMID)
	if restore {
		p.Job.Kind = p.Guest.Type + "-restore"
	}
	// A create that fails frees its disks and removes its config. But a VM's restore keeps
	// both, an overwrite has destroyed the old guest, and a template's disk takes the
	// lock twice: if the second try times out, nothing frees the disk.
	p.Job.Repeatable = effect == core.Makes && (container || !restore) && !p.Params.Bool("template")
	if effect == core.Replaces && p.authorized() { // Without a guest that it can read, there is none to compare with later.
		p.about(pve.Guest{Node: p.Guest.Node, Type: p.Guest.Type, VMID: p.Job.VMID})
		old, _ := p.Proxmox.Config(p.Ctx, p.Guest, "")
		p.Job.Identity = p.identity(old)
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

var (
	createdDisk = regexp.MustCompile(`^\w+: successfully created disk '([^',]+)`)
	// unpacking matches the lines that come only when every disk has been allocated, and those of an
	// overwritten guest freed: a container's (API2/LXC.pm, LXC/Create.pm), then a VM's (QemuServer.pm).
	// "new volume ID is" will not do, as nothing says whether another disk follows.
	unpacking = regexp.MustCompile(`^(?:(?:checking|extracting) archive\b|Detected OCI archive$|restoring '.*' now\.\.$|` +
		`map '[\w-]+' to '|restore proxmox backup image: )`)
	// converting matches the line before a restored template's disks are renamed, which takes the lock again.
	converting = regexp.MustCompile(`^Convert (?:restored container )?to template\.`)
)

// createLog follows a task that makes disks. An imported one is logged as in a clone.
// The turn ends for each import's copy, and for good after the last allocation.
type createLog struct {
	cloneLog
	// left counts down the disks that the task is known to make.
	left int
}

func newCreateLog(j *core.Job, notes engine.Notes) engine.LogReader {
	return &createLog{cloneLog{diskLog: diskLog{job: j}}, notes.NewDisks}
}

func (l *createLog) Read(line string) {
	m := createdDisk.FindStringSubmatch(line)
	if m != nil {
		l.noteMade(m[1])
	}
	switch {
	case m != nil, strings.HasPrefix(line, formatting):
		l.left--
		l.step, l.original, l.tiny = engine.Step{Disks: l.step.Disks, Copying: l.left == 0}, "", false
		if m == nil { // Nothing else counts a container's volumes.
			l.step.Disks++
		}
	case unpacking.MatchString(line):
		l.step.Copying = true
		if l.job.GuestType == pve.LXC { // Subvolumes are not formatted, and so have not been counted.
			l.step.Disks, l.left = max(l.step.Disks+max(l.left, 0), 1), 0
		}
	case converting.MatchString(line):
		l.step.Copying = false
	default:
		l.cloneLog.Read(line)
	}
}

var createRefused = regexp.MustCompile(`^unable to (?:create|restore) (?:VM|CT) \d+ - (.*)`)

// judgeCreate does not repeat "got no worker upid": by then Proxmox has written the new config.
// An overwrite looks at the old guest's locks before it touches anything.
func judgeCreate(a *engine.Attempt, text string) core.Result {
	if a.Job.Effect == core.Makes && pve.IDInUse(text) {
		return core.IDTaken
	}
	if m := createRefused.FindStringSubmatch(text); m != nil && a.Reply != nil && judgeWrite(a, m[1]) == engine.GuestBusy {
		return engine.GuestBusy
	}
	return 0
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

// incoming is the first call of a migration from another cluster. It makes a guest with the ID in its path.
var incoming = &kind{func(p *plan) {
	p.Params["vmid"] = strconv.Itoa(p.Guest.VMID)
	p.need(grant{"/", "Sys.Incoming"})
	p.claim("vmid", core.Makes)
}, engine.Kind{Tasks: map[string]string{"qemu-incoming": "", "lxc-incoming": ""}, Judge: judgeCreate}}
