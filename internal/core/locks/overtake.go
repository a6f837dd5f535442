package locks

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
)

// maxHurried bounds the jobs that one call moves to the front.
const maxHurried = 100

// ToHurryFor returns the queued jobs that a new one must wait for, if they are another
// caller's, or if the new one's client cannot be given a task ID meanwhile.
func (v View) ToHurryFor(j *job.Job) (awaited []*job.Job) {
	for _, need := range j.Step().Locks {
		for other := range v.EarlierInLine(j, need) {
			mayHurry := other.State == job.Queued && !j.Asked.Emergency && (other.Asked.Caller != j.Asked.Caller || j.Synchronous())
			if mayHurry && len(awaited) < maxHurried && v.WaitsFor(j, need, other, map[string]*job.Job{}) {
				awaited = append(awaited, other)
			}
		}
	}
	return awaited
}

// WithPredecessors adds to some jobs the earlier ones of the same callers, which they wait for.
func (v View) WithPredecessors(jobs []*job.Job) []*job.Job {
	jobs = slices.Clone(jobs[:min(len(jobs), maxHurried)])
	for at := 0; at < len(jobs); at++ {
		j := jobs[at]
		for _, need := range j.Step().Locks {
			for other := range v.EarlierInLine(j, need) {
				if len(jobs) < maxHurried && other.Asked.Caller == j.Asked.Caller && !slices.Contains(jobs, other) {
					jobs = append(jobs, other)
				}
			}
		}
	}
	return jobs
}

// SpoiltBy returns the earlier jobs that must fail now that j has gone before them: those that need what it has changed, and parked writes.
func (v View) SpoiltBy(j *job.Job) (spoilt []*job.Job) {
	for _, need := range j.Step().Locks {
		if !need.Alone {
			continue
		}
		for other := range v.EarlierInLine(j, need) {
			if j.Spoils(other) || (other.StandsStill() && slices.Contains(other.Step().Locks, need)) {
				spoilt = append(spoilt, other)
			}
		}
	}
	return spoilt
}

// PassedInMidTask returns the running jobs that j has stopped waiting for, although they mind what it changes.
func (v View) PassedInMidTask(j *job.Job) (passed []*job.Job) {
	for _, need := range j.Step().Locks {
		for other := range v.EarlierInLine(j, need) {
			if need.Alone && !j.Asked.Emergency && other.State == job.Running && j.Harms(other) {
				passed = append(passed, other)
			}
		}
	}
	return passed
}

// StopHasCome reports whether a later stop is under way that will spoil a job, if it succeeds.
func (v View) StopHasCome(j *job.Job) bool {
	for _, need := range j.Step().Locks {
		for later := range v.laterInLine(j, need) {
			if later.Asked.Emergency && later.State != job.Queued && !j.Asked.Emergency && later.Spoils(j) {
				return true
			}
		}
	}
	return false
}
