package core

import (
	"fmt"
	"iter"
	"slices"
	"time"
)

// The calls on one guest, or on one file, stand in a line. This file says who may pass whom there:
//
//   - A caller's own calls keep their order.
//   - A place in the line is not a lock. Another caller's call passes a queued job if that does the job no harm.
//     If it would, the job moves to the front of its caller's jobs, and the call waits for at most GuestWait.
//   - A stop is an emergency, and passes everything.
//   - A job fails if a call that passed it has changed what it needs.

const (
	// lockedWithin is how long a task takes to lock its guest. From then on Proxmox keeps a stop behind it.
	lockedWithin = time.Second
	// maxHurried bounds the jobs that one call moves to the front.
	maxHurried = 100
)

// aheadInLine returns a job that j must wait for at the lock of a guest or a file, or nil.
func (v View) aheadInLine(j *Job, need Need) *Job {
	if j.Emergency {
		return v.justStarting(j, need)
	}
	heldUp := map[string]bool{}
	for other := range v.earlierInLine(j, need) {
		if v.waitsFor(j, need, other, heldUp) {
			return other
		}
	}
	for other := range v.laterInLine(j, need) {
		if (other.Emergency || other.State != Queued) && v.waitsFor(j, need, other, heldUp) {
			return other
		}
	}
	return nil
}

// waitsFor reports whether j waits for another job in a line. heldUp collects, from job to job,
// the callers that are themselves waiting behind a third one's queue.
func (v View) waitsFor(j *Job, need Need, other *Job, heldUp map[string]bool) bool {
	switch {
	case other.standsStill() && !j.Parked:
		return false
	case other.Caller == j.Caller, other.Emergency, other.State == Sending:
		return true
	case other.State == Running:
		// A clone has no other way to get its source, so it waits to the end.
		return (!need.Alone && need.Kind == guestKind) || !v.outwaited(j, other)
	case other.Effect == Makes && need.Lock == GuestLock(other.VMID):
		return true // There is no guest to act on yet. Upkeep ends this wait.
	case !need.Alone || !j.harms(other) || v.outwaited(j, other):
		return false
	}
	// One caller's wait for another's queue is not passed on to a third.
	heldUp[other.Caller] = heldUp[other.Caller] || v.waitsForAQueue(other, need.Lock)
	return !heldUp[other.Caller] || j.spoils(other)
}

// outwaited reports whether j has waited for another caller's job for as long as it may.
func (v View) outwaited(j, other *Job) bool {
	if other.State == Queued {
		return v.Now.Sub(j.Created) >= v.Policy.GuestWait
	}
	since := j.Created
	if !j.harms(other) { // Then j has been waiting for it only since it started.
		since = later(since, other.Sent)
	}
	return v.Now.Sub(since) >= v.guestWait(j, true)
}

// waitsForAQueue reports whether a job is held up by a queued job of another caller.
func (v View) waitsForAQueue(j *Job, lock Lock) bool {
	need := Need{lock, Exclusive}
	if !slices.Contains(j.Locks, need) {
		return false
	}
	for other := range v.earlierInLine(j, need) {
		if other.State == Queued && other.Caller != j.Caller && !other.Parked && j.harms(other) && !v.outwaited(j, other) {
			return true
		}
	}
	return false
}

func (j *Job) untriedEmergency() bool { return j.Emergency && j.Epoch == 0 }

// justStarting returns a job that was sent a moment ago to start the guest. A stop could reach the guest first, and so do nothing.
func (v View) justStarting(stop *Job, need Need) *Job {
	for other := range v.earlierInLine(stop, need) {
		if other.State != Queued && other.Touch.Changes&Power == Started && v.Now.Sub(other.Sent) < lockedWithin {
			return other
		}
	}
	return nil
}

// earlierInLine yields the unfinished jobs that arrived before j, and cannot share the lock with it.
func (v View) earlierInLine(j *Job, need Need) iter.Seq[*Job] {
	return v.inLine(need, func(line []*Job) []*Job {
		at, _ := slices.BinarySearchFunc(line, j, byArrival)
		return line[:at]
	})
}

// laterInLine yields those that arrived after it.
func (v View) laterInLine(j *Job, need Need) iter.Seq[*Job] {
	return v.inLine(need, func(line []*Job) []*Job {
		at, found := slices.BinarySearchFunc(line, j, byArrival)
		if found {
			at++
		}
		return line[at:]
	})
}

func (v View) inLine(need Need, part func([]*Job) []*Job) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for _, alone := range []bool{Exclusive, Shared} {
			if !alone && !need.Alone {
				return
			}
			for _, other := range part(v.state.line(need.Lock, alone)) {
				if !yield(other) {
					return
				}
			}
		}
	}
}

// Line returns the unfinished jobs that change a guest or a file, and then those that read it.
func (v View) Line(lock Lock) []*Job {
	return slices.Concat(v.state.line(lock, Exclusive), v.state.line(lock, Shared))
}

// hasOvertaken reports whether j was sent while another caller's earlier task still had its guest.
func (v View) hasOvertaken(j *Job) bool {
	for other := range v.earlierInLine(j, Need{GuestLock(j.VMID), Exclusive}) {
		if other.Caller != j.Caller && other.State == Running && !j.Emergency {
			return true
		}
	}
	return false
}

// hurryFor moves to the front the queued jobs that a new one must wait for, if they are
// another caller's or the new one's client cannot be given a task ID meanwhile.
func (tx *Tx) hurryFor(j *Job) {
	var awaited []*Job
	for _, need := range j.Locks {
		for other := range tx.earlierInLine(j, need) {
			mayHurry := other.State == Queued && !j.Emergency && (other.Caller != j.Caller || j.Taskless())
			if mayHurry && len(awaited) < maxHurried && tx.waitsFor(j, need, other, map[string]bool{}) {
				awaited = append(awaited, other)
			}
		}
	}
	tx.Hurry(awaited)
}

// Hurry moves jobs to the front of their caller's, together with the earlier ones of that caller which they wait for.
func (tx *Tx) Hurry(jobs []*Job) {
	jobs = slices.Clip(jobs)
	for at := 0; at < min(len(jobs), maxHurried); at++ {
		j := tx.Job(jobs[at].ID)
		if j == nil || j.State != Queued || j.Awaited {
			continue
		}
		awaited := *j
		awaited.Awaited = true
		tx.save(awaited)
		for _, need := range j.Locks {
			for other := range tx.earlierInLine(j, need) {
				if other.Caller == j.Caller && !other.Awaited && len(jobs) < maxHurried {
					jobs = append(jobs, other)
				}
			}
		}
	}
}

// Overtook fails the earlier jobs that a call has passed and spoilt. It follows only a call that
// has taken effect, or may have: one that Proxmox refused changes nothing.
func (tx *Tx) Overtook(j *Job) {
	var spoilt []*Job
	for _, need := range j.Locks {
		if !need.Alone {
			continue
		}
		for other := range tx.earlierInLine(j, need) {
			if j.spoils(other) || (other.standsStill() && slices.Contains(other.Locks, need)) {
				spoilt = append(spoilt, other)
			}
		}
	}
	for _, other := range slices.Backward(spoilt) {
		tx.Cancel(other.ID, fmt.Sprintf("cancelled, because a later call went first and would change its effect: %s, job %s", j.Kind, j.ID))
	}
}

// awaitsAnothersGuest reports whether j has waited too long for a guest that another caller's queued job is to make.
func (v View) awaitsAnothersGuest(j *Job) bool {
	return slices.ContainsFunc(j.Guests(), func(vmid int) bool {
		making := v.Claim(vmid)
		return making != nil && making.Effect == Makes && making.State == Queued && making.Caller != j.Caller &&
			byArrival(making, j) < 0 && !j.Parked && v.outwaited(j, making)
	})
}

// WouldWait reports whether a job that arrived now could not start at once, or would pass another.
func (v View) WouldWait(j Job) bool {
	j.Created, j.QueuedAt = v.Now, v.Now
	_, blocked := v.Table().Wait(&j)
	return blocked || len(v.state.queues[j.queue()]) > 0 || slices.ContainsFunc(j.Locks, v.Contested)
}

// Awaited reports whether another job stands in one of a job's lines.
func (v View) Awaited(j *Job) bool {
	return slices.ContainsFunc(j.Locks, func(n Need) bool {
		return len(v.state.line(n.Lock, Exclusive))+len(v.state.line(n.Lock, Shared)) > 1
	})
}

// Contested reports whether a line has a job that cannot share its lock with one of this need.
func (v View) Contested(need Need) bool {
	return len(v.state.line(need.Lock, Exclusive)) > 0 || (need.Alone && len(v.state.line(need.Lock, Shared)) > 0)
}
