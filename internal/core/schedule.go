package core

import (
	"maps"
	"slices"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
)

// Schedule starts every job whose locks are free, and takes over the jobs that have no owner. If takesWork is
// false, because the replica is stopping or cut off, it starts only the jobs that no other replica could run.
func (tx *Tx) Schedule(takesWork bool) { tx.schedule(tx.Locks().AllQueues(), takesWork) }

// ScheduleChanged is Schedule for only the queues that have changed. It misses jobs that were waiting for a time to pass.
func (tx *Tx) ScheduleChanged(takesWork bool) { tx.schedule(tx.Locks().TouchedQueues(), takesWork) }

func (tx *Tx) schedule(queues []string, takesWork bool) {
	if takesWork {
		tx.adopt()
	}
	table := tx.Table()
	// A job that starts may take another out of a line, and so free one that we have already looked at.
	for len(queues) > 0 {
		tx.state.locks.ForgetTouched()
		for _, group := range table.RivalGroups(queues) {
			for j := table.Next(group, tx.Replica, takesWork); j != nil; j = table.Next(group, tx.Replica, takesWork) {
				tx.start(*j)
			}
		}
		queues = table.TouchedQueues()
	}
	tx.state.locks.ForgetTouched()
	tx.renewLease()
}

// HasWorkFor reports whether ScheduleChanged would give a replica a job.
func (v View) HasWorkFor(replica string, takesWork bool) bool {
	table := v.Table()
	startsOne := func(group []string) bool { return table.Next(group, replica, takesWork) != nil }
	return (takesWork && len(v.state.jobs.ownerless) > 0) || slices.ContainsFunc(table.RivalGroups(table.TouchedQueues()), startsOne)
}

func (tx *Tx) start(j job.Job) {
	j.Start(tx.Replica, tx.Now)
	tx.Locks().Served(&j)
	for _, passed := range tx.Locks().PassedInMidTask(&j) { // A repeat would meet what this job has changed.
		tx.BuildOn(passed.Run())
	}
	tx.reportJob(event.JobStarted, tx.save(j), "")
}

func (tx *Tx) adopt() {
	for _, ownerless := range slices.Collect(maps.Keys(tx.state.jobs.ownerless)) {
		j := *ownerless
		j.Attempt.Owner, j.Attempt.TakenOver = tx.Replica, true
		j.Attempt.Epoch++
		tx.reportJob(event.JobTakenOver, tx.save(j), "")
	}
}
