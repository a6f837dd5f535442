package core

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// State is all live records, with indexes that keep each decision's cost
// independent of their number. It is not safe for concurrent use.
type State struct {
	records map[string]*Record
	reports map[string]*Record
	used    map[int]*Used

	holders   map[Lock][]*Holder
	obstacles map[*Holder]bool // the holders of all but IDs
	held      map[callerReason]int
	checked   map[string]*Holder // withheld IDs, by the connection that checked them

	jobs       map[string]*Job
	byTask     map[string]*Job
	unanswered map[string]*Job // by digest
	started    map[string]*Job
	lines      map[Need][]*Job // the unfinished jobs that need each guest, by arrival
	queues     map[string][]*Job
	jobsAt     map[string]int // how many jobs each replica runs, or has the client of

	queueUse           use
	callerUse, userUse map[string]use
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
		records: map[string]*Record{}, reports: map[string]*Record{}, used: map[int]*Used{},
		holders: map[Lock][]*Holder{}, obstacles: map[*Holder]bool{}, held: map[callerReason]int{}, checked: map[string]*Holder{},
		jobs: map[string]*Job{}, byTask: map[string]*Job{}, unanswered: map[string]*Job{}, started: map[string]*Job{},
		lines: map[Need][]*Job{}, queues: map[string][]*Job{}, jobsAt: map[string]int{}, callerUse: map[string]use{}, userUse: map[string]use{},
	}
}

// Records yields every record by key, expired or not.
func (s *State) Records() iter.Seq2[string, *Record] { return maps.All(s.records) }

// Record returns one record, or nil.
func (s *State) Record(key string) *Record { return s.records[key] }

// Set stores a record, or deletes it if nil.
func (s *State) Set(key string, record *Record) {
	if old := s.records[key]; old != nil {
		s.index(key, old, -1)
	}
	if record != nil {
		s.index(key, record, +1)
	}
}

// index adds a record to the indexes if sign is +1, and removes it if -1.
func (s *State) index(key string, r *Record, sign int) {
	link(s.records, key, r, sign)
	switch {
	case r.Job != nil:
		s.indexJob(r.Job, sign)
	case r.Dormant != nil:
		count(s.held, callerReason{r.Dormant.Caller, dormant}, sign)
	case r.Holder != nil:
		s.indexHolder(r.Holder, sign)
	case r.Report != nil:
		link(s.reports, key, r, sign)
	case r.Used != nil:
		link(s.used, r.Used.Page, r.Used, sign)
	}
}

func (s *State) indexHolder(h *Holder, sign int) {
	count(s.held, callerReason{h.Caller, h.Reason}, sign)
	if h.Lock.Kind != idKind {
		link(s.obstacles, h, true, sign)
	}
	if h.Reason != Reserved && h.Conn != "" {
		link(s.checked, h.Conn, h, sign)
	}
	if sign > 0 {
		s.holders[h.Lock] = append(s.holders[h.Lock], h)
	} else if s.holders[h.Lock] = slices.DeleteFunc(s.holders[h.Lock], func(o *Holder) bool { return o == h }); len(s.holders[h.Lock]) == 0 {
		delete(s.holders, h.Lock)
	}
}

func (s *State) indexJob(j *Job, sign int) {
	link(s.jobs, j.ID, j, sign)
	link(s.byTask, j.Spare, j, sign)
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
	for _, need := range j.Locks {
		if need.Kind == guestKind {
			enlist(s.lines, need, j, sign)
		}
	}
	if j.State == Queued {
		enlist(s.queues, j.queue(), j, sign)
	} else {
		link(s.started, j.ID, j, sign)
	}
}

func (u use) with(j *Job, sign int) use { return use{u.jobs + sign, u.bytes + sign*len(j.Sealed)} }

// link removes an entry only if it is still this value's: two records can share a connection or a digest.
func link[K, V comparable](index map[K]V, key K, value V, sign int) {
	if sign > 0 {
		index[key] = value
	} else if index[key] == value {
		delete(index, key)
	}
}

func count[K comparable](index map[K]int, key K, sign int) {
	if index[key] += sign; index[key] == 0 {
		delete(index, key)
	}
}

// enlist keeps each list in order of arrival.
func enlist[K comparable](index map[K][]*Job, key K, j *Job, sign int) {
	jobs := index[key]
	at, _ := slices.BinarySearchFunc(jobs, j, byArrival)
	switch {
	case sign > 0:
		index[key] = slices.Insert(jobs, at, j)
	case len(jobs) == 1:
		delete(index, key)
	default:
		index[key] = slices.Delete(jobs, at, at+1)
	}
}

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
