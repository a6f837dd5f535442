package locks

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// Obstacle keeps jobs from a lock for a reason that is no job: a node is down, say, or
// a guest is locked by someone who bypassed pvegate.
type Obstacle struct {
	Lock   job.Lock  `json:"lock"`
	Reason Reason    `json:"reason"`
	Since  time.Time `json:"since"`
	// Until is zero for an obstacle that stays until it is seen to be gone.
	Until time.Time `json:"until,omitzero"`
	// Task describes the one that has a guest locked, if it can be seen.
	Task string `json:"task,omitempty"`
	// Word is the "lock" in that guest's config, if it has one.
	Word string `json:"word,omitempty"`
	// Room is the number of bytes that were free on a storage when it proved full.
	Room int64 `json:"room,omitempty"`
}

// Reason says what an obstacle is.
type Reason string

// The reasons.
const (
	NodeDown Reason = "node-down"
	NoQuorum Reason = "no-quorum"
	// GuestLocked means that Proxmox has the guest locked for work that is not a job.
	GuestLocked Reason = "guest-locked"
	// Contended means that work which bypasses pvegate is using a storage's lock.
	// It stops only the jobs that cannot afford to meet that work at the lock.
	Contended Reason = "contended"
	Full      Reason = "full"
	// HeldOutside is never stored, and stops no job. It only explains why attempts time out on a storage's lock.
	HeldOutside Reason = "held-outside"
)

// blindWait bounds the wait for a guest's lock behind which no task can be seen. A crash may have left it.
const blindWait = 30 * time.Second

var obstacles = record.Define[Obstacle]("obstacle")

func obstacleName(lock job.Lock, reason Reason) string { return lock.String() + "/" + string(reason) }

func (o *Obstacle) ended(now time.Time) bool { return !o.Until.IsZero() && !now.Before(o.Until) }

// Obstacle returns the one that a lock has for a reason, or nil.
func (v View) Obstacle(lock job.Lock, reason Reason) *Obstacle {
	return obstacles.Get(v.records, obstacleName(lock, reason))
}

// Obstacles yields all of them, in no order.
func (v View) Obstacles() iter.Seq[*Obstacle] { return obstacles.Values(v.records) }

// Obstruct puts an obstacle in place for d or, if d is zero, until it is lifted.
func (tx *Tx) Obstruct(o Obstacle, d time.Duration) {
	o.Since, o.Until = tx.Now, time.Time{}
	if d > 0 {
		o.Until = tx.Now.Add(d)
	}
	obstacles.PutUntil(tx.Batch, obstacleName(o.Lock, o.Reason), o, o.Until)
}

// Renew replaces an obstacle with what is now known of it.
func (tx *Tx) Renew(o Obstacle) {
	if tx.Obstacle(o.Lock, o.Reason) != nil {
		obstacles.PutUntil(tx.Batch, obstacleName(o.Lock, o.Reason), o, o.Until)
	}
}

// Lift takes an obstacle away.
func (tx *Tx) Lift(o *Obstacle) { obstacles.Remove(tx.Batch, obstacleName(o.Lock, o.Reason)) }

// Upkeep lifts the obstacles that have no end and no waiter. Only a waiting job's credential could show that they have gone.
func (tx *Tx) Upkeep() {
	for o := range tx.Obstacles() {
		if o.Until.IsZero() && tx.WaiterFor(o.Lock) == nil {
			tx.Lift(o)
		}
	}
}

// WaiterFor returns one of the queued jobs that need a lock, or nil.
func (v View) WaiterFor(lock job.Lock) *job.Job {
	for _, alone := range []bool{job.Exclusive, job.Shared} {
		line := v.line(lock, alone)
		if at := slices.IndexFunc(line, func(j *job.Job) bool { return j.State == job.Queued }); at >= 0 {
			return line[at]
		}
	}
	for _, queue := range v.queues {
		if slices.ContainsFunc(queue[0].Step().Locks, func(n job.Need) bool { return n.Lock == lock }) {
			return queue[0]
		}
	}
	return nil
}

// ObstacleInTheWay returns an obstacle that keeps a job from one of its locks, or nil.
func (v View) ObstacleInTheWay(j *job.Job, need job.Need) *Obstacle {
	for _, o := range v.obstacles[need.Lock] {
		if !o.ended(v.Now) && v.stops(o, j, need) {
			return o
		}
	}
	return nil
}

func (v View) stops(o *Obstacle, j *job.Job, need job.Need) bool {
	if j.UntriedEmergency() { // A stop finds out for itself whether the obstacle is in its way.
		return false
	}
	switch o.Reason {
	case NodeDown: // A client that is kept waiting finds out for itself, as quickly as it would without pvegate.
		return !j.Synchronous()
	case GuestLocked:
		return v.Now.Sub(cmp.Or(j.Waiting.BusySince, record.Later(j.Asked.At, o.Since))) < v.GuestWait(j, o.Task != "")
	case Contended:
		return need.Alone && v.WaitsOutContention(j)
	}
	return true
}

// GuestWait is how long a job waits for someone else's lock on its guest.
func (v View) GuestWait(j *job.Job, taskIsAlive bool) time.Duration {
	switch {
	case v.Policy.Client(j.Asked.Client).Person:
		return 0
	case taskIsAlive:
		return v.Policy.GuestWait
	}
	return min(blindWait, v.Policy.GuestWait)
}

// WaitsOutContention reports whether a job should still let others' work on its storage end first.
func (v View) WaitsOutContention(j *job.Job) bool {
	limit := v.Policy.GuestWait
	if j.Synchronous() {
		limit = min(limit, j.Asked.MaxStorageWait)
	}
	return j.TimeQueued(v.Now) < limit
}

// String completes "waiting for".
func (o *Obstacle) String() string {
	switch o.Reason {
	case NodeDown:
		return "node " + o.Lock.Node + ", which is down"
	case NoQuorum:
		return "node " + o.Lock.Node + ", which has no quorum"
	case GuestLocked:
		return fmt.Sprintf("guest %d, which %s has locked", o.Lock.Guest, cmp.Or(o.Task, "something"))
	case Contended:
		return "work on " + o.Lock.Lane.String() + " that bypasses pvegate"
	case HeldOutside:
		return "the lock of " + o.Lock.Lane.String() + ", which is held from outside pvegate"
	case Full:
		return "room on " + o.Lock.Lane.String()
	}
	return fmt.Sprintf("%s (%s)", o.Lock, o.Reason)
}
