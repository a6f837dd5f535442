package rules

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var template = &kind{plan: planTemplate, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-template": "qmtemplate", "lxc-template": "vztemplate"},
	Judge: judgeWrite,
}}

// planTemplate is not repeatable: a conversion that times out is left half done.
func planTemplate(p *plan) {
	if p.Guest.Type == pve.LXC { // Proxmox starts a task, but does not return its ID.
		p.taskless()
	}
	p.needOnGuest("VM.Allocate")
	p.Asked.Touch.Changes = job.Whole
	p.requires(job.Stopped)
	config := p.config("")
	p.useDisks(config, slices.DeleteFunc(config.Disks(), func(d pve.Disk) bool { return d.CloudInit || d.Unused }))
}
