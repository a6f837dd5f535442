package locks

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

// TeamLock stands for the team's limit on running jobs. No job stores it, so a changed limit binds those already queued.
func TeamLock(t limits.Team) job.Lock {
	return job.Lock{Kind: job.TeamKind, Lane: job.Lane{Node: t.Name}}
}

// queuesOf names the queues with a team's limited jobs.
func (v View) queuesOf(team limits.Team) (names []string) {
	for name, queue := range v.queues {
		if queue[0].Limited() && v.Policy.TeamOf(queue[0].Asked.Caller).Name == team.Name {
			names = append(names, name)
		}
	}
	return names
}

// teamInTheWay returns the running jobs of j's team, if it may not have another.
func (v View) teamInTheWay(j *job.Job) (running []*job.Job) {
	team := v.Policy.TeamOf(j.Asked.Caller)
	if team.MaxRunning == 0 || !j.Limited() {
		return nil
	}
	for caller, jobs := range v.startedOf {
		if v.Policy.TeamOf(caller).Name == team.Name {
			running = append(running, jobs...)
		}
	}
	if running = slices.DeleteFunc(running, func(o *job.Job) bool { return !o.Limited() || !o.InSight() }); len(running) < team.MaxRunning {
		return nil
	}
	return running
}

// HasPlace reports whether j's team may queue another job. A removal that calls off a queued job always may.
func (v View) HasPlace(j *job.Job) bool {
	team, queued := v.Policy.TeamOf(j.Asked.Caller), 0
	if team.MaxQueued == 0 || !j.Limited() || (j.Asked.Effect == job.Removes && v.Claim(j.Asked.VMID) != nil) {
		return true
	}
	for _, name := range v.queuesOf(team) {
		for _, other := range v.queues[name] {
			if !other.Control.Parked {
				queued++
			}
		}
	}
	return queued < team.MaxQueued
}
