package core

import (
	"iter"
	"maps"
	"time"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/pace"
	"github.com/pvegate/pvegate/internal/core/record"
)

// View is the state at one moment of the store's clock.
type View struct {
	state  *State
	Policy *limits.Policy
	Now    time.Time
}

// At returns a view of s. It is good for as long as s does not change.
func (s *State) At(now time.Time, policy *limits.Policy) View { return View{s, policy, now} }

// Records is for a package that keeps a family of records of its own.
func (v View) Records() record.View { return record.View{Set: v.state.Set, Now: v.Now} }

// IDs answers questions about VMIDs.
func (v View) IDs() ids.View { return v.state.ids.View(v.Records(), v.Policy, jobFinder{v.state}) }

// jobFinder is all that package ids knows of jobs.
type jobFinder struct{ state *State }

func (f jobFinder) Job(id string) *job.Job             { return JobIn(f.state.Record(JobKey(id))) }
func (jobFinder) All(v record.View) iter.Seq[*job.Job] { return jobs.Values(v) }
func (f jobFinder) Claim(vmid int) *job.Job            { return f.state.locks.Claim(vmid) }
func (f jobFinder) Writes(vmid int) []*job.Job         { return f.state.locks.Writes(vmid) }

// Locks answers who has each lock, and who waits for whom.
func (v View) Locks() locks.View { return v.state.locks.View(v.Records(), v.Policy) }

// Table returns the lock table, in which each storage takes as many jobs as its pace allows.
func (v View) Table() *locks.Table { return v.Locks().Table(v.capacity) }

// Pace answers what has been measured of each storage.
func (v View) Pace() pace.View { return pace.View{Records: v.Records(), Policy: v.Policy} }

// Job returns an unfinished or recent job, or nil.
func (v View) Job(id string) *job.Job { return jobs.Get(v.Records(), id) }

// Stored returns when a job was last written.
func (v View) Stored(j *job.Job) time.Time { return jobs.Record(v.Records(), j.ID).Written }

// JobByTask finds a job by its IDToIssue, or by the task ID of any attempt.
func (v View) JobByTask(upid string) *job.Job {
	if upid == "" {
		return nil
	}
	return v.state.jobs.byTask[upid]
}

// Jobs yields the unfinished and recent jobs, in no order.
func (v View) Jobs() iter.Seq[*job.Job] { return jobs.Values(v.Records()) }

// Started yields the jobs that are being sent or are running.
func (v View) Started() iter.Seq[*job.Job] { return maps.Values(v.state.jobs.started) }

// Unfinished counts the jobs that have not ended.
func (v View) Unfinished() int { return v.state.jobs.queueUse.jobs }

// UnfinishedOf counts the unfinished jobs of one user and its tokens.
func (v View) UnfinishedOf(user string) int { return v.state.jobs.userUse[user].jobs }
