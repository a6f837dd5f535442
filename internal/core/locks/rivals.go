package locks

import (
	"maps"
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// A large cluster has thousands of queues, and a commit changes things for a few. So the scheduler
// works on one group of rival queues at a time, and only on the groups that a change has touched.

// touched is what has changed since the scheduler last looked. It is kept in memory only.
type touched struct {
	// needs has Alone set if the change may matter to those who share the lock, too.
	needs   map[job.Need]bool
	callers map[string]bool
}

func (t touched) job(j *job.Job) {
	for _, need := range j.Step().Locks {
		if need.Counted() || need.Ordered() {
			t.needs[need] = true
		}
	}
	t.callers[j.Asked.Caller] = true
}

// ForgetTouched says that the scheduler has looked at all that has changed.
func (x *Index) ForgetTouched() {
	clear(x.touched.needs)
	clear(x.touched.callers)
}

// TouchedQueues names the queues in which a change may have let a job start. Some come twice.
func (v View) TouchedQueues() (names []string) {
	for need := range v.touched.needs {
		names = append(names, v.waiting.overlapping(need.Lock)...)
		for _, alone := range []bool{true, false} {
			if alone || need.Alone {
				for _, j := range v.line(need.Lock, alone) {
					names = append(names, queueOf(j))
				}
			}
		}
	}
	for caller := range v.touched.callers {
		if team := v.Policy.TeamOf(caller); team.MaxRunning > 0 {
			names = append(names, v.queuesOf(team)...)
		}
	}
	return names
}

// AllQueues names every queue.
func (v View) AllQueues() []string { return slices.Collect(maps.Keys(v.queues)) }

// RivalGroups returns the groups that the named queues are in. No two groups want the same lock.
func (v View) RivalGroups(names []string) (groups [][]string) {
	seen, followed := map[string]bool{}, map[job.Lock]bool{}
	var group []string
	add := func(names ...string) {
		for _, name := range names {
			if !seen[name] && len(v.queues[name]) > 0 {
				seen[name], group = true, append(group, name)
			}
		}
	}
	for _, name := range names {
		group = nil
		add(name)
		for i := 0; i < len(group); i++ {
			j := v.queues[group[i]][0]
			for _, need := range j.Step().Locks {
				if need.Counted() && !followed[need.Lock] {
					followed[need.Lock] = true
					add(v.waiting.overlapping(need.Lock)...)
				}
			}
			if team := v.Policy.TeamOf(j.Asked.Caller); team.MaxRunning > 0 && j.Limited() && !followed[TeamLock(team)] {
				followed[TeamLock(team)] = true
				add(v.queuesOf(team)...)
			}
		}
		if group != nil {
			groups = append(groups, group)
		}
	}
	return groups
}
