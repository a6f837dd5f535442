package explain

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
)

const (
	// runsToJudgeBy is how many of the latest like jobs predict the next. More would be slow to follow a change of the copy cap.
	runsToJudgeBy = 4
	// leastProgress is the percentage from which a copy's speed is believed.
	leastProgress = 5
	// unknown is later than any real time, so that whatever waits for it is unknown too.
	unknown = 1000 * 24 * time.Hour
)

// Forecast returns how soon each queued job is likely to start, by ID. It simulates the queue, with each job
// taking as long as similar ones did. It leaves out a job that is parked, or that waits for an obstacle or for
// work that has not been timed or is overdue. Of a job with several steps it times only the current one.
func (t *Table) Forecast(queue []*job.Job) map[string]time.Duration {
	if len(queue) == 0 {
		return nil
	}
	f := forecast{
		Table: t, took: map[likeness]time.Duration{}, busy: map[job.Lock][]time.Duration{}, firstCopies: map[job.Lock]int{},
		ends: make(map[*job.Job]time.Duration, len(queue)), starts: make(map[string]time.Duration, len(queue)),
	}
	f.learn()
	for j := range t.All.Started() {
		f.addStarted(j)
	}
	var behindGuest []*job.Job
	lockedOut := map[job.Lane]bool{}
	for _, j := range queue {
		for _, lane := range j.Step().Lanes {
			if _, known := lockedOut[lane]; !known {
				timedOut, stuck := t.signsOfOutsider(lane)
				lockedOut[lane] = timedOut || stuck
			}
		}
		switch {
		case j.Control.Parked, slices.ContainsFunc(j.Step().Lanes, func(l job.Lane) bool { return lockedOut[l] }):
		case slices.ContainsFunc(j.Step().Locks, func(n job.Need) bool { return t.ObstacleInTheWay(j, n) != nil }):
		case slices.ContainsFunc(j.Step().Locks, func(n job.Need) bool { return n.Ordered() && t.AheadInLine(j, n) != nil }):
			behindGuest = append(behindGuest, j)
		default:
			f.addQueued(j)
		}
	}
	slices.SortFunc(behindGuest, job.ByArrival) // Each then follows those that it waits for.
	for _, j := range behindGuest {
		f.addQueued(j)
	}
	return f.starts
}

// forecast has all its times as durations from now.
type forecast struct {
	*Table
	took map[likeness]time.Duration
	// firstCopies has how many copies may run now on each storage where none has ended yet. Its cap is still a guess.
	firstCopies map[job.Lock]int
	// busy has, in order, the times at which each lock's users let go of it.
	busy   map[job.Lock][]time.Duration
	ends   map[*job.Job]time.Duration
	starts map[string]time.Duration
}

// likeness is what jobs that take about as long have in common.
type likeness struct {
	kind   string
	source int
	lane   job.Lane
	short  bool
}

func likenessOf(j *job.Job) likeness {
	like := likeness{kind: j.Kind(), source: j.Asked.Source, short: j.Step().Class == job.Short}
	if len(j.Step().Lanes) > 0 {
		like.lane = j.Step().Lanes[len(j.Step().Lanes)-1]
	}
	return like
}

// learn takes the longer of how long the latest like jobs took, and how long the running ones look like taking.
func (f *forecast) learn() {
	past, present := map[likeness][]time.Duration{}, map[likeness][]time.Duration{}
	done := slices.DeleteFunc(slices.Collect(f.All.Jobs()), func(j *job.Job) bool { return j.State != job.Done || j.Attempt.Sent.IsZero() })
	slices.SortFunc(done, func(a, b *job.Job) int { return b.End.At.Compare(a.End.At) })
	for _, j := range done {
		if like := likenessOf(j); len(past[like]) < runsToJudgeBy {
			past[like] = append(past[like], j.End.At.Sub(j.Attempt.Sent))
		}
	}
	for j := range f.All.Started() {
		if run, ok := f.byProgress(j); ok {
			like := likenessOf(j)
			present[like] = append(present[like], run)
			if len(past[like]) == 0 {
				f.firstCopies[job.CopyLock(like.lane)] = f.Capacity(job.CopyLock(like.lane))
			}
		}
	}
	for _, runs := range []map[likeness][]time.Duration{past, present} {
		for like, durations := range runs {
			var sum time.Duration
			for _, d := range durations {
				sum += d
			}
			f.took[like] = max(f.took[like], sum/time.Duration(len(durations)))
		}
	}
}

// byProgress returns how long a job takes if its copy goes on as it had when it was last stored.
func (f *forecast) byProgress(j *job.Job) (time.Duration, bool) {
	if j.Attempt.Phase != job.Copying || j.Attempt.Percent < leastProgress {
		return 0, false
	}
	copied := f.All.Stored(j).Sub(j.Attempt.PhaseSince)
	return j.Attempt.PhaseSince.Sub(j.Attempt.Sent) + time.Duration(float64(copied)*100/j.Attempt.Percent), copied > 0
}

// left returns what remains of a step that began at some time and should take so long.
func (f *forecast) left(began time.Time, takes time.Duration) time.Duration {
	left := takes - f.Now.Sub(began)
	if takes == 0 || -left > max(2*time.Second, takes/5) {
		return unknown
	}
	return max(left, 0)
}

// needs adds a team's limit on running jobs to a job's locks.
func (f *forecast) needs(j *job.Job) []job.Need {
	if team := f.Policy.TeamOf(j.Asked.Caller); team.MaxRunning > 0 && j.Limited() {
		return append(slices.Clip(j.Step().Locks), job.Need{Lock: locks.TeamLock(team)})
	}
	return j.Step().Locks
}

func (f *forecast) addStarted(j *job.Job) {
	run, ok := f.byProgress(j)
	if !ok {
		run = f.took[likenessOf(j)]
	}
	f.ends[j] = f.left(j.Attempt.Sent, run)
	if !j.InSight() {
		f.ends[j] = unknown
		return
	}
	for _, need := range f.needs(j) {
		switch {
		case need.Kind != job.StorageKind || !j.Copies():
			f.occupy(need, f.ends[j])
		case f.HasTurn(j):
			pace := f.All.Pace().Of(need.Lane)
			f.occupy(need, f.left(record.Later(j.Attempt.PhaseSince, pace.LastTurn), pace.Allocation))
		}
	}
}

func (f *forecast) addQueued(j *job.Job) {
	start := max(j.Waiting.NotBefore.Sub(f.Now), 0)
	for _, need := range f.needs(j) {
		start = max(start, f.freeAt(j, need))
	}
	// Until a storage's copies have been timed, nothing tells how many it will be given at once.
	if start >= unknown || (j.Copies() && f.took[likenessOf(j)] == 0) {
		return
	}
	after := func(takes time.Duration) time.Duration {
		if takes == 0 {
			return unknown
		}
		return start + takes
	}
	f.starts[j.ID], f.ends[j] = start, after(f.took[likenessOf(j)])
	for _, need := range f.needs(j) {
		if need.Kind == job.StorageKind && j.Copies() {
			f.occupy(need, after(f.All.Pace().Of(need.Lane).Allocation))
		} else {
			f.occupy(need, f.ends[j])
		}
	}
}

// freeAt returns when a job can have one of its locks.
func (f *forecast) freeAt(j *job.Job, need job.Need) (at time.Duration) {
	if need.Ordered() {
		heldUp := map[string]*job.Job{}
		for other := range f.EarlierInLine(j, need) {
			if !f.WaitsFor(j, need, other, heldUp) {
				continue
			}
			end, known := f.ends[other]
			if !known || keepsForLaterSteps(other, need.Lock) {
				return unknown
			}
			at = max(at, end)
		}
		return at
	}
	busy, room := f.busy[need.Lock], f.room(j, need)
	if len(busy) < room {
		return 0
	}
	f.busy[need.Lock] = busy[len(busy)-room:]
	return busy[len(busy)-room]
}

// keepsForLaterSteps reports whether a job will still have a lock when its current step has succeeded.
func keepsForLaterSteps(j *job.Job, lock job.Lock) bool {
	return lock == job.GuestLock(j.Asked.VMID) && j.At+1 < len(j.Steps) && j.Steps[j.At+1].Undo == j.Step().Undo
}

// room is how many jobs use a lock at once in the long run.
func (f *forecast) room(j *job.Job, need job.Need) int {
	switch {
	case need.Kind == job.TeamKind:
		return f.Policy.TeamOf(j.Asked.Caller).MaxRunning
	case need.Alone, need.Kind == job.StorageKind: // Jobs that share a storage's lock still use it one by one.
		return 1
	case need.Kind == job.CopyKind:
		return min(f.All.Pace().Cap(need.Lane), cmp.Or(f.firstCopies[need.Lock], math.MaxInt))
	}
	return f.Capacity(need.Lock)
}

func (f *forecast) occupy(need job.Need, until time.Duration) {
	if need.Counted() {
		at, _ := slices.BinarySearch(f.busy[need.Lock], until)
		f.busy[need.Lock] = slices.Insert(f.busy[need.Lock], at, until)
	}
}
