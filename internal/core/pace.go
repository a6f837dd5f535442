package core

import (
	"fmt"
	"iter"
	"slices"
	"strings"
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
)

// Pace is what pvegate has measured of a storage.
type Pace struct {
	Lane Lane `json:"lane"`
	// Allocation is the time under the lock for one disk. It rises at once and falls slowly.
	Allocation time.Duration `json:"allocation"`
	// Idle is that time with no copy running.
	Idle time.Duration `json:"idle,omitempty"`
	Cap  int           `json:"cap"`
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
		for key, r := range v.state.records {
			if strings.HasPrefix(key, pacePrefix) && !r.expired(v.Now) && !yield(*r.Pace) {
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

// Cap is how many jobs may copy to a storage at once.
func (v View) Cap(lane Lane) int {
	if pinned := v.Policy.Copies[lane.Storage]; pinned > 0 {
		return pinned
	}
	return v.Pace(lane).Cap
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
		if tx.Cap(lane) < before {
			tx.reportJob(CapChanged, j, fmt.Sprintf("%s now takes %d copies at once", lane, pace.Cap))
		}
	}
}

func (v View) copyingBeside(j *Job, lane Lane) (copying int) {
	for other := range v.Started() {
		copies := slices.Contains(other.Locks, Need{Lock: CopyLock(lane)})
		if other.ID != j.ID && copies && other.inSight() && !v.hasTurn(other) {
			copying++
		}
	}
	return copying
}
