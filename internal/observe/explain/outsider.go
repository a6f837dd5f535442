package explain

import (
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

// outsider describes what holds the lock of one of a job's storages, if that is no job. It is nil otherwise.
func (t *Table) outsider(j *job.Job) *locks.Obstacle {
	for _, lane := range j.Step().Lanes {
		if timedOut, stuck := t.signsOfOutsider(lane); timedOut || stuck {
			return &locks.Obstacle{Lock: job.StorageLock(lane), Reason: locks.HeldOutside}
		}
	}
	return nil
}

// signsOfOutsider reports what has happened since a job last had a storage's lock: whether an
// attempt has timed out on it, and whether one is stuck at it now. Neither counts if a job may have it.
func (t *Table) signsOfOutsider(lane job.Lane) (timedOut, stuck bool) {
	lastTurn := t.All.Pace().Of(lane).LastTurn
	for _, j := range slices.Concat(t.Holding(job.StorageLock(lane)), t.Holding(job.CopyLock(lane))) {
		switch {
		case j.Attempt.Phase != job.Allocating, t.Now.Sub(record.Later(j.Attempt.PhaseSince, lastTurn)) < t.Policy.LockTimeout/5: // Its log may lag.
		case !atLock(j):
			return false, false
		case j.Claims(): // The same line may mean a guest's lock, but the wait for a new guest's is short.
			stuck = true
		}
	}
	// An obstacle with no Until only marks a task that may want the lock.
	h := t.Obstacle(job.StorageLock(lane), locks.Contended)
	timedOut = h != nil && !h.Until.IsZero() && h.Since.After(lastTurn)
	found := finding.Get(t.All, finding.ID(finding.LockedStorage, lane.String())) // It bridges the longer pauses between attempts.
	return timedOut || (found != nil && found.Since.After(lastTurn)), stuck
}

// atLock reports whether the last line of a job's log is that of a wait for some lock.
func atLock(j *job.Job) bool {
	return len(j.Log) > 0 && strings.HasPrefix(j.Log[len(j.Log)-1], "trying to acquire ")
}

// LockedFromOutside returns the storages on whose lock one attempt has timed out, and the next is stuck.
func LockedFromOutside(v core.View) (lanes []job.Lane) {
	for j := range v.Started() {
		for _, lane := range j.Step().Lanes {
			if !atLock(j) || slices.Contains(lanes, lane) {
				continue
			}
			// A lone job's pause between attempts soon outlasts the obstacle that its timeout left.
			again := j.Tries > 1 && v.Pace().Of(lane).LastTurn.Before(j.Asked.At)
			if timedOut, stuck := Of(v).signsOfOutsider(lane); stuck && (timedOut || again) {
				lanes = append(lanes, lane)
			}
		}
	}
	return lanes
}
