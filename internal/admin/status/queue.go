package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/store"
)

// queue is every caller's queued jobs, in about the order in which they will start.
type queue struct {
	jobs   []*job.Job
	places map[string]int
	// waits lacks the jobs whose start cannot be told.
	waits       map[string]time.Duration
	longestTurn time.Duration
}

func (s Source) queue(table *explain.Table) queue {
	q := queue{jobs: table.Queue(), longestTurn: table.Policy.Turn}
	q.places = make(map[string]int, len(q.jobs))
	ahead := map[job.Lane]int{}
	for _, j := range q.jobs {
		q.places[j.ID] = 1
		for _, lane := range j.Step().Lanes {
			ahead[lane]++
			q.places[j.ID] = max(q.places[j.ID], ahead[lane])
		}
	}
	if q.waits = table.Forecast(q.jobs); s.Countdown != nil {
		s.Countdown.steady(q.waits, table.Now, func(id string) bool { return q.places[id] > 0 })
	}
	return q
}

// startsIn is zero only if it cannot be told.
func (q queue) startsIn(id string) float64 {
	if wait, known := q.waits[id]; known {
		return seconds(max(wait, time.Millisecond))
	}
	return 0
}

func (q queue) place(j Job) Job {
	j.Position, j.StartsInSeconds = q.places[j.ID], q.startsIn(j.ID)
	if j.WaitsFor != nil && !strings.HasPrefix(j.WaitsFor.Lock, string(job.NodeKind)+"/") {
		j.LikelyWaitSeconds = cmp.Or(j.StartsInSeconds, seconds(time.Duration(j.Position)*q.longestTurn))
	}
	return j
}

// Place gives the queued ones among some jobs their position and likely wait.
func (s Source) Place(jobs []Job) []Job {
	if slices.ContainsFunc(jobs, func(j Job) bool { return j.State == string(job.Queued) }) {
		q := store.Read(s.Ledger, func(v core.View) queue { return s.queue(explain.WithLine(v)) })
		for i, job := range jobs {
			jobs[i] = q.place(job)
		}
	}
	return jobs
}

// add counts one more queued job, with its likely wait. Once one cannot be told, neither can the queue's end.
func (b *Backlog) add(wait float64) {
	if b.Queued++; wait == 0 || (b.Queued > 1 && b.EmptyInSeconds == 0) {
		b.EmptyInSeconds = 0
	} else {
		b.EmptyInSeconds = max(b.EmptyInSeconds, wait)
	}
}

// Jobs lists a page of the viewer's unfinished jobs, started ones first: all of them, or those of one lane.
func (s Source) Jobs(viewer Viewer, lane string, offset, limit int) JobPage {
	return store.Read(s.Ledger, func(v core.View) JobPage {
		table, page := explain.WithLine(v), JobPage{Now: v.Now, Jobs: []Job{}}
		q := s.queue(table)
		for _, j := range append(started(v), q.jobs...) {
			if !viewer.Sees(j.Asked.Caller) || (lane != "" && !slices.ContainsFunc(j.Step().Lanes, func(l job.Lane) bool { return l.String() == lane })) {
				continue
			}
			if page.Running+page.Queued >= offset && len(page.Jobs) < limit {
				page.Jobs = append(page.Jobs, q.place(JobOf(j, viewer, table)))
			}
			if j.State == job.Queued {
				page.add(q.startsIn(j.ID))
			} else {
				page.Running++
			}
		}
		return page
	})
}

func started(v core.View) []*job.Job {
	return slices.SortedFunc(v.Started(), func(a, b *job.Job) int { return cmp.Or(a.Asked.At.Compare(b.Asked.At), strings.Compare(a.ID, b.ID)) })
}

func (r *report) lane(l job.Lane) *Lane {
	if known := r.lanes[l]; known != nil {
		return known
	}
	made := &Lane{Name: l.String(), Kind: "local", CopyCap: r.view.All.Pace().Cap(l), AllocationSeconds: seconds(r.view.All.Pace().Of(l).Allocation)}
	if l.Guest != 0 {
		made.Kind, made.CopyCap = "guest", 1
	} else if l.Node == "" {
		made.Kind = "shared"
	}
	r.lanes[l] = made
	return made
}

func (r *report) addQueued(q queue) {
	laneless := 0
	for _, j := range q.jobs {
		if !r.viewer.Sees(j.Asked.Caller) {
			continue
		}
		wait, listed := q.startsIn(j.ID), false
		if len(j.Step().Lanes) == 0 {
			laneless++
			listed = laneless <= r.limit
		}
		for _, l := range j.Step().Lanes {
			r.lane(l).add(wait)
			listed = listed || r.lane(l).Queued <= r.limit
		}
		r.Counts.add(wait)
		r.Counts.LongestWaitSeconds = max(r.Counts.LongestWaitSeconds, seconds(j.TimeQueued(r.Now)))
		if listed {
			r.Jobs = append(r.Jobs, q.place(JobOf(j, r.viewer, r.view)))
		}
	}
}

// addLanes lists the lanes with work and, for an auditor, the idle ones that have been measured.
func (r *report) addLanes() {
	for pace := range r.view.All.Pace().All() {
		r.lane(pace.Lane)
	}
	r.Lanes = []Lane{}
	for l, lane := range r.lanes {
		if lane.Running+lane.Queued > 0 || (r.viewer.Audit && r.view.All.Pace().Of(l).Allocation > 0) {
			r.Lanes = append(r.Lanes, *lane)
		}
	}
	slices.SortFunc(r.Lanes, func(a, b Lane) int { return strings.Compare(a.Name, b.Name) })
}
