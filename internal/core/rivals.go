package core

import (
	"maps"
	"slices"
)

// A large cluster has thousands of queues, and a commit changes things for a few. So the scheduler
// works on one group of rival queues at a time, and only on the groups that a change has touched.

// touched is what has changed since the scheduler last looked. It is kept in memory only.
type touched struct {
	// needs has Alone set if the change may matter to those who share the lock, too.
	needs   map[Need]bool
	callers map[string]bool
}

func (t touched) job(j *Job) {
	for _, need := range j.Locks {
		if need.counted() || need.ordered() {
			t.needs[need] = true
		}
	}
	t.callers[j.Caller] = true
}

func (t touched) clear() {
	clear(t.needs)
	clear(t.callers)
}

// touchedQueues names the queues in which a change may have let a job start. Some come twice.
func (v View) touchedQueues() (names []string) {
	for need := range v.state.touched.needs {
		names = append(names, v.state.waiting.overlapping(need.Lock)...)
		for _, alone := range []bool{true, false} {
			if alone || need.Alone {
				for _, j := range v.state.line(need.Lock, alone) {
					names = append(names, j.queue())
				}
			}
		}
	}
	for caller := range v.state.touched.callers {
		if team := v.Policy.TeamOf(caller); team.MaxRunning > 0 {
			names = append(names, v.queuesOf(team)...)
		}
	}
	return names
}

func (v View) allQueues() []string { return slices.Collect(maps.Keys(v.state.queues)) }

// rivalGroups returns the groups that the named queues are in. No two groups want the same lock.
func (v View) rivalGroups(names []string) (groups [][]string) {
	seen, followed := map[string]bool{}, map[Lock]bool{}
	var group []string
	add := func(names ...string) {
		for _, name := range names {
			if !seen[name] && len(v.state.queues[name]) > 0 {
				seen[name], group = true, append(group, name)
			}
		}
	}
	for _, name := range names {
		group = nil
		add(name)
		for i := 0; i < len(group); i++ {
			j := v.state.queues[group[i]][0]
			for _, need := range j.Locks {
				if need.counted() && !followed[need.Lock] {
					followed[need.Lock] = true
					add(v.state.waiting.overlapping(need.Lock)...)
				}
			}
			if team := v.Policy.TeamOf(j.Caller); team.MaxRunning > 0 && j.limited() && !followed[team.lock()] {
				followed[team.lock()] = true
				add(v.queuesOf(team)...)
			}
		}
		if group != nil {
			groups = append(groups, group)
		}
	}
	return groups
}
