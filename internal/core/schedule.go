package core

import (
	"maps"
	"slices"
	"strconv"
)

// Schedule starts every job that can have all its locks, and takes over the jobs
// that have no owner. A replica that takes no work, because it is stopping or
// cannot reach Proxmox, starts only the calls that it cannot leave to another.
func (tx *Tx) Schedule(takesWork bool) { tx.schedule(tx.Table(), tx.allQueues(), takesWork) }

// ScheduleChanged is Schedule for the jobs that a changed record may have freed. It misses those that time alone frees.
func (tx *Tx) ScheduleChanged(takesWork bool) { tx.schedule(tx.Table(), tx.touchedQueues(), takesWork) }

// ScheduleAhead is Schedule that keeps no place for a job which only another replica can start.
func (tx *Tx) ScheduleAhead() {
	tx.schedule(&Table{View: tx.View, only: tx.Replica}, tx.allQueues(), true)
}

// Stalled returns a job that could start now, but only at another replica, or "". If it
// stays so, that replica is dead, or of another release and waiting for this one in turn.
func (v View) Stalled(replica string) string {
	t := v.Table()
	for _, j := range t.contenders(v.allQueues()) {
		if _, blocked := t.Wait(j); !blocked && j.TaskID == "" && j.WaitsAt != replica {
			return j.ID
		}
	}
	return ""
}

func (tx *Tx) schedule(table *Table, queues []string, takesWork bool) {
	if takesWork {
		tx.adopt()
	}
	for _, group := range tx.rivalGroups(queues) {
		for j := table.next(group, tx.Replica, takesWork); j != nil; j = table.next(group, tx.Replica, takesWork) {
			tx.start(*j)
		}
	}
	tx.state.touched.clear()
	tx.renewLease()
}

// HasWorkFor reports whether ScheduleChanged would give a replica a job.
func (v View) HasWorkFor(replica string, takesWork bool) bool {
	startsOne := func(group []string) bool { return v.Table().next(group, replica, takesWork) != nil }
	return (takesWork && len(v.state.ownerless) > 0) || slices.ContainsFunc(v.rivalGroups(v.touchedQueues()), startsOne)
}

// next returns the first job in some queues that the replica may start now.
func (t *Table) next(queues []string, replica string, takesWork bool) *Job {
	t.first, t.order = newLockIndex[*Job](), t.contenders(queues)
	if !takesWork {
		t.leaving = replica
	}
	// Each job that cannot start here takes its place in line, so that none behind it gets the lock first.
	for _, j := range t.order {
		// Until a job has a task ID, only the replica at which its client waits can answer it.
		waitsHere := replica != "" && j.WaitsAt == replica
		mine := (waitsHere && j.Taskless()) || (takesWork && (waitsHere || j.TaskID != ""))
		wait, blocked := t.Wait(j)
		if !blocked && mine {
			return j
		}
		for _, need := range j.Locks {
			if need.counted() && (!blocked || need.Kind == wait.Lock.Kind) {
				t.first.set(need.Lock, j, +1)
			}
		}
	}
	return nil
}

// contenders returns the first ready job of each queue, in the order in which they are served.
func (t *Table) contenders(queues []string) []*Job {
	ready := func(j *Job) bool { return t.ready(j) && (t.only == "" || j.TaskID != "" || j.WaitsAt == t.only) }
	var ranks []rank
	for _, name := range queues {
		queue := t.state.queues[name]
		if len(queue) == 0 || t.holderInTheWay(queue[0], Need{Lock: NodeLock(queue[0].Node)}) != nil {
			continue
		}
		if at := slices.IndexFunc(queue, ready); at >= 0 {
			ranks = append(ranks, rank{job: queue[at], served: t.lastServed(queue[at])})
		}
	}
	return t.inOrder(ranks)
}

// TableWithLine is Table with each lock's first in line filled in, so that it can say whom a job waits behind.
func (v View) TableWithLine() *Table {
	t := v.Table()
	t.next(v.allQueues(), "", false)
	return t
}

// ready is false for a job that waits for something of its own, which must not hold up the rest of its queue.
func (v View) ready(j *Job) bool {
	waitsForGuest := func(n Need) bool {
		return n.ordered() && (v.aheadInLine(j, n) != nil || v.holderInTheWay(j, n) != nil)
	}
	return !j.Parked && !v.Now.Before(j.NotBefore) && !v.overdue(j) && !slices.ContainsFunc(j.Locks, waitsForGuest)
}

func (v View) overdue(j *Job) bool { return v.Now.Sub(j.QueuedAt) > v.Policy.QueueWait }

// queue names the jobs that wait for the same shared locks and start in order of
// arrival, so that the scheduler need only look at the first of each.
func (j *Job) queue() string {
	name := append(make([]byte, 0, 256), j.Caller...)
	name = strconv.AppendInt(append(name, ' ', byte(j.Class)), int64(j.TurnWait), 10)
	name = strconv.AppendBool(strconv.AppendBool(name, j.Awaited), j.untriedEmergency())
	for _, need := range j.Locks {
		if !need.ordered() {
			for _, part := range []string{string(need.Kind), need.Node, need.Storage, strconv.Itoa(need.Guest), strconv.FormatBool(need.Alone)} {
				name = append(append(name, ' '), part...)
			}
		}
	}
	// Only the replica at which its client waits can start such a job, and it is in no real line: it
	// needs no storage, or may skip its turn. With a queue for each replica, a slow one holds up no other.
	if j.Taskless() || len(j.Lanes) == 0 {
		name = append(name, j.WaitsAt...)
	}
	return string(name)
}

func (tx *Tx) start(j Job) *Job {
	j.Waited, j.State = j.Wait(tx.Now), Sending
	j.LatestAttempt = LatestAttempt{Owner: tx.Replica, Epoch: j.Epoch + 1, Sent: tx.Now, Phase: Allocating, PhaseSince: tx.Now}
	j.Count++
	for _, lane := range j.Lanes {
		tx.flag(servedKey(j.Caller, lane), servedFor)
	}
	started := tx.save(j)
	tx.reportJob(JobStarted, started, "")
	return started
}

func (tx *Tx) adopt() {
	for _, orphan := range slices.Collect(maps.Keys(tx.state.ownerless)) {
		j := *orphan
		j.Owner, j.TakenOver = tx.Replica, true
		j.Epoch++
		tx.reportJob(JobTakenOver, tx.save(j), "")
	}
}
