package rules

import (
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// firewall is any write to a guest's firewall. That takes none of the guest's locks, and works before the
// guest exists. But a clone replaces the new guest's file with its source's, a restore with the backup's,
// and a destroy removes it. So the write passes through once those are out of its way.
var firewall = &kind{plan: planFirewall, Kind: engine.Kind{Tasks: map[string]string{"firewall": ""}}}

func planFirewall(p *plan) {
	p.Step.Take(job.GuestLock(p.Guest.VMID), job.Exclusive)
	if earlier := p.minding(job.Firewall); len(earlier) > 0 {
		p.needOnGuest("VM.Config.Network")
		p.await(earlier, func(j *job.Job) bool { return pastItsFirewall(j, time.Since(p.Arrived) >= p.Client.TurnWait) })
	}
	p.passThrough()
}

// pastItsFirewall reports whether a running job has done with the firewall's file. A clone copies that before its
// first disk. While it allocates it may yet need a repeat, which the write would forbid, so only a client in a hurry goes on then.
func pastItsFirewall(j *job.Job, inAHurry bool) bool {
	if !slices.Contains([]string{"qemu-clone", "lxc-clone", "qemu-create"}, j.Asked.Kind) {
		return false
	}
	return j.At > 0 || j.Attempt.Phase == job.Copying || (inAHurry && j.Attempt.LinesRead > 1)
}
