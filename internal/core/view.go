package core

import (
	"iter"
	"maps"
	"strings"
	"time"
)

// View is the state at one moment of the store's clock.
type View struct {
	state  *State
	Policy *Policy
	Now    time.Time
}

// At returns a view of s. It is good for as long as s does not change.
func (s *State) At(now time.Time, policy *Policy) View { return View{s, policy, now} }

var none = &Record{}

// get returns an empty record for one that is absent or has expired.
func (v View) get(key string) *Record {
	if r := v.state.records[key]; r != nil && !r.expired(v.Now) {
		return r
	}
	return none
}

// Job returns an unfinished or recent job, or nil.
func (v View) Job(id string) *Job { return v.state.jobs[id] }

// JobByTask finds a job by its IDToIssue, or by the task ID of any attempt.
func (v View) JobByTask(upid string) *Job {
	if upid == "" {
		return nil
	}
	return v.state.byTask[upid]
}

// Jobs yields the unfinished and recent jobs, in no order.
func (v View) Jobs() iter.Seq[*Job] { return maps.Values(v.state.jobs) }

// Started yields the jobs that are being sent or are running.
func (v View) Started() iter.Seq[*Job] { return maps.Values(v.state.started) }

// Unfinished counts the jobs that have not ended.
func (v View) Unfinished() int { return v.state.queueUse.jobs }

// UnfinishedOf counts those of one user and its tokens.
func (v View) UnfinishedOf(user string) int { return v.state.userUse[user].jobs }

// Totals returns the running counts.
func (v View) Totals() Totals {
	if totals := v.get(totalsKey).Totals; totals != nil {
		return *totals
	}
	return Totals{}
}

// Sealed returns a kept value, or nil.
func (v View) Sealed(name string) []byte { return v.get(sealedPrefix + name).Sealed }

// SealedNames lists the kept values whose names begin with prefix.
func (v View) SealedNames(prefix string) []string {
	var names []string
	for key := range v.state.records {
		if name, ok := strings.CutPrefix(key, sealedPrefix); ok && strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names
}
