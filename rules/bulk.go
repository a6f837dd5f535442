package rules

import (
	"slices"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// bulk starts, stops, suspends or migrates many guests of a node, each in a task of its own. It passes
// through, and later calls wait for those tasks as they do for any that bypassed pvegate.
var bulk = &kind{plan: planBulk, Kind: engine.Kind{
	Tasks: map[string]string{"start-all": "startall", "stop-all": "stopall", "suspend-all": "suspendall", "migrate-all": "migrateall"},
}}

// planBulk lets the call wait for its own caller's jobs on those guests. A client that would give up meanwhile
// waits only until they are running, which is how it would have found them without pvegate. A stop does not wait.
func planBulk(p *plan) {
	listed := p.Params.List("vms")
	covered := func(vmid int) bool { return len(listed) == 0 || slices.Contains(listed, strconv.Itoa(vmid)) }
	earlier := engine.ReadFresh(p.Call, func(v core.View) (jobs []*job.Job) {
		for j := range v.Jobs() {
			here := j.Asked.Node == p.Guest.Node || j.EndsOn() == p.Guest.Node
			if !j.Finished() && here && slices.ContainsFunc(j.Guests(), covered) {
				jobs = append(jobs, j)
			}
		}
		return jobs
	})
	if p.Asked.Kind == "stop-all" {
		p.stopsAll(earlier, covered)
	} else if own := slices.DeleteFunc(earlier, func(j *job.Job) bool { return j.Asked.Caller != p.Caller }); len(own) > 0 {
		slices.SortFunc(own, job.ByArrival)
		p.await(own, func(j *job.Job) bool {
			return len(j.Steps) == 1 && p.Client.AnswerAfter > 0 && time.Since(p.Arrived) >= p.Client.TurnWait
		})
	}
	p.passThrough()
}

// stopsAll fails the queued jobs that the stop would alter or be undone by, as the stop of one guest does. It does so once
// Proxmox has accepted the call, for which the caller must be allowed to stop every guest that it covers.
func (p *plan) stopsAll(earlier []*job.Job, covered func(vmid int) bool) {
	stopped := map[int]bool{}
	for _, j := range earlier {
		if j.Asked.Node == p.Guest.Node && !j.Claims() && covered(j.Asked.VMID) {
			stopped[j.Asked.VMID] = true
		}
	}
	stop := job.Job{Asked: p.Asked}
	stop.Asked.At, stop.Asked.Touch.Changes = p.ArrivedAt(), job.Stopped
	p.OnTask = func(task string) {
		if len(stopped) > 0 && !p.Params.Has("vms") { // Proxmox then skips the guests under HA.
			for vmid := range p.underHA() {
				delete(stopped, vmid)
			}
		}
		p.Engine.Ledger.Later(func(tx *core.Tx) {
			for vmid := range stopped {
				stop.ID, stop.Steps = task, []job.Step{{Locks: []job.Need{{Lock: job.GuestLock(vmid), Alone: true}}}}
				tx.Overtook(&stop)
			}
		})
	}
}
