package locks

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// overtakeFor is how long a job lets its caller's later jobs of the next class go first, or those of a higher priority.
const overtakeFor = 5 * time.Minute

// servedFor is how long a caller's last turn is remembered.
const servedFor = 10 * time.Minute

// rank places a job among those that want one lock. Callers of one priority take turns: the
// one that was served longest ago goes first. A class only orders one caller's jobs.
type rank struct {
	job      *job.Job
	priority int
	// round counts the jobs of its caller that go before it.
	round  int
	served time.Time
}

func (v View) inOrder(ranks []rank) []*job.Job {
	top := math.MinInt
	for i, r := range ranks {
		ranks[i].priority = v.Policy.TeamOf(r.job.Asked.Caller).Priority
		top = max(top, ranks[i].priority)
	}
	for i, r := range ranks {
		if r.round == 0 && v.Now.Sub(record.Later(r.served, r.job.Asked.At)) > overtakeFor { // Nothing waits for ever.
			ranks[i].priority = top
		}
	}
	serveAwaitedFirst(ranks)
	slices.SortFunc(ranks, func(a, b rank) int {
		return cmp.Or(b.priority-a.priority, a.round-b.round, a.served.Compare(b.served), byUrgency(a.job, b.job))
	})
	jobs := make([]*job.Job, len(ranks))
	for i, r := range ranks {
		jobs[i] = r.job
	}
	return jobs
}

// serveAwaitedFirst gives a job that another call waits for its caller's best place. It gains nothing on other callers.
func serveAwaitedFirst(ranks []rank) {
	if !slices.ContainsFunc(ranks, func(r rank) bool { return r.job.Control.Hurried }) {
		return
	}
	best := map[string]time.Time{}
	for _, r := range ranks {
		if known, ok := best[r.job.Asked.Caller]; !ok || r.served.Before(known) {
			best[r.job.Asked.Caller] = r.served
		}
	}
	for i, r := range ranks {
		if r.job.Control.Hurried {
			ranks[i].served = best[r.job.Asked.Caller]
		}
	}
}

func byUrgency(a, b *job.Job) int {
	due := func(j *job.Job) time.Time { return j.Asked.At.Add(time.Duration(j.Step().Class) * overtakeFor) }
	switch {
	case a.Control.Hurried && !b.Control.Hurried:
		return -1
	case b.Control.Hurried && !a.Control.Hurried:
		return 1
	}
	return cmp.Or(due(a).Compare(due(b)), job.ByArrival(a, b))
}

// served has a flag for each caller that has lately had a turn in a lane.
var served = record.Define[record.Flag]("served")

func servedName(j *job.Job, lane job.Lane) string { return lane.String() + "/" + j.Asked.Caller }

// Served notes that a job has been given its turn.
func (tx *Tx) Served(j *job.Job) {
	for _, lane := range j.Step().Lanes {
		served.PutFor(tx.Batch, servedName(j, lane), record.Flag{}, servedFor)
	}
}

// lastServed returns when a job of the same caller last started in one of j's lanes.
func (v View) lastServed(j *job.Job) (last time.Time) {
	for _, lane := range j.Step().Lanes {
		last = record.Later(last, served.Record(v.records, servedName(j, lane)).Written)
	}
	return last
}

// Queue returns all queued jobs in about the order in which they would start.
func (v View) Queue() []*job.Job {
	var ranks []rank
	for _, queue := range v.queues {
		last := v.lastServed(queue[0])
		for _, j := range queue {
			ranks = append(ranks, rank{job: j, served: last})
		}
	}
	slices.SortFunc(ranks, func(a, b rank) int { return byUrgency(a.job, b.job) })
	type share struct {
		caller string
		lane   job.Lane
	}
	rounds := map[share]int{}
	for i, r := range ranks {
		for _, lane := range r.job.Step().Lanes {
			ranks[i].round = max(ranks[i].round, rounds[share{r.job.Asked.Caller, lane}])
			rounds[share{r.job.Asked.Caller, lane}]++
		}
	}
	return v.inOrder(ranks)
}
