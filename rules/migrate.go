package rules

import (
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var migrate = &kind{plan: planMigrate, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-migrate": "qmigrate", "lxc-migrate": "vzmigrate", "ha-migrate": "hamigrate"},
	Judge: judgeWrite,
}}

// planMigrate takes a turn wherever a local disk lands, and where it is freed at the end.
// It is not repeatable, because a timeout does not show in the task's result.
func planMigrate(p *plan) {
	target := p.Params["target"]
	if !pve.ValidNode(target) {
		p.passThrough()
	}
	p.needOnGuest("VM.Migrate")
	p.Asked.Home, p.Asked.Touch.Changes = target, job.Whole
	if !p.Params.Bool("online") && !p.Params.Bool("restart") {
		p.requires(job.Stopped)
	}
	p.copies()
	config := p.config("")
	if config == nil {
		p.use(target, job.AnyStorage)
	}
	mapping := append(p.Params.List("targetstorage"), p.Params.List("target-storage")...)
	for _, disk := range config.Disks() {
		if !p.storage(disk.Storage).Shared {
			p.use(target, mapStorage(mapping, disk.Storage))
			p.use(p.Guest.Node, disk.Storage)
		}
	}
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
}, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-remote-migrate": "qmigrate", "lxc-remote-migrate": "vzmigrate"},
	Judge: judgeWrite,
}}
