package core

import (
	"slices"
	"strings"
)

// heldOutside is the reason of a holder that is never stored, and stops no job: only
// another attempt can show that a storage's lock is free again. It explains their wait.
const heldOutside Reason = "held-outside"

// outsider describes what holds the lock of one of a job's storages, if that is no job. It is nil otherwise.
func (t *Table) outsider(j *Job) *Holder {
	for _, lane := range j.Lanes {
		if timedOut, stuck := t.signsOfOutsider(lane); timedOut || stuck {
			return &Holder{Lock: StorageLock(lane), Reason: heldOutside}
		}
	}
	return nil
}

// signsOfOutsider reports what has happened since a job last had a storage's lock: whether an
// attempt has timed out on it, and whether one is stuck at it now. Neither counts if a job may have it.
func (t *Table) signsOfOutsider(lane Lane) (timedOut, stuck bool) {
	lastTurn := t.Pace(lane).LastTurn
	for _, j := range slices.Concat(t.Holding(StorageLock(lane)), t.Holding(CopyLock(lane))) {
		switch {
		case j.Phase != Allocating, t.Now.Sub(later(j.PhaseSince, lastTurn)) < t.Policy.LockTimeout/5: // Its log may lag.
		case !j.atLock():
			return false, false
		case j.Claims(): // The same line may mean a guest's lock, but the wait for a new guest's is short.
			stuck = true
		}
	}
	// A holder with no end only marks a task that may want the lock.
	h := t.stored(Holder{Lock: StorageLock(lane), Reason: Contended})
	timedOut = h != nil && !h.Until.IsZero() && h.Since.After(lastTurn)
	found := t.Finding(FindingID(LockedStorage, lane.String())) // It bridges the longer pauses between attempts.
	return timedOut || (found != nil && found.Since.After(lastTurn)), stuck
}

// atLock reports whether the last line of a job's log is that of a wait for some lock.
func (j *Job) atLock() bool {
	return len(j.Log) > 0 && strings.HasPrefix(j.Log[len(j.Log)-1], "trying to acquire ")
}

// LockedFromOutside returns the storages on whose lock one attempt has timed out, and the next is stuck.
func (v View) LockedFromOutside() (lanes []Lane) {
	for j := range v.Started() {
		for _, lane := range j.Lanes {
			if !j.atLock() || slices.Contains(lanes, lane) {
				continue
			}
			// A lone job's pause between attempts soon outlasts the holder that its timeout left.
			again := j.Count > 1 && v.Pace(lane).LastTurn.Before(j.Created)
			if timedOut, stuck := v.Table().signsOfOutsider(lane); stuck && (timedOut || again) {
				lanes = append(lanes, lane)
			}
		}
	}
	return lanes
}
