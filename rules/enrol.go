package rules

import (
	"regexp"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// enrol puts a guest in a pool, under HA or under replication. Those take none of its
// locks, but need its config, which a guest whose job is still queued does not have yet.
var enrol = &kind{plan: planEnrol, Kind: engine.Kind{Tasks: map[string]string{"enrol": ""}, Judge: judgeEnrol}}

func judgeEnrol(_ *engine.Attempt, text string) job.Outcome {
	if usersLocked.MatchString(text) {
		return job.Transient
	}
	return ""
}

// enrolledID finds the IDs in a pool's "100,101", HA's "vm:100" and replication's "100-0".
var enrolledID = regexp.MustCompile(`\d{3,9}`)

// planEnrol waits only for the caller's own guests, so it needs no privilege of its own.
func planEnrol(p *plan) {
	p.changes(job.Nothing, job.Nothing)
	for _, id := range enrolledID.FindAllString(p.Params["vms"]+" "+p.Params["sid"]+" "+p.Params["id"], 100) {
		vmid, _ := pve.ParseVMID(id)
		making := engine.ReadFresh(p.Call, func(v core.View) *job.Job { return v.Locks().Claim(vmid) })
		if making != nil && making.Asked.Caller == p.Caller && (making.State != job.Running || len(making.Steps) > 1) {
			p.Asked.Node, p.Asked.VMID = making.Asked.Node, vmid
			p.Step.Take(job.GuestLock(vmid), job.Shared)
		}
	}
	if len(p.Step.Locks) == 0 {
		p.passThrough()
	}
}
