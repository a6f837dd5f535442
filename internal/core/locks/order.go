package locks

import (
	"iter"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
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
)

// AheadInLine returns a job that j must wait for at the lock of a guest or a file, or nil.
func (v View) AheadInLine(j *job.Job, need job.Need) *job.Job {
	if j.Asked.Emergency {
		return v.justStarting(j, need)
	}
	heldUp := map[string]*job.Job{}
	for other := range v.EarlierInLine(j, need) {
		if (j.At == 0 || !other.Unstarted()) && v.WaitsFor(j, need, other, heldUp) { // Once a job has begun, it keeps its guest.
			return other
		}
	}
	for other := range v.laterInLine(j, need) {
		if (other.Asked.Emergency || !other.Unstarted()) && v.WaitsFor(j, need, other, heldUp) {
			return other
		}
	}
	return nil
}

// WaitsFor reports whether j waits for another job in a line. heldUp collects, from job to job,
// each caller's first job that is itself waiting behind a third one's queue.
func (v View) WaitsFor(j *job.Job, need job.Need, other *job.Job, heldUp map[string]*job.Job) bool {
	switch {
	case other.StandsStill() && !j.Control.Parked, isElsewhere(other, j):
		return false
	case other.Asked.Caller == j.Asked.Caller, other.Asked.Emergency, other.State == job.Sending:
		return true
	case isUnmade(other) && need.Lock == job.GuestLock(other.Asked.VMID):
		return true // There is no guest to act on yet. Upkeep ends this wait.
	case !other.Unstarted():
		// A clone has no other way to get its source, so it waits to the end.
		return (!need.Alone && need.Kind == job.GuestKind) || !v.outwaited(j, other)
	case need.Kind == job.GuestKind && other.Brings(need.Guest, j.Node()):
		return !v.outwaited(j, other) // The guest has yet to come to the node that j names.
	case dependsOnDisks(j, other):
		return !v.outwaited(j, other)
	case !need.Alone || !j.Harms(other) || v.outwaited(j, other):
		return false
	}
	// One caller's wait for another's queue is not passed on to a third.
	if heldUp[other.Asked.Caller] == nil && v.waitsForAQueue(other, need.Lock) {
		heldUp[other.Asked.Caller] = other
	}
	first := heldUp[other.Asked.Caller]
	return first == nil || job.ByArrival(other, first) < 0 || j.Spoils(other)
}

// dependsOnDisks reports whether j is a plain clone to another node, and the other job changes its source's disks.
// Where those are decides whether Proxmox takes the clone.
func dependsOnDisks(j, other *job.Job) bool {
	plainClone := j.Asked.Source != 0 && j.EndsOn() != j.Node() && len(j.Steps) == 1
	return plainClone && other.Asked.VMID == j.Asked.Source && other.Asked.Touch.Changes.Has(job.Disks)
}

// isUnmade reports whether a job is to make a guest, and Proxmox would not keep other calls off that guest meanwhile.
// It does once a job of one step has begun, but it leaves the guest unlocked between steps.
func isUnmade(j *job.Job) bool {
	return j.Asked.Effect == job.Makes && (j.Unstarted() || len(j.Steps) > 1)
}

// isElsewhere reports whether an immediate job's task runs on another node than j names, and is not bringing their
// guest here. Proxmox locks a guest on one node only, and HA may have moved it from a node that died in mid-task.
// But HA takes a request on any node.
func isElsewhere(other, j *job.Job) bool {
	sameGuest := other.Asked.VMID == j.Asked.VMID && other.Asked.GuestType != "" && j.Asked.GuestType != ""
	stays := other.Asked.Effect == "" && j.Asked.Effect != job.Makes && (other.Asked.Home == "" || other.Asked.Home == other.Node())
	return sameGuest && stays && other.Asked.Immediate && other.State == job.Running && other.Node() != j.Node() && !other.Attempt.AsksHA
}

// outwaited reports whether j has waited for another caller's job for as long as it may.
func (v View) outwaited(j, other *job.Job) bool {
	// Even a person's request to HA waits for another: Proxmox would not refuse it, but lose one of the two.
	// And it waits for a guest that is on its way, which Proxmox would not call locked, but missing.
	if other.Unstarted() || (other.Attempt.AsksHA && j.Asked.Touch.Changes.Has(job.Power|job.Whole)) || other.Brings(j.Asked.VMID, j.Node()) {
		return v.Now.Sub(j.Asked.At) >= v.Policy.GuestWait
	}
	since := j.Asked.At
	if !j.Harms(other) { // Then j has been waiting for it only since it started.
		since = record.Later(since, other.Attempt.Sent)
	}
	return v.Now.Sub(since) >= v.GuestWait(j, true)
}

// waitsForAQueue reports whether a job is held up by a queued job of another caller.
func (v View) waitsForAQueue(j *job.Job, lock job.Lock) bool {
	need := job.Need{Lock: lock, Alone: job.Exclusive}
	if !slices.Contains(j.Step().Locks, need) {
		return false
	}
	for other := range v.EarlierInLine(j, need) {
		if other.Unstarted() && other.Asked.Caller != j.Asked.Caller && !other.Control.Parked && j.Harms(other) && !v.outwaited(j, other) {
			return true
		}
	}
	return false
}

// justStarting returns a job that was sent a moment ago to start or move the guest. A stop could reach the guest first, and so do nothing.
// Under HA that lasts until the job ends, since the manager would drop one of the two requests.
func (v View) justStarting(stop *job.Job, need job.Need) *job.Job {
	for other := range v.EarlierInLine(stop, need) {
		starts, moves := other.Asked.Touch.Changes&job.Power == job.Started, other.Asked.Home != "" && !other.Claims()
		if other.State != job.Queued && (starts || moves) && (other.Attempt.AsksHA || v.Now.Sub(other.Attempt.Sent) < lockedWithin) {
			return other
		}
	}
	return nil
}

// EarlierInLine yields the unfinished jobs that arrived before j, and cannot share the lock with it.
func (v View) EarlierInLine(j *job.Job, need job.Need) iter.Seq[*job.Job] {
	return v.inLine(need, func(line []*job.Job) []*job.Job {
		at, _ := slices.BinarySearchFunc(line, j, job.ByArrival)
		return line[:at]
	})
}

// Rivals yields all the unfinished jobs that cannot share the lock with one of this need.
func (v View) Rivals(need job.Need) iter.Seq[*job.Job] {
	return v.inLine(need, func(line []*job.Job) []*job.Job { return line })
}

// laterInLine is like EarlierInLine, for those that arrived after j.
func (v View) laterInLine(j *job.Job, need job.Need) iter.Seq[*job.Job] {
	return v.inLine(need, func(line []*job.Job) []*job.Job {
		at, found := slices.BinarySearchFunc(line, j, job.ByArrival)
		if found {
			at++
		}
		return line[at:]
	})
}

func (v View) inLine(need job.Need, part func([]*job.Job) []*job.Job) iter.Seq[*job.Job] {
	return func(yield func(*job.Job) bool) {
		for _, alone := range []bool{job.Exclusive, job.Shared} {
			if !alone && !need.Alone {
				return
			}
			for _, other := range part(v.line(need.Lock, alone)) {
				if !yield(other) {
					return
				}
			}
		}
	}
}

// Line returns the unfinished jobs that change a guest or a file, and then those that read it.
func (v View) Line(lock job.Lock) []*job.Job {
	return slices.Concat(v.line(lock, job.Exclusive), v.line(lock, job.Shared))
}

// HasOvertaken reports whether j was sent while another caller's earlier task still had its guest.
func (v View) HasOvertaken(j *job.Job) bool {
	for other := range v.EarlierInLine(j, job.Need{Lock: job.GuestLock(j.Asked.VMID), Alone: job.Exclusive}) {
		if other.Asked.Caller != j.Asked.Caller && other.State == job.Running && !j.Asked.Emergency {
			return true
		}
	}
	return false
}

// AwaitsAnothersGuest reports whether j has waited too long for a guest that another caller's job has yet to make.
func (v View) AwaitsAnothersGuest(j *job.Job) bool {
	return slices.ContainsFunc(j.Guests(), func(vmid int) bool {
		making := v.Claim(vmid)
		return making != nil && isUnmade(making) && making.Asked.Caller != j.Asked.Caller &&
			job.ByArrival(making, j) < 0 && !j.Control.Parked && v.outwaited(j, making)
	})
}

// WouldWait reports whether a job that arrived now could not start at once, or would pass another.
func (t *Table) WouldWait(j job.Job) bool {
	j.Asked.At, j.Waiting.Since = t.Now, t.Now
	_, blocked := t.Wait(&j)
	return blocked || len(t.queues[queueOf(&j)]) > 0 || slices.ContainsFunc(j.Step().Locks, t.contested)
}

// Awaited reports whether another job stands in one of a job's lines.
func (v View) Awaited(j *job.Job) bool {
	return slices.ContainsFunc(j.Step().Locks, func(n job.Need) bool {
		return len(v.line(n.Lock, job.Exclusive))+len(v.line(n.Lock, job.Shared)) > 1
	})
}

// contested reports whether a line has a job that cannot share its lock with one of this need.
func (v View) contested(need job.Need) bool {
	return len(v.line(need.Lock, job.Exclusive)) > 0 || (need.Alone && len(v.line(need.Lock, job.Shared)) > 0)
}
