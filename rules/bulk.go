package rules

import (
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// bulk starts, stops, suspends or migrates many guests of a node, each in a task of its own. It passes
// through, and later calls wait for those tasks as they do for any that bypassed pvegate.
var bulk = &kind{plan: planBulk, Kind: engine.Kind{
	Tasks: map[string]string{"start-all": "startall", "stop-all": "stopall", "suspend-all": "suspendall", "migrate-all": "migrateall"},
}}

// planBulk lets the call wait for its own caller's jobs on those guests. A stop does not wait. Once Proxmox has
// accepted it, the queued jobs that it would alter or be undone by fail, as they do after the stop of one guest.
func planBulk(p *plan) {
	listed := p.Params.List("vms")
	earlier := engine.ReadFresh(p.Call, func(v core.View) (jobs []*job.Job) {
		for j := range v.Jobs() {
			covered := len(listed) == 0 || slices.Contains(listed, strconv.Itoa(j.Asked.VMID))
			if !j.Finished() && j.Asked.GuestType != "" && j.EndsOn() == p.Guest.Node && covered {
				jobs = append(jobs, j)
			}
		}
		return jobs
	})
	if p.Asked.Kind == "stop-all" {
		p.stopsAll(earlier)
	} else if own := slices.DeleteFunc(earlier, func(j *job.Job) bool { return j.Asked.Caller != p.Caller }); len(own) > 0 {
		slices.SortFunc(own, job.ByArrival)
		p.await(own, func(*job.Job) bool { return false })
	}
	p.passThrough()
}

func (p *plan) stopsAll(earlier []*job.Job) {
	// Proxmox leaves out the guests that the caller may not stop.
	earlier = slices.DeleteFunc(earlier, func(j *job.Job) bool { return j.Claims() || !p.has(onGuest(j.Asked.VMID, "VM.PowerMgmt")) })
	stop := job.Job{Asked: p.Asked}
	stop.Asked.At, stop.Asked.Touch.Changes = p.ArrivedAt(), job.Stopped
	p.OnTask = func(task string) {
		p.Engine.Ledger.Later(func(tx *core.Tx) {
			for _, j := range earlier {
				stop.ID, stop.Steps = task, []job.Step{{Locks: []job.Need{{Lock: job.GuestLock(j.Asked.VMID), Alone: true}}}}
				tx.Overtook(&stop)
			}
		})
	}
}
