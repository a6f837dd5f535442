package core

import (
	"cmp"
	"fmt"
	"iter"
	"time"
)

const (
	// firstCap is generous, because the first slow allocation corrects it long before a timeout.
	firstCap = 32
	maxCap   = 64
	// minCap leaves room beside one long restore.
	minCap = 2
	// paceFor forgets a storage's bad day.
	paceFor = 6 * time.Hour
	// flowFor is long, as a knee that is out of date is soon corrected.
	flowFor = 30 * 24 * time.Hour
)

// Pace is what pvegate has measured of a storage.
type Pace struct {
	Lane Lane `json:"lane"`
	// Allocation is the time under the lock for one disk. It rises at once and falls slowly.
	Allocation time.Duration `json:"allocation"`
	// Quickest is the same time, but falls at once and rises slowly.
	Quickest time.Duration `json:"quickest,omitempty"`
	// Idle is that time with no copy running.
	Idle time.Duration `json:"idle,omitempty"`
	// Cap is how many copies may run before they slow allocation too much.
	Cap int `json:"cap"`
	// LastTurn is when a turn last ended. Time before it was spent waiting for the lock.
	LastTurn time.Time `json:"last_turn,omitzero"`
}

// Pace returns a lane's measurements, which are zero until it has cloned.
func (v View) Pace(lane Lane) Pace {
	if pace := v.get(pacePrefix + lane.String()).Pace; pace != nil {
		return *pace
	}
	return Pace{Lane: lane, Cap: firstCap}
}

// Paces yields the measurements of every lane that has some.
func (v View) Paces() iter.Seq[Pace] {
	return func(yield func(Pace) bool) {
		for _, r := range v.state.paces {
			if !r.expired(v.Now) && !yield(*r.Pace) {
				return
			}
		}
	}
}

// Width is how many jobs may share a storage's lock. A second one, already waiting
// at the lock, keeps the storage busy, and is safe while allocation is well under
// the timeout. Shared storage gets none: its lock is polled, so waiters can starve.
func (v View) Width(lane Lane) int {
	allocation := v.Pace(lane).Allocation
	if lane.Node == "" || lane.Storage == AnyStorage || allocation == 0 || allocation > v.Policy.LockTimeout*2/5 {
		return 1
	}
	return min(2, v.Cap(lane))
}

// Cap is how many jobs may copy to a storage at once, in the middle of a batch.
func (v View) Cap(lane Lane) int {
	if pinned := v.Policy.Copies[lane.Storage]; pinned > 0 {
		return pinned
	}
	return min(v.Pace(lane).Cap, v.flow(lane).cap())
}

var noFlow = &Flow{}

func (v View) flow(lane Lane) *Flow {
	return cmp.Or(v.get(flowPrefix+lane.String()).Flow, noFlow)
}

// copiesNow is Cap as it applies at this moment. Copies that report no progress do
// not count against the knee: nothing shows that they would gain by waiting.
func (v View) copiesNow(lane Lane) int {
	flow := v.flow(lane)
	if len(flow.Meters) == 0 || v.Policy.Copies[lane.Storage] > 0 {
		return cmp.Or(v.Policy.Copies[lane.Storage], v.Pace(lane).Cap)
	}
	var queued int
	for _, name := range v.state.waiting.overlapping(CopyLock(lane)) {
		queued += len(v.state.queues[name])
	}
	limit := flow.limit(v.Now, queued)
	for _, j := range v.Holding(CopyLock(lane)) {
		if !v.hasTurn(j) && !flow.counts(v.Now, j.ID) {
			limit++
		}
	}
	return min(limit, v.Pace(lane).Cap)
}

// meter shows a job's progress to the flow of each storage that it copies to.
func (tx *Tx) meter(j *Job, p Progress) {
	for _, need := range j.Locks {
		if need.Kind != copyKind {
			continue
		}
		flow, before, changed := *tx.flow(need.Lane), tx.Cap(need.Lane), false
		for _, m := range flow.Meters { // Some jobs end, or pass out of sight, without a report.
			if other := tx.state.started[m.Job]; other == nil || !other.inSight() {
				changed = flow.end(tx.Now, m.Job)
			}
		}
		if p.Copying && p.Disk != 0 {
			changed = flow.see(tx.Now, j.ID, p.Disk, p.Percent, tx.Policy.FirstProgress) || changed
		} else {
			changed = flow.end(tx.Now, j.ID) || changed
		}
		if changed {
			tx.put(flowPrefix+need.Lane.String(), Record{Flow: &flow, Expires: tx.Now.Add(flowFor)})
			tx.reportCap(j, need.Lane, before*3/4+1) // The cap often moves by one.
		}
	}
}

func (tx *Tx) reportCap(j *Job, lane Lane, ifBelow int) {
	if now := tx.Cap(lane); now < ifBelow {
		tx.reportJob(CapChanged, j, fmt.Sprintf("%s now takes %d copies at once", lane, now))
	}
}

// NextLook returns how soon to read the log of a job that has been allocating for some time, or zero if the pace
// does not tell. The waits are long at first, and short around the time that the storage's quickest allocation took.
func (v View) NextLook(j *Job, elapsed time.Duration) time.Duration {
	if len(j.Lanes) != 1 || !j.Copies() {
		return 0
	}
	pace := v.Pace(j.Lanes[0])
	const overhead = 50 * time.Millisecond // A measured time includes sending the call, and noticing the end.
	if elapsed = min(elapsed, v.Now.Sub(pace.LastTurn)); elapsed > pace.Quickest*105/100 {
		return 0
	}
	early := pace.Quickest*95/100 - overhead - elapsed
	return min(max(early, pace.Quickest/80), pace.Quickest/3, time.Second)
}

// measure learns from a turn in which a job allocated some disks. The cap falls
// only if allocation is both near the timeout and slower than with no copy
// running: fewer copies would not help a storage that is always slow.
func (tx *Tx) measure(j *Job, disks int) {
	if disks <= 0 || j.Phase != Allocating || j.TakenOver {
		return
	}
	tx.adjust(j, func(pace *Pace, copying int) {
		took := max(tx.Now.Sub(later(j.PhaseSince, pace.LastTurn))/time.Duration(disks), time.Millisecond)
		pace.Allocation, pace.LastTurn = max(took, (3*pace.Allocation+took)/4), tx.Now
		pace.Quickest = min(took, (7*cmp.Or(pace.Quickest, took)+took)/8)
		switch {
		case copying == 0:
			pace.Idle = max(took, (pace.Idle+took)/2)
			pace.Cap++
		case took > tx.Policy.LockTimeout/2 && took > pace.Idle*3/2:
			pace.Cap = min(pace.Cap, copying+1) * 3 / 4
		case took < tx.Policy.LockTimeout/4 || took < pace.Idle*5/4:
			pace.Cap++
		}
	})
}

// slowDown learns from a timeout on the storage lock.
func (tx *Tx) slowDown(j *Job) {
	tx.adjust(j, func(pace *Pace, copying int) {
		pace.Allocation = max(pace.Allocation, tx.Policy.LockTimeout/2)
		if copying > 0 { // With no copy running, copies were not the cause.
			pace.Cap = min(pace.Cap, copying+1) / 2
		}
	})
}

// adjust changes the pace of each of a job's storages, given how many other jobs are copying there.
func (tx *Tx) adjust(j *Job, change func(pace *Pace, copying int)) {
	for _, lane := range j.Lanes {
		if lane.Guest != 0 {
			continue
		}
		pace := tx.Pace(lane)
		before := tx.Cap(lane)
		change(&pace, tx.copyingBeside(j, lane))
		pace.Cap = min(max(pace.Cap, minCap), maxCap)
		tx.put(pacePrefix+lane.String(), Record{Pace: &pace, Expires: tx.Now.Add(paceFor)})
		tx.reportCap(j, lane, before)
	}
}

func (v View) copyingBeside(j *Job, lane Lane) (copying int) {
	for _, other := range v.Holding(CopyLock(lane)) {
		if other.ID != j.ID && !v.hasTurn(other) {
			copying++
		}
	}
	return copying
}
