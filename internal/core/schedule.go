package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// overtakeFor is how long a job lets its caller's later jobs of the next class go first.
const overtakeFor = 5 * time.Minute

// servedFor is how long a caller's last turn is remembered.
const servedFor = 10 * time.Minute

// Schedule starts every job that can have all its locks, and takes over the jobs
// that have no owner. A replica that takes no work, because it is stopping or
// cannot reach Proxmox, starts only the calls that it cannot leave to another.
func (tx *Tx) Schedule(takesWork bool) { tx.schedule(takesWork, false) }

// ScheduleAhead is Schedule that keeps no place for a job which only another replica can start.
func (tx *Tx) ScheduleAhead() { tx.schedule(true, true) }

// Stalled returns a job that could start now, but only at another replica, or "". If it
// stays so, that replica is dead, or of another release and waiting for this one in turn.
func (v View) Stalled(replica string) string {
	t := v.Table()
	for _, j := range t.contenders() {
		if _, blocked := t.Wait(j); !blocked && j.TaskID == "" && j.WaitsAt != replica {
			return j.ID
		}
	}
	return ""
}

func (tx *Tx) schedule(takesWork, ahead bool) {
	if takesWork {
		tx.adopt()
	}
	if len(tx.state.queues) > 0 {
		table := tx.Table()
		if ahead {
			table.only = tx.Replica
		}
		for j := table.next(tx.Replica, takesWork); j != nil; j = table.next(tx.Replica, takesWork) {
			table.grant(tx.start(*j))
		}
	}
	tx.renewLease()
}

// HasWorkFor reports whether Schedule would give a replica a job.
func (v View) HasWorkFor(replica string, takesWork bool) bool {
	for j := range v.Started() {
		if takesWork && j.ownerless() {
			return true
		}
	}
	return len(v.state.queues) > 0 && v.Table().next(replica, takesWork) != nil
}

// next returns the first job that the replica may start now.
func (t *Table) next(replica string, takesWork bool) *Job {
	t.first, t.order = lockIndex{}, t.contenders()
	for _, j := range t.order {
		// Until a job has a task ID, only the replica at which its client waits can answer it.
		waitsHere := replica != "" && j.WaitsAt == replica
		mine := (waitsHere && j.Taskless()) || (takesWork && (waitsHere || j.TaskID != ""))
		asking := j
		if mine && !takesWork { // Its client will not be kept for much longer.
			hurried := *j
			hurried.TurnWait = time.Nanosecond
			asking = &hurried
		}
		wait, blocked := t.Wait(asking)
		if !blocked && mine {
			return j
		}
		for _, need := range j.Locks {
			if need.counted() && (!blocked || need.Kind == wait.Lock.Kind) {
				t.first.add(need.Lock, j)
			}
		}
	}
	return nil
}

// contenders returns the first ready job of each queue, in the order in which they are served.
func (t *Table) contenders() []*Job {
	ready := func(j *Job) bool { return t.ready(j) && (t.only == "" || j.TaskID != "" || j.WaitsAt == t.only) }
	var ranks []rank
	for _, queue := range t.state.queues {
		if t.holderInTheWay(queue[0], Need{Lock: NodeLock(queue[0].Node)}) != nil {
			continue
		}
		if at := slices.IndexFunc(queue, ready); at >= 0 {
			ranks = append(ranks, rank{job: queue[at], served: t.lastServed(queue[at])})
		}
	}
	return inOrder(ranks)
}

// TableWithLine is Table with each lock's first in line filled in, so that it can say whom a job waits behind.
func (v View) TableWithLine() *Table {
	t := v.Table()
	t.next("", false)
	return t
}

// ready is false for a job that waits for something of its own, which must not hold up the rest of its queue.
func (v View) ready(j *Job) bool {
	waitsForGuest := func(n Need) bool {
		return n.Kind == guestKind && (v.aheadOnGuest(j, n) != nil || v.holderInTheWay(j, n) != nil)
	}
	return !v.Now.Before(j.NotBefore) && !v.overdue(j) && !slices.ContainsFunc(j.Locks, waitsForGuest)
}

func (v View) overdue(j *Job) bool { return v.Now.Sub(j.QueuedAt) > v.Policy.QueueWait }

// queue names the jobs that wait for the same shared locks and start in order of
// arrival, so that the scheduler need only look at the first of each.
func (j *Job) queue() string {
	var name strings.Builder
	fmt.Fprint(&name, j.Caller, " ", j.Class, " ", j.TurnWait)
	for _, need := range j.Locks {
		if need.Kind != guestKind {
			fmt.Fprint(&name, " ", need.String(), need.Alone)
		}
	}
	if j.Taskless() || len(j.Lanes) == 0 { // One replica's clients must not wait behind another's for a lock that they may skip, or for none.
		name.WriteString(j.WaitsAt)
	}
	return name.String()
}

// rank places a job among those that want one lock. Callers take turns: the one
// that was served longest ago goes first. A class only orders one caller's jobs.
type rank struct {
	job *Job
	// round counts the jobs of its caller that go before it.
	round  int
	served time.Time
}

func inOrder(ranks []rank) []*Job {
	slices.SortFunc(ranks, func(a, b rank) int {
		return cmp.Or(a.round-b.round, a.served.Compare(b.served), byUrgency(a.job, b.job))
	})
	jobs := make([]*Job, len(ranks))
	for i, r := range ranks {
		jobs[i] = r.job
	}
	return jobs
}

func byUrgency(a, b *Job) int {
	due := func(j *Job) time.Time { return j.Created.Add(time.Duration(j.Class) * overtakeFor) }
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
	return inOrder(ranks)
}

func (tx *Tx) start(j Job) *Job {
	j.Waited, j.State = j.Wait(tx.Now), Sending
	j.Attempt = Attempt{Owner: tx.Replica, Epoch: j.Epoch + 1, Sent: tx.Now, Phase: Allocating, PhaseSince: tx.Now}
	j.Count++
	for _, lane := range j.Lanes {
		tx.flag(servedKey(j.Caller, lane), servedFor)
	}
	started := tx.save(j)
	tx.reportJob(JobStarted, started, "")
	return started
}

func (j *Job) ownerless() bool { return j.Owner == "" && j.Phase != LockedOut }

func (tx *Tx) adopt() {
	var orphans []Job
	for j := range tx.Started() {
		if j.ownerless() {
			orphans = append(orphans, *j)
		}
	}
	for _, j := range orphans {
		j.Owner, j.TakenOver = tx.Replica, true
		j.Epoch++
		tx.reportJob(JobTakenOver, tx.save(j), "")
	}
}
