package core

import (
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/pve"
)

// State is all live records, with indexes that keep the cost of a decision
// independent of their number. It is not safe for concurrent use.
type State struct {
	*record.Set
	jobs  jobIndex
	ids   *ids.Index
	locks *locks.Index
}

// NewState returns a state with no records.
func NewState() *State {
	s := &State{Set: record.NewSet(), jobs: newJobIndex(), ids: ids.NewIndex(), locks: locks.NewIndex()}
	s.OnChange = func(before, after *record.Record) {
		s.jobs.update(JobIn(before), -1)
		s.jobs.update(JobIn(after), +1)
		s.ids.Update(before, after)
		s.locks.UpdateObstacle(before, after)
		s.locks.UpdateJob(JobIn(before), JobIn(after))
	}
	return s
}

var jobs = record.Define[job.Job]("job")

// JobKey names a job's record.
func JobKey(id string) string { return jobs.Key(id) }

// JobIn returns the job in a record, or nil if the record is nil or no job's.
func JobIn(r *record.Record) *job.Job { return jobs.In(r) }

// jobIndex finds jobs by task, digest and owner. Package locks indexes them by lock.
type jobIndex struct {
	byTask map[string]*job.Job
	// unanswered has, by digest, the jobs whose clients left without an answer.
	unanswered map[string]*job.Job
	started    map[string]*job.Job
	ownerless  map[*job.Job]bool
	// atReplica counts the jobs that each replica runs, or whose client waits there.
	atReplica map[string]int

	queueUse           use
	callerUse, userUse map[string]use
}

// use counts unfinished jobs, and the size of their requests.
type use struct{ jobs, bytes int }

func (u use) with(j *job.Job, sign int) use { return use{u.jobs + sign, u.bytes + sign*j.Size()} }

func newJobIndex() jobIndex {
	return jobIndex{
		byTask: map[string]*job.Job{}, unanswered: map[string]*job.Job{}, started: map[string]*job.Job{}, ownerless: map[*job.Job]bool{},
		atReplica: map[string]int{}, callerUse: map[string]use{}, userUse: map[string]use{},
	}
}

// update adds a job if sign is +1, and removes it if -1.
func (x *jobIndex) update(j *job.Job, sign int) {
	if j == nil {
		return
	}
	record.Link(x.byTask, j.Reply.IDToIssue, j, sign)
	for _, task := range j.Tasks {
		record.Link(x.byTask, task, j, sign)
	}
	if j.Reply.Unanswered {
		record.Link(x.unanswered, j.Asked.Digest, j, sign)
	}
	for _, replica := range []string{j.Reply.WaitsAt, j.Attempt.Owner} {
		if replica != "" {
			record.Count(x.atReplica, replica, sign)
		}
	}
	if j.Finished() {
		return
	}
	x.queueUse = x.queueUse.with(j, sign)
	tally := func(uses map[string]use, who string) {
		uses[who] = uses[who].with(j, sign)
		if uses[who].jobs == 0 {
			delete(uses, who)
		}
	}
	tally(x.callerUse, j.Asked.Caller)
	tally(x.userUse, pve.UserOf(j.Asked.Caller))
	if j.State == job.Queued {
		return
	}
	record.Link(x.started, j.ID, j, sign)
	if j.Attempt.Owner == "" && j.Attempt.Phase != job.LockedOut {
		record.Link(x.ownerless, j, true, sign)
	}
}
