package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

// runsToJudgeBy is how many of a lane's latest runs predict its next.
const runsToJudgeBy = 10

// lane has the viewer's counts in Lane. The rest covers every caller's jobs.
type lane struct {
	Lane
	allocation time.Duration
	// past is how long the latest jobs took, and present how long the started ones look like taking.
	past, present average
	// ahead counts the queued jobs met so far, and busyFor is the time they will take to start.
	ahead   int
	busyFor time.Duration
}

func (r *report) lane(l core.Lane) *lane {
	if known := r.lanes[l]; known != nil {
		return known
	}
	made := &lane{Lane: Lane{Name: l.String(), Kind: "local", CopyCap: r.view.Cap(l)}, allocation: r.view.Pace(l).Allocation}
	made.AllocationSeconds = seconds(made.allocation)
	if l.Guest != 0 {
		made.Kind, made.CopyCap = "guest", 1
	} else if l.Node == "" {
		made.Kind = "shared"
	}
	r.lanes[l] = made
	return made
}

type average struct {
	n   int
	sum time.Duration
}

func (a average) value() time.Duration { return a.sum / time.Duration(max(a.n, 1)) }

// learn notes how long a long job took, or looks like taking.
func (r *report) learn(j *core.Job) {
	if j.Class == core.Short || j.Sent.IsZero() {
		return
	}
	run := cmp.Or(j.Ended, r.Now).Sub(j.Sent)
	if !j.Finished() && j.Percent > 0 {
		run = time.Duration(float64(run) * 100 / j.Percent)
	}
	for _, l := range j.Lanes {
		runs := &r.lane(l).present
		if j.Finished() {
			runs = &r.lane(l).past
		}
		if runs.n < runsToJudgeBy {
			runs.n, runs.sum = runs.n+1, runs.sum+run
		}
	}
}

// gap is the likely time from one start to the next: a turn at the lock or,
// if that is longer, the wait for one of the copies to end.
func (l *lane) gap(class core.Class, longestTurn time.Duration) time.Duration {
	run := max(l.past.value(), l.present.value())
	turn := cmp.Or(l.allocation, min(run, longestTurn))
	if class == core.Short {
		return turn
	}
	return max(turn, run/time.Duration(l.CopyCap))
}

func (r *report) addQueued() {
	for _, j := range r.view.Queue() {
		seen := r.viewer.Sees(j.Caller)
		position, wait, listed := 1, time.Duration(0), len(j.Lanes) == 0 && r.Counts.Queued < r.limit
		for _, l := range j.Lanes {
			l := r.lane(l)
			gap := l.gap(j.Class, r.view.Policy.Turn)
			if l.ahead++; l.ahead == 1 { // What holds the first job up is, on average, half over.
				gap /= 2
			}
			l.busyFor += gap
			position, wait = max(position, l.ahead), max(wait, l.busyFor)
			if seen {
				l.Queued++
				listed = listed || l.Queued <= r.limit
			}
		}
		if !seen {
			continue
		}
		r.Counts.Queued++
		r.Counts.LongestWaitSeconds = max(r.Counts.LongestWaitSeconds, seconds(j.Wait(r.Now)))
		if !listed {
			continue
		}
		job := JobOf(j, r.viewer, r.view)
		if job.Position = position; r.view.Explain(j).Holder == nil { // Nothing tells when a holder will go.
			job.LikelyWaitSeconds = seconds(max(wait, j.NotBefore.Sub(r.Now)))
		}
		r.Jobs = append(r.Jobs, job)
	}
}

// addLanes lists the lanes with work and, for an auditor, the idle ones that have been measured.
func (r *report) addLanes() {
	for pace := range r.view.Paces() {
		r.lane(pace.Lane)
	}
	r.Lanes = []Lane{}
	for _, l := range r.lanes {
		if l.Running+l.Queued > 0 || (r.viewer.Audit && l.allocation > 0) {
			r.Lanes = append(r.Lanes, l.Lane)
		}
	}
	slices.SortFunc(r.Lanes, func(a, b Lane) int { return strings.Compare(a.Name, b.Name) })
}
