package rules

import (
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// backup is not repeated: its task ends with "job errors", whatever went wrong.
var backup = &kind{plan: planBackup, Kind: engine.Kind{
	Tasks: map[string]string{"backup": "vzdump"},
	Judge: judgeWrite,
}}

// planBackup lets the backup of one guest wait for the calls before it. Later calls do not
// wait for one that was sent at once: it may queue for hours behind the node's other
// backups with its guest still free. They wait once they meet its lock.
func planBackup(p *plan) {
	vmid, one := pve.ParseVMID(p.Params["vmid"])
	if !one {
		p.passThrough()
	}
	p.about(pve.Guest{Node: p.Guest.Node, Type: pve.QEMU, VMID: vmid})
	if earlier := p.earlierCalls(); len(earlier) > 0 {
		p.about(pve.Guest{Node: p.Guest.Node, Type: earlier[0].GuestType, VMID: vmid})
	}
	p.changes(core.Nothing, core.Options|core.Disks)
	p.configRead = new(pve.Params) // The call does not say which type of guest it is about, so a failed read would prove nothing.
	p.TaskAbout, p.Untracked = strconv.Itoa(vmid), true
	p.Job.Lasting = true
	p.needOnGuest("VM.Backup")
}
