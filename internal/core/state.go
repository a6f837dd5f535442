package core

import (
	"iter"
	"maps"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// State is all live records, with indexes that keep each decision's cost
// independent of their number. It is not safe for concurrent use.
type State struct {
	records                  map[string]*Record
	reports, findings, paces map[string]*Record
	used, occupied           map[int]*Page

	holders   map[Lock][]*Holder
	obstacles map[*Holder]bool // the holders of all but IDs
	held      map[callerReason]int
	checked   map[string]*Holder // withheld IDs, by the connection that checked them

	jobs       map[string]*Job
	byTask     map[string]*Job
	unanswered map[string]*Job // by digest
	started    map[string]*Job
	startedOf  map[string][]*Job // by caller
	ownerless  map[*Job]bool
	granted    lockIndex[*Job] // the started jobs that need each counted lock
	lines      map[Need][]*Job
	queues     map[string][]*Job
	waiting    lockIndex[string] // the queues that need each lock but a guest's or a file's
	jobsAt     map[string]int    // how many jobs each replica runs, or has the client of

	queueUse           use
	callerUse, userUse map[string]use

	touched touched
}

type callerReason struct {
	caller string
	reason Reason
}

// use counts unfinished jobs, and the size of their requests.
type use struct{ jobs, bytes int }

// NewState returns a state with no records.
func NewState() *State {
	return &State{
		records: map[string]*Record{}, reports: map[string]*Record{}, findings: map[string]*Record{}, paces: map[string]*Record{},
		used: map[int]*Page{}, occupied: map[int]*Page{},
		holders: map[Lock][]*Holder{}, obstacles: map[*Holder]bool{}, held: map[callerReason]int{}, checked: map[string]*Holder{},
		jobs: map[string]*Job{}, byTask: map[string]*Job{}, unanswered: map[string]*Job{}, started: map[string]*Job{},
		lines: map[Need][]*Job{}, queues: map[string][]*Job{}, jobsAt: map[string]int{}, callerUse: map[string]use{}, userUse: map[string]use{},
		startedOf: map[string][]*Job{}, ownerless: map[*Job]bool{}, granted: newLockIndex[*Job](), waiting: newLockIndex[string](),
		touched: touched{map[Need]bool{}, map[string]bool{}},
	}
}

// Records yields every record by key, expired or not.
func (s *State) Records() iter.Seq2[string, *Record] { return maps.All(s.records) }

// Record returns one record, or nil.
func (s *State) Record(key string) *Record { return s.records[key] }

// Set stores a record, or deletes it if nil.
func (s *State) Set(key string, record *Record) {
	var before, after *Job
	if old := s.records[key]; old != nil {
		s.index(key, old, -1)
		before = old.Job
	}
	if record != nil {
		s.index(key, record, +1)
		after = record.Job
	}
	s.lineUp(before, after)
}

// index adds a record to the indexes if sign is +1, and removes it if -1.
func (s *State) index(key string, r *Record, sign int) {
	link(s.records, key, r, sign)
	switch {
	case r.Job != nil:
		s.indexJob(r.Job, sign)
	case r.Holder != nil:
		s.indexHolder(r.Holder, sign)
	case r.Report != nil:
		link(s.reports, key, r, sign)
	case r.Finding != nil:
		link(s.findings, key, r, sign)
	case r.Pace != nil:
		link(s.paces, key, r, sign)
	case r.Used != nil:
		link(s.used, r.Used.Page, r.Used, sign)
	case r.Occupied != nil:
		link(s.occupied, r.Occupied.Page, r.Occupied, sign)
	}
}

func (s *State) indexHolder(h *Holder, sign int) {
	count(s.held, callerReason{h.Caller, h.Reason}, sign)
	if h.Lock.Kind != idKind {
		link(s.obstacles, h, true, sign)
		s.touched.needs[Need{h.Lock, true}] = true
	}
	if h.Reason != Reserved && h.Conn != "" {
		link(s.checked, h.Conn, h, sign)
	}
	list(s.holders, h.Lock, h, sign)
}

func (s *State) indexJob(j *Job, sign int) {
	link(s.jobs, j.ID, j, sign)
	link(s.byTask, j.IDToIssue, j, sign)
	for _, task := range j.Tasks {
		link(s.byTask, task, j, sign)
	}
	if j.Unanswered {
		link(s.unanswered, j.Digest, j, sign)
	}
	for _, replica := range []string{j.WaitsAt, j.Owner} {
		if replica != "" {
			count(s.jobsAt, replica, sign)
		}
	}
	if j.Finished() {
		return
	}
	s.queueUse = s.queueUse.with(j, sign)
	tally := func(uses map[string]use, who string) {
		if uses[who] = uses[who].with(j, sign); uses[who].jobs == 0 {
			delete(uses, who)
		}
	}
	tally(s.callerUse, j.Caller)
	tally(s.userUse, pve.UserOf(j.Caller))
	if s.touched.job(j); j.State == Queued {
		s.indexQueued(j, sign)
	} else {
		s.indexStarted(j, sign)
	}
}

func (s *State) indexQueued(j *Job, sign int) {
	name := j.queue()
	wasEmpty := len(s.queues[name]) == 0
	if enlist(s.queues, name, j, sign); !wasEmpty && len(s.queues[name]) > 0 {
		return
	}
	for _, need := range j.Locks {
		if !need.ordered() {
			s.waiting.set(need.Lock, name, sign)
		}
	}
}

func (s *State) indexStarted(j *Job, sign int) {
	link(s.started, j.ID, j, sign)
	list(s.startedOf, j.Caller, j, sign)
	if j.Owner == "" && j.Phase != LockedOut {
		link(s.ownerless, j, true, sign)
	}
	for _, need := range j.Locks {
		if need.counted() {
			s.granted.set(need.Lock, j, sign)
		}
	}
}

func (u use) with(j *Job, sign int) use { return use{u.jobs + sign, u.bytes + sign*len(j.Sealed)} }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
