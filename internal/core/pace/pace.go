// Package pace learns how many copies a storage can bear, from how long its allocations take and how fast its copies go.
package pace

import (
	"cmp"
	"iter"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

const (
	// firstCap is generous, because the first slow allocation corrects it long before a timeout.
	firstCap = 32
	maxCap   = 64
	// minCap leaves room beside one long restore.
	minCap = 2
	// paceFor is how long measurements are kept, so that a slow spell is forgotten.
	paceFor = 6 * time.Hour
	// flowFor is long, as a knee that is out of date is soon corrected.
	flowFor = 30 * 24 * time.Hour
)

// Pace is what pvegate has measured of a storage.
type Pace struct {
	Lane job.Lane `json:"lane"`
	// Times are those under the lock for one disk.
	Times
	// Turns has the times of whole turns, by kind of call, where a call's log does not count its disks.
	Turns map[string]Times `json:"turns,omitempty"`
	// Idle is the time for one disk with no copy running.
	Idle time.Duration `json:"idle,omitempty"`
	// SlowTurns counts the latest turns in a row that came near the lock's timeout.
	SlowTurns int `json:"slow_turns,omitempty"`
	// Cap is how many copies may run before they slow allocation too much.
	Cap int `json:"cap"`
	// LastTurn is when a turn last ended. Time before it was spent waiting for the lock.
	LastTurn time.Time `json:"last_turn,omitzero"`
}

// Times follows a duration in two ways. Both are zero until it has been measured.
type Times struct {
	// Allocation rises at once and falls slowly.
	Allocation time.Duration `json:"allocation"`
	// Quickest falls at once and rises slowly.
	Quickest time.Duration `json:"quickest,omitempty"`
}

func (t Times) with(took time.Duration) Times {
	return Times{max(took, (3*t.Allocation+took)/4), min(took, (7*cmp.Or(t.Quickest, took)+took)/8)}
}

var (
	paces = record.Define[Pace]("pace")
	flows = record.Define[Flow]("flow")
)

// View answers questions about the storages at one moment. The methods that learn something take a batch to write it to.
type View struct {
	Records record.View
	Policy  *limits.Policy
}

// Of returns a lane's measurements, which are zero until it has cloned.
func (v View) Of(lane job.Lane) Pace {
	if pace := paces.Get(v.Records, lane.String()); pace != nil {
		return *pace
	}
	return Pace{Lane: lane, Cap: firstCap}
}

// All yields the measurements of every lane that has some.
func (v View) All() iter.Seq[*Pace] { return paces.Values(v.Records) }

// Width is how many jobs may share a storage's lock, given one that has it, or nil. A second one, already
// waiting at the lock, keeps the storage busy, and is safe while a turn is well under
// the timeout. Shared storage gets none: its lock is polled, so waiters can starve.
func (v View) Width(lane job.Lane, holder *job.Job) int {
	pace := v.Of(lane)
	turn := pace.Allocation
	if holder != nil {
		turn = max(turn, pace.Turns[holder.Kind()].Allocation)
	}
	if lane.Node == "" || lane.Storage == job.AnyStorage || turn == 0 || turn > v.Policy.LockTimeout*2/5 {
		return 1
	}
	return min(2, v.Cap(lane))
}

// Cap is how many jobs may copy to a storage at once, in the middle of a batch.
func (v View) Cap(lane job.Lane) int {
	if pinned := v.Policy.Copies[lane.Storage]; pinned > 0 {
		return pinned
	}
	return min(v.Of(lane).Cap, v.flowOf(lane).cap())
}

var noFlow = &Flow{}

func (v View) flowOf(lane job.Lane) *Flow {
	return cmp.Or(flows.Get(v.Records, lane.String()), noFlow)
}

// NextLook returns how soon to read the log of a job that has had its turn for some time, or zero if the pace does not tell.
// allocates says that the log has announced a disk. The waits are long at first, and short around the time that the quickest turn took.
func (v View) NextLook(j *job.Job, allocates bool, elapsed time.Duration) time.Duration {
	lanes := j.TurnLanes()
	if len(lanes) != 1 {
		return 0
	}
	pace := v.Of(lanes[0])
	quickest := pace.Turns[j.Kind()].Quickest
	if allocates {
		quickest = pace.Quickest
	}
	const overhead = 50 * time.Millisecond // A measured time includes sending the call, and noticing the end.
	elapsed = min(elapsed, v.Records.Now.Sub(pace.LastTurn))
	if elapsed > quickest*105/100 {
		return 0
	}
	early := quickest*95/100 - overhead - elapsed
	return min(max(early, quickest/80), quickest/3, time.Second)
}
