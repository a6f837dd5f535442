package rules

import (
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// cloudInit writes a VM's cloud-init drive anew, which is the same however often it is done.
var cloudInit = &kind{plan: planCloudInit, Kind: engine.Kind{
	Tasks: map[string]string{"qemu-cloudinit": ""},
	Judge: judgeWrite, // It waits out a lock that is not a job's.
}}

// planCloudInit asks for no turn on a storage, since Proxmox locks one only if the drive's volume is missing.
// Should the call time out on that lock, it is repeated, and then with a turn.
func planCloudInit(p *plan) {
	p.needOnGuest("VM.Config.Cloudinit")
	p.changes(job.Options, job.Options|job.Started) // It changes options. Another caller's call may pass it, unless that changes options or starts the VM.
	p.Step.Repeatable = true                        // It is sent again after a timeout on a storage's lock.
}
