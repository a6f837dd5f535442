package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// The reasons for which jobs wait for something that is no job. They are obstacles.
const (
	NodeDown Reason = "node-down"
	NoQuorum Reason = "no-quorum"
	// GuestLocked means that Proxmox has the guest locked for work that is not a job.
	GuestLocked Reason = "guest-locked"
	// Contended means that work which bypasses pvegate is using a storage's lock.
	// It stops only the jobs that cannot afford to meet it there.
	Contended Reason = "contended"
	Full      Reason = "full"
)

const (
	// blindWait bounds the wait for a guest's lock behind which no task can be seen. It may have been left by a crash.
	blindWait = 30 * time.Second
	// fullFor is the longest pause between tries on a full storage that is not seen to gain room.
	fullFor = 5 * time.Minute
	// maxLenders bounds the reads that one locked-out job can cause.
	maxLenders = 8
)

// Obstacle is a holder that jobs wait for, with one of those jobs. pvegate has no
// credential of its own, so it asks Proxmox about the holder with that job's.
type Obstacle struct {
	Holder *Holder
	Waiter *Job
}

// Obstacles returns the holders that queued jobs wait for.
func (v View) Obstacles() []Obstacle {
	var obstacles []Obstacle
	for h := range v.state.obstacles {
		if waiter := v.waiterFor(h.Lock); waiter != nil && !h.ended(v.Now) {
			obstacles = append(obstacles, Obstacle{h, waiter})
		}
	}
	return obstacles
}

func (v View) waiterFor(lock Lock) *Job {
	for _, alone := range []bool{true, false} {
		line := v.state.line(lock, alone)
		if at := slices.IndexFunc(line, func(j *Job) bool { return j.State == Queued }); at >= 0 {
			return line[at]
		}
	}
	for _, queue := range v.state.queues {
		if slices.ContainsFunc(queue[0].Locks, func(n Need) bool { return n.Lock == lock }) {
			return queue[0]
		}
	}
	return nil
}

// stops reports whether a holder keeps a job from one of its locks.
func (v View) stops(h *Holder, j *Job, need Need) bool {
	if j.untriedEmergency() { // A stop finds out for itself whether the holder is in its way.
		return false
	}
	switch h.Reason {
	case NodeDown: // A client that is kept waiting finds out for itself, as quickly as it would without pvegate.
		return !j.Taskless()
	case GuestLocked:
		return v.Now.Sub(cmp.Or(j.BusySince, later(j.Created, h.Since))) < v.guestWait(j, h.Task != "")
	case Contended:
		return need.Alone && v.WaitsOutContention(j)
	}
	return true
}

// guestWait is how long a job waits for someone else's lock on its guest.
func (v View) guestWait(j *Job, taskIsAlive bool) time.Duration {
	switch {
	case v.Policy.Client(j.Client).Person:
		return 0
	case taskIsAlive:
		return v.Policy.GuestWait
	}
	return min(blindWait, v.Policy.GuestWait)
}

// WaitsOutContention reports whether a job should still let others' work on its storage end first.
func (v View) WaitsOutContention(j *Job) bool {
	limit := v.Policy.GuestWait
	if j.Taskless() {
		limit = min(limit, j.TurnWait)
	}
	return j.Wait(v.Now) < limit
}

// obstructed makes a job wait for what its attempt has run into. Such an attempt
// changed nothing, and does not count. The wait ends with Proxmox's own refusal.
func (tx *Tx) obstructed(j Job, o Outcome) {
	h, lasts, pause := o.Obstacle, time.Duration(0), time.Duration(0)
	known := tx.stored(h)
	waits := j.Waited < tx.Policy.QueueWait && !j.Stop && !j.NoRepeat && j.Borrowed == nil && len(j.Orphans) == 0
	switch h.Reason {
	case GuestLocked:
		if j.BusySince = cmp.Or(j.BusySince, tx.Now); known != nil {
			j.BusySince = earlier(j.BusySince, later(j.Created, known.Since))
		}
		// If it has a job ahead of it, it has already waited for that one for as long as it may.
		waits = waits && tx.Now.Sub(j.BusySince) < tx.guestWait(&j, h.Task != "") && !tx.hasOvertaken(&j)
		if h.Task == "" {
			pause = tx.Policy.Backoff
		}
	case NoQuorum: // Only another try shows that it is back.
		waits, lasts = waits && !tx.Policy.Client(j.Client).Person, 2*tx.Policy.Backoff
	case Full:
		lasts = min(max(j.Waited, 10*tx.Policy.Backoff), fullFor)
		tx.reportJob(StorageFull, new(j), h.Lock.Lane.String())
	}
	if !waits && o.Exit != "" {
		tx.end(j, ByProxmox, o.Exit)
		return
	}
	if known == nil {
		tx.hold(h, lasts)
	}
	if line := "waiting for " + h.String(); !slices.Contains(j.Log, "pvegate: "+line) {
		j.note(line)
		tx.reportJob(JobRetried, new(j), cmp.Or(o.Exit, line))
	}
	j.Count--
	tx.requeue(j, pause, "it waits for "+h.String())
}

// Renew replaces a holder with what is now known of it.
func (tx *Tx) Renew(h Holder) {
	if tx.stored(h) != nil {
		tx.keep(h)
	}
}

// String completes "waiting for".
func (h *Holder) String() string {
	switch h.Reason {
	case NodeDown:
		return "node " + h.Lock.Node + ", which is down"
	case NoQuorum:
		return "node " + h.Lock.Node + ", which has no quorum"
	case GuestLocked:
		return fmt.Sprintf("guest %d, which %s has locked", h.VMID(), cmp.Or(h.Task, "something"))
	case Contended:
		return "work on " + h.Lock.Lane.String() + " that bypasses pvegate"
	case heldOutside:
		return "the lock of " + h.Lock.Lane.String() + ", which is held from outside pvegate"
	case Full:
		return "room on " + h.Lock.Lane.String()
	}
	return fmt.Sprintf("%s (%s)", h.Lock, h.Reason)
}

// Lenders returns a few of the queued jobs that wait for the guest of a job which is locked
// out, each with another credential. One of those may be able to find out how that job ended.
func (v View) Lenders(lockedOut *Job) (lenders []*Job) {
	if lockedOut.Phase != LockedOut || lockedOut.State != Running {
		return nil
	}
	tried := map[string]bool{lockedOut.Login: true}
	for _, vmid := range lockedOut.Guests() {
		for _, j := range slices.Concat(v.state.line(GuestLock(vmid), true), v.state.line(GuestLock(vmid), false)) {
			if j.State == Queued && !tried[j.Login] && len(lenders) < maxLenders {
				tried[j.Login], lenders = true, append(lenders, j)
			}
		}
	}
	return lenders
}
