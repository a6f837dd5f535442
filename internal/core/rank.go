package core

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// overtakeFor is how long a job lets its caller's later jobs of the next class go first, or those of a higher priority.
const overtakeFor = 5 * time.Minute

// servedFor is how long a caller's last turn is remembered.
const servedFor = 10 * time.Minute

// rank places a job among those that want one lock. Callers of one priority take turns: the
// one that was served longest ago goes first. A class only orders one caller's jobs.
type rank struct {
	job      *Job
	priority int
	// round counts the jobs of its caller that go before it.
	round  int
	served time.Time
}

func (v View) inOrder(ranks []rank) []*Job {
	top := math.MinInt
	for i, r := range ranks {
		ranks[i].priority = v.Policy.TeamOf(r.job.Caller).Priority
		top = max(top, ranks[i].priority)
	}
	for i, r := range ranks {
		if r.round == 0 && v.Now.Sub(later(r.served, r.job.Created)) > overtakeFor { // Nothing waits for ever.
			ranks[i].priority = top
		}
	}
	serveAwaitedFirst(ranks)
	slices.SortFunc(ranks, func(a, b rank) int {
		return cmp.Or(b.priority-a.priority, a.round-b.round, a.served.Compare(b.served), byUrgency(a.job, b.job))
	})
	jobs := make([]*Job, len(ranks))
	for i, r := range ranks {
		jobs[i] = r.job
	}
	return jobs
}

// serveAwaitedFirst gives a job that another call waits for its caller's best place. It gains nothing on other callers.
func serveAwaitedFirst(ranks []rank) {
	if !slices.ContainsFunc(ranks, func(r rank) bool { return r.job.Awaited }) {
		return
	}
	best := map[string]time.Time{}
	for _, r := range ranks {
		if known, ok := best[r.job.Caller]; !ok || r.served.Before(known) {
			best[r.job.Caller] = r.served
		}
	}
	for i, r := range ranks {
		if r.job.Awaited {
			ranks[i].served = best[r.job.Caller]
		}
	}
}

func byUrgency(a, b *Job) int {
	due := func(j *Job) time.Time { return j.Created.Add(time.Duration(j.Class) * overtakeFor) }
	switch {
	case a.Awaited && !b.Awaited:
		return -1
	case b.Awaited && !a.Awaited:
		return 1
	}
	return cmp.Or(due(a).Compare(due(b)), byArrival(a, b))
}

func servedKey(caller string, lane Lane) string { return "served/" + lane.String() + "/" + caller }

// lastServed returns when a job of the same caller last started in one of j's lanes.
func (v View) lastServed(j *Job) (last time.Time) {
	for _, lane := range j.Lanes {
		last = later(last, v.get(servedKey(j.Caller, lane)).Written)
	}
	return last
}

// Queue returns all queued jobs in about the order in which they would start.
func (v View) Queue() []*Job {
	var ranks []rank
	for _, queue := range v.state.queues {
		served := v.lastServed(queue[0])
		for _, j := range queue {
			ranks = append(ranks, rank{job: j, served: served})
		}
	}
	slices.SortFunc(ranks, func(a, b rank) int { return byUrgency(a.job, b.job) })
	type share struct {
		caller string
		lane   Lane
	}
	rounds := map[share]int{}
	for i, r := range ranks {
		for _, lane := range r.job.Lanes {
			ranks[i].round = max(ranks[i].round, rounds[share{r.job.Caller, lane}])
			rounds[share{r.job.Caller, lane}]++
		}
	}
	return v.inOrder(ranks)
}
