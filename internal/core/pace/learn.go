package pace

import (
	"cmp"
	"iter"
	"maps"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// Copy is how far a job has come with a disk. Disk is zero if it is not copying, or reports no progress.
type Copy struct {
	Job     string
	Disk    uint32
	Percent float64
}

// CopiesNow is Cap as it applies at this moment, given the jobs that are copying and the number that are queued.
// Copies that report no progress do not count against the knee: nothing shows that they would gain by waiting.
func (v View) CopiesNow(lane job.Lane, copying iter.Seq[string], queued int) int {
	flow, now := v.flowOf(lane), v.Records.Now
	if len(flow.Meters) == 0 || v.Policy.Copies[lane.Storage] > 0 {
		return cmp.Or(v.Policy.Copies[lane.Storage], v.Of(lane).Cap)
	}
	limit := flow.limit(now, queued)
	for id := range copying {
		if !flow.counts(now, id) {
			limit++
		}
	}
	return min(limit, v.Of(lane).Cap)
}

// Meter learns from a copy's progress. It also forgets the copies of jobs that have ended, or passed out of sight, without a report.
func (v View) Meter(tx *record.Tx, lane job.Lane, c Copy, inSight func(job string) bool) {
	flow, changed := *v.flowOf(lane), false
	for _, m := range flow.Meters {
		if !inSight(m.Job) {
			changed = flow.end(tx.Now, m.Job)
		}
	}
	if c.Disk != 0 {
		changed = flow.see(tx.Now, c.Job, c.Disk, c.Percent) || changed
	} else {
		changed = flow.end(tx.Now, c.Job) || changed
	}
	if changed {
		flows.PutFor(tx, lane.String(), flow, flowFor)
	}
}

// Measure learns from a turn that began at some time, in which a job allocated some disks while others were copying.
// The cap falls only if allocation is both near the timeout and slower than with no copy running: fewer copies
// would not help a storage that is always slow.
func (v View) Measure(tx *record.Tx, lane job.Lane, began time.Time, disks, copying int) {
	pace := v.Of(lane)
	took := max(tx.Now.Sub(record.Later(began, pace.LastTurn))/time.Duration(disks), time.Millisecond)
	pace.Times, pace.LastTurn = pace.with(took), tx.Now
	pace.SlowTurns++
	if took < v.Policy.LockTimeout*3/5 {
		pace.SlowTurns = 0
	}
	switch {
	case copying == 0:
		pace.Idle = max(took, (pace.Idle+took)/2)
		pace.Cap++
	case took > v.Policy.LockTimeout/2 && took > pace.Idle*3/2:
		pace.Cap = min(pace.Cap, copying+1) * 3 / 4
	case took < v.Policy.LockTimeout/4 || took < pace.Idle*5/4:
		pace.Cap++
	}
	keep(tx, pace)
}

// MeasureTurn learns from a turn whose log has counted no disks.
func (v View) MeasureTurn(tx *record.Tx, lane job.Lane, j *job.Job) {
	pace := v.Of(lane)
	turns := map[string]Times{j.Kind(): {}}
	maps.Copy(turns, pace.Turns)
	turns[j.Kind()] = turns[j.Kind()].with(max(tx.Now.Sub(record.Later(j.Attempt.PhaseSince, pace.LastTurn)), time.Millisecond))
	pace.Turns, pace.LastTurn = turns, tx.Now
	keep(tx, pace)
}

// SlowDown learns from a timeout on the storage's lock.
func (v View) SlowDown(tx *record.Tx, lane job.Lane, copying int) {
	pace := v.Of(lane)
	pace.Allocation = max(pace.Allocation, v.Policy.LockTimeout/2)
	if copying > 0 { // With no copy running, copies were not the cause.
		pace.Cap = min(pace.Cap, copying+1) / 2
	}
	keep(tx, pace)
}

func keep(tx *record.Tx, pace Pace) {
	pace.Cap = min(max(pace.Cap, minCap), maxCap)
	paces.PutFor(tx, pace.Lane.String(), pace, paceFor)
}
