package rules

import (
	"strconv"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// backup is not repeated: its task ends with "job errors", whatever went wrong.
var backup = &kind{plan: planBackup, Kind: engine.Kind{
	Tasks: map[string]string{"backup": "vzdump"},
	Judge: judgeWrite,
}}

// planBackup lets the backup of one guest wait for the calls before it. With none, it passes through, and later calls
// do not wait for it: it may queue for hours behind the node's other backups with its guest still free.
func planBackup(p *plan) {
	vmid, one := pve.ParseVMID(p.Params["vmid"])
	p.about(pve.Guest{Node: p.Guest.Node, Type: pve.QEMU, VMID: vmid})
	if !one || len(p.ahead) == 0 {
		p.passThrough()
		return
	}
	p.about(pve.Guest{Node: p.Guest.Node, Type: p.ahead[0].Asked.GuestType, VMID: vmid})
	p.changes(job.Nothing, job.Options|job.Disks)
	p.TaskAbout, p.Asked.Lasting = strconv.Itoa(vmid), true
	p.needOnGuest("VM.Backup")
}
