package rules

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var move = &kind{planMove, engine.Kind{
	Tasks: map[string]string{"qemu-move-disk": "qmmove", "lxc-move-volume": "move_volume"},
	NewLog: func(j *core.Job, _ engine.Notes) engine.LogReader {
		return &moveLog{cloneLog{diskLog: diskLog{job: j}}}
	},
	Judge: judgeWrite,
}}

// planMove is repeatable because a move that fails frees the new disk and leaves the config alone.
func planMove(p *plan) {
	p.Job.Repeatable = true
	p.needOnGuest("VM.Config.Disk")
	if target, ok := pve.ParseVMID(p.Params["target-vmid"]); ok {
		p.need(onGuest(target, "VM.Config.Disk"))
		p.Job.Take(core.GuestLock(target), core.Exclusive)
		p.Job.Lasting = true
	}
	config, storage := p.config(""), p.Params["storage"]
	if storage != "" { // Without one it gives the disk to another guest, which only renames it.
		p.copies()
		p.use(p.Guest.Node, storage)
	}
	if storage == "" || p.Params.Bool("delete") {
		p.useDisks(config, diskNamed(config, cmp.Or(p.Params["disk"], p.Params["volume"])))
	}
}

func diskNamed(config pve.Params, key string) []pve.Disk {
	if disk, ok := config.Disk(key); ok {
		return []pve.Disk{disk}
	}
	return nil
}

// moveLog is that of a clone of one disk, which may end by taking the lock again to free the original.
// A container's says nothing of that, which comes just after rsync's summary.
type moveLog struct{ cloneLog }

func (l *moveLog) Read(line string) {
	if strings.HasPrefix(line, "removing source volume ") || strings.HasPrefix(line, "Number of files: ") {
		l.step.Copying = false
	}
	l.cloneLog.Read(line)
}

// Orphans names the original if the move succeeded, because the new disk is then the live one.
func (l *moveLog) Orphans(succeeded bool) []string {
	switch {
	case !succeeded:
		return l.leftOf(l.made)
	case l.owns(l.original):
		return l.leftOf([]string{l.original})
	}
	return l.leftOf(nil)
}

var resize = &kind{planResize, engine.Kind{
	Tasks: map[string]string{"qemu-resize": "resize", "lxc-resize": "resize"},
	Judge: judgeResize,
}}

// planResize takes a turn only on LVM, the one kind of storage that locks for it. It does so
// around the whole change, so a timeout on that lock leaves the disk as it was.
func planResize(p *plan) {
	p.Job.Repeatable = true
	p.needOnGuest("VM.Config.Disk")
	config := p.config("")
	p.Notes.Absolute = !strings.HasPrefix(strings.TrimSpace(p.Params["size"]), "+")
	disks := diskNamed(config, p.Params["disk"])
	if config == nil || (len(disks) > 0 && strings.HasPrefix(p.storage(disks[0].Storage).Type, "lvm")) {
		p.useDisks(config, disks)
	}
}

var resizeTimeout = regexp.MustCompile(`^command '/usr/bin/qemu-img resize .*' failed: got timeout$`)

// judgeResize repeats a resize that Proxmox has killed, and that may have grown the disk, only
// if it names the final size. For a container it does not: there the same size is an error.
func judgeResize(a *engine.Attempt, text string) core.Result {
	if resizeTimeout.MatchString(text) && a.Payload.Notes.Absolute && a.Job.GuestType == pve.QEMU {
		return core.Transient
	}
	return judgeWrite(a, text)
}
