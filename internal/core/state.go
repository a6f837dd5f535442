package core

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
)

// State is all live records, with indexes that keep each decision's cost
// independent of their number. It is not safe for concurrent use.
type State struct {
	records map[string]*Record

	holds    map[int]*Record
	checked  map[string]*Record // withheld IDs, by the connection that checked them
	used     map[int]*Used
	reserved map[string]int
	down     map[string]bool

	jobs       map[string]*Job
	byTask     map[string]*Job
	unanswered map[string]*Job // by digest
	byGuest    map[int][]*Job  // unfinished
	bySource   map[int][]*Job  // unfinished
	queues     map[string][]*Job
	started    map[string]*Job
	engaged    map[string]int // jobs that each replica runs or holds a client for
	unfinished int
	bytes      int
	arrival    time.Time
}

// NewState returns a state with no records.
func NewState() *State {
	return &State{
		records: map[string]*Record{}, holds: map[int]*Record{}, used: map[int]*Used{}, reserved: map[string]int{},
		jobs: map[string]*Job{}, byTask: map[string]*Job{}, byGuest: map[int][]*Job{}, queues: map[string][]*Job{},
		started: map[string]*Job{}, engaged: map[string]int{}, unanswered: map[string]*Job{}, down: map[string]bool{},
		checked: map[string]*Record{}, bySource: map[int][]*Job{},
	}
}

// Records yields every record by key, expired or not.
func (s *State) Records() iter.Seq2[string, *Record] { return maps.All(s.records) }

// Record returns one record, or nil.
func (s *State) Record(key string) *Record { return s.records[key] }

// Set stores a record, or deletes it if nil.
func (s *State) Set(key string, record *Record) {
	if old := s.records[key]; old != nil {
		s.index(old, -1)
		delete(s.records, key)
	}
	if record != nil {
		s.records[key] = record
		s.index(record, +1)
	}
	if node, ok := strings.CutPrefix(key, downPrefix); ok {
		if s.down[node] = true; record == nil {
			delete(s.down, node)
		}
	}
}

// index adds a record to the indexes if sign is +1, and removes it if -1.
func (s *State) index(r *Record, sign int) {
	switch {
	case r.Job != nil:
		s.indexJob(r.Job, sign)
	case r.Used != nil:
		link(s.used, r.Used.Page, r.Used, sign)
	case r.Hold != nil:
		link(s.holds, r.Hold.VMID, r, sign)
		if r.Hold.Reserved() {
			count(s.reserved, r.Hold.Caller, sign)
		} else if conn := r.Hold.Conn; conn != "" && (sign > 0 || s.checked[conn] == r) {
			link(s.checked, conn, r, sign)
		}
	}
}

func (s *State) indexJob(j *Job, sign int) {
	link(s.jobs, j.ID, j, sign)
	link(s.byTask, j.UPID, j, sign)
	for _, task := range j.Tasks {
		link(s.byTask, task, j, sign)
	}
	if j.Unanswered {
		link(s.unanswered, j.Digest, j, sign)
	}
	count(s.engaged, j.Holder, sign)
	count(s.engaged, j.Owner, sign)
	s.arrival = later(s.arrival, j.Created)
	if j.Finished() {
		return
	}
	s.unfinished += sign
	s.bytes += sign * len(j.Request)
	enlist(s.byGuest, j.VMID, j, sign)
	if j.Source != 0 {
		enlist(s.bySource, j.Source, j, sign)
	}
	if j.State == Queued {
		enlist(s.queues, j.queue(), j, sign)
	} else {
		link(s.started, j.ID, j, sign)
	}
}

func link[K comparable, V *Job | *Record | *Used](index map[K]V, key K, value V, sign int) {
	if sign > 0 {
		index[key] = value
	} else {
		delete(index, key)
	}
}

func count(index map[string]int, key string, sign int) {
	if index[key] += sign; index[key] == 0 || key == "" {
		delete(index, key)
	}
}

// enlist keeps each list in the order in which its jobs would start.
func enlist[K comparable](index map[K][]*Job, key K, j *Job, sign int) {
	jobs := index[key]
	at, _ := slices.BinarySearchFunc(jobs, j, startOrder)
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
