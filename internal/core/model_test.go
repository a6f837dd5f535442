package core

import (
	"fmt"
	"slices"
	"time"

	"pgregory.net/rapid"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
)

// This file says what is allowed, from the model's own account of what has happened.
// It asks the product nothing, so a limit that is wrong there is not also wrong here.

const (
	modelTurn     = 15 * time.Second
	modelTurnWait = 5 * time.Second
	// modelGuestWait is off the tenths of a second in which time passes, since arrivals are a few nanoseconds apart.
	modelGuestWait = 10*time.Minute + 50*time.Millisecond
	// modelLease is the least for which a commit keeps a replica's jobs.
	modelLease = 6 * time.Second
)

// modelCaps are pinned in the policy. The pace tests cover the caps that adapt.
var modelCaps = map[string]int{"wide": 3, "narrow": 1, "shared": 2, job.AnyStorage: 2}

// shape is what package rules can say about a call.
type shape struct {
	caller, client, node string
	vmid, source         int
	effect               job.Effect
	// onGuest is false for a call about a volume.
	onGuest, locksSource, copies, repeatable, taskless bool
	takesWorker, awaitsRoom                            bool
	storages                                           []job.Lane
	hasSteps                                           bool
	// power is "start" or "stop" for those two calls, "resize" for one that no start or stop can harm, and else empty.
	power string
}

// call is a job as its client, its replica and Proxmox have seen it.
type call struct {
	shape
	id    string
	state job.State
	// waitsAt is empty once its client has gone.
	waitsAt            string
	hasTaskID          bool
	cancelled, retried bool
	// step is the one in hand, and succeeded counts those that have.
	step, succeeded int
	// overtaken means that a later stop has succeeded.
	overtaken bool
	// withholds means that a removal's ID has been neither released nor claimed again.
	withholds                   bool
	arrivedAt, queuedAt, sentAt time.Duration

	spell
	// handed is the last spell in which its request may have left.
	handed               job.Run
	takenOver, ownerGone bool
	phase                job.Phase
	phaseAt              time.Duration
	// mayRepeat means that the last attempt is known to have left nothing behind.
	mayRepeat bool
}

type spell struct {
	run   job.Run
	owner string
}

func (c *call) unfinished() bool { return c.state != job.Done && c.state != job.Failed }
func (c *call) queued() bool     { return c.state == job.Queued }
func (c *call) started() bool    { return c.state == job.Sending || c.state == job.Running }
func (c *call) inSight() bool {
	return c.started() && c.phase != job.Silent && c.phase != job.LockedOut
}
func (c *call) claims() bool     { return c.effect == job.Makes || c.effect == job.Replaces }
func (c *call) clientKept() bool { return c.taskless && !c.hasTaskID }

// changes reports whether c writes to a guest that the other writes to or reads.
func (c *call) changes(other *call) bool {
	return c.onGuest && (c.vmid == other.source || (other.onGuest && c.vmid == other.vmid))
}

// model plays clients, replicas and Proxmox. Its times are counted from the start, so no step of the store's clock moves them.
type model struct {
	*world
	t       *rapid.T
	elapsed time.Duration
	// calls are in order of arrival.
	calls     []*call
	replicas  [2]string
	cutOff    map[string]bool
	heard     map[string]time.Duration
	spells    []spell
	scheduled moment

	guests, ownsVolume map[int]bool
	promised           map[int]promise
	withheldUntil      map[int]time.Duration
	checking           map[callerID]period
	nodeDown           map[string]bool
	obstacles          map[job.Lock]obstacle
	// measured marks the storages on which a turn has ended since they last timed out.
	measured map[job.Lane]bool
	served   map[callerLane]time.Duration
	// met collects, over all runs, the situations that have come up.
	met map[string]bool
}

type (
	promise struct {
		caller string
		until  time.Duration
	}
	// obstacle stops every job until one time, and no job after another.
	obstacle struct{ surely, atMost time.Duration }
	moment   struct {
		replica string
		cutOff  bool
		elapsed time.Duration
	}
	period   struct{ from, to time.Duration }
	callerID struct {
		caller string
		vmid   int
	}
	callerLane struct {
		caller string
		lane   job.Lane
	}
)

func (m *model) require(holds bool, format string, args ...any) {
	if !holds {
		m.t.Helper()
		m.t.Fatalf(format, args...)
	}
}

func (m *model) where(keep func(*call) bool) (calls []*call) {
	for _, c := range m.calls {
		if keep(c) {
			calls = append(calls, c)
		}
	}
	return calls
}

func (m *model) call(id string) *call { return m.where(func(c *call) bool { return c.id == id })[0] }

func (m *model) claimsOn(vmid int) []*call {
	return m.where(func(c *call) bool { return c.unfinished() && c.claims() && c.vmid == vmid })
}

// observe checks an event, and adds it to the account.
func (m *model) observe(e event.Event, replica string) {
	m.met[string(e.Decision)] = true
	m.t.Log(m.elapsed, replica, e.Decision, e.JobID, e.Caller, e.VMID, e.Detail)
	switch e.Decision {
	case event.JobStarted:
		c := m.call(e.JobID)
		m.checkStart(c, replica)
		c.state, c.phase, c.phaseAt, c.takenOver, c.mayRepeat = job.Sending, job.Allocating, m.elapsed, false, false
		c.sentAt = m.elapsed
		m.own(c, e.Job.Run(), replica)
		for _, lane := range c.lanes() {
			m.served[callerLane{c.caller, lane}] = m.elapsed
		}
	case event.JobTakenOver:
		c := m.call(e.JobID)
		m.require(c.started() && c.ownerGone, "%s was taken from a replica that is at work on it", c.id)
		c.takenOver = true
		m.own(c, e.Job.Run(), replica)
	case event.JobRequeued:
		c := m.call(e.JobID)
		if e.Job.At != c.step {
			m.checkStep(c, e.Job.At)
		}
		m.require(c.mayRepeat && !c.cancelled, "%s is queued again, but may have had an effect or was cancelled", c.id)
		c.state, c.queuedAt, c.retried = job.Queued, m.elapsed, true
	case event.JobDone, event.JobFailed:
		c := m.call(e.JobID)
		m.require(c.unfinished(), "%s ended twice", c.id)
		m.require(e.Job.Size() == 0, "%s keeps a credential", c.id)
		awaitsAnothers := slices.ContainsFunc(m.where((*call).queued), func(o *call) bool { return o.makesGuestOf(c) && o.caller != c.caller })
		outwaited := m.elapsed-c.queuedAt > 2*time.Hour || (awaitsAnothers && m.elapsed-c.arrivedAt >= modelGuestWait)
		m.require(e.Job.End.Outcome != job.WaitedTooLong || outwaited || c.step == 2, "%s was given up early", c.id)
		m.require(!c.hasSteps || c.step == 2 || c.succeeded != 1, "%s has ended half done, and was not undone", c.id)
		c.state = e.Job.State
		if c.power == "stop" && c.state == job.Done {
			for _, o := range m.calls[:slices.Index(m.calls, c)] {
				o.overtaken = o.overtaken || (o.unfinished() && o.power == "start" && o.vmid == c.vmid)
				m.met["a stop overtakes a start"] = m.met["a stop overtakes a start"] || o.overtaken
			}
		}
	}
}

// checkStep follows a job of three steps: its first, its second, and the one that undoes the first.
func (m *model) checkStep(c *call, next int) {
	undoes := next == 2
	m.require(c.hasSteps && c.succeeded > 0, "%s goes on, though its first step has not succeeded", c.id)
	m.require(!undoes || c.succeeded == 1, "%s undoes its work, though that has succeeded", c.id)
	m.met[fmt.Sprint("step ", next+1)] = true
	c.step, c.mayRepeat, c.hasTaskID, c.cancelled = next, true, true, false
}

func (m *model) own(c *call, run job.Run, replica string) {
	c.spell, c.ownerGone = spell{run, replica}, false
	m.require(!slices.ContainsFunc(m.spells, func(s spell) bool { return s.run == run }), "two spells are both called %v", run)
	m.spells = append(m.spells, c.spell)
}

func (m *model) checkStart(c *call, replica string) {
	m.require(c.queued(), "%s started when it was %s", c.id, c.state)
	m.require(c.hasTaskID || c.waitsAt == replica, "%s started where nobody can answer its client", c.id)
	m.require(c.clientKept() || !m.cutOff[replica], "%s started on a replica that takes no work", c.id)
	m.require(!c.overtaken, "%s would undo a stop that came after it", c.id)
	m.require(!slices.ContainsFunc(m.aheadOnGuest(c), func(o *call) bool { return !m.heldUpByAThird(o, c) }), "%s overtook a call on its guest", c.id)
	if slices.ContainsFunc(m.calls[:slices.Index(m.calls, c)], func(o *call) bool { return o.queued() && c.changes(o) && c.power != "stop" }) {
		m.met["a call passes another caller's"] = true
	}
	if c.power == "stop" && !c.retried {
		return
	}
	m.require(c.clientKept() || !m.nodeDown[c.node], "%s started on a node that is down", c.id)
	m.require(!c.takesWorker || len(m.inWorkers(c.node)) < 2, "%s takes the last worker of %s", c.id, c.node)
	for _, lock := range c.mayBeStoppedAt() {
		m.require(m.obstacles[lock].surely <= m.elapsed, "%s started while %s was held", c.id, lock)
	}
	m.require(len(m.atSource(c)) == 0, "%s copies a source that is locked", c.id)
	for _, storage := range c.storages {
		m.require(!c.copies || len(m.copyingTo(storage)) < modelCaps[storage.Storage], "%s is over the copy cap of %s", c.id, storage)
		others := m.atLock(storage)
		switch {
		case len(others) == 0:
		case len(others) == 1 && m.mayPair(storage, c, others[0]):
			m.met["two at a storage's lock"] = true
		default:
			m.met["a call with no task goes ahead"] = true
			hurried := c.clientKept() && (m.elapsed-c.queuedAt >= modelTurnWait || m.cutOff[replica])
			m.require(hurried && !slices.ContainsFunc(others, (*call).clientKept), "%s meets %s at the lock of %s", c.id, others[0].id, storage)
		}
	}
	m.checkTurns(c)
}

// aheadOnGuest returns the calls that c has reason to wait for on its guest or its source.
func (m *model) aheadOnGuest(c *call) []*call {
	earlier := m.calls[:slices.Index(m.calls, c)]
	return m.where(func(o *call) bool {
		copiesIt, first := o.onGuest && o.vmid == c.source && c.source != c.vmid, slices.Contains(earlier, o)
		waited := m.elapsed - c.arrivedAt
		switch {
		case o == c, !o.unfinished(), !copiesIt && !c.changes(o):
			return false
		case c.power == "stop":
			return first && o.started() && o.power == "start" && m.elapsed-o.sentAt < time.Second
		case o.power == "stop", o.state == job.Sending:
			return true
		case c.step > 0 && o.queued() && o.step == 0:
			return false
		case (o.state == job.Running || o.step > 0) && c.harms(o):
			return o.caller == c.caller || copiesIt || waited < modelGuestWait
		case o.state == job.Running || o.step > 0:
			return o.caller == c.caller || copiesIt || min(waited, m.elapsed-o.sentAt) < modelGuestWait
		}
		return first && (o.caller == c.caller || o.makesGuestOf(c) || (c.changes(o) && c.harms(o) && waited < modelGuestWait))
	})
}

func (c *call) harms(o *call) bool { return c.power != "start" || o.power != "resize" }

func (c *call) makesGuestOf(o *call) bool {
	return c.effect == job.Makes && (c.vmid == o.source || (o.onGuest && c.vmid == o.vmid))
}

// heldUpByAThird reports whether c may pass o, because o's caller waits on some guest for another caller's queued call.
func (m *model) heldUpByAThird(o, c *call) bool {
	return o.queued() && o.step == 0 && o.caller != c.caller && o.power != "stop" && !o.makesGuestOf(c) && slices.ContainsFunc(m.calls, func(own *call) bool {
		return own.queued() && own.caller == o.caller && slices.ContainsFunc(m.aheadOnGuest(own), func(third *call) bool {
			return third.queued() && third.caller != o.caller
		})
	})
}

func (m *model) inWorkers(node string) []*call {
	return m.where(func(c *call) bool { return c.inSight() && c.takesWorker && c.node == node })
}

// mayBeStoppedAt lists the locks at which a call can meet an obstacle.
func (c *call) mayBeStoppedAt() []job.Lock {
	locks := []job.Lock{job.NodeLock(c.node), job.GuestLock(c.source)}
	if c.onGuest {
		locks = append(locks, job.GuestLock(c.vmid))
	}
	for _, storage := range c.storages {
		if !c.repeatable {
			locks = append(locks, job.StorageLock(storage))
		}
		if c.awaitsRoom {
			locks = append(locks, job.RoomLock(storage))
		}
	}
	return locks
}

func (m *model) mayBeHeld(lock job.Lock) bool { return m.obstacles[lock].atMost > m.elapsed }

// obstruct notes an obstacle. One that may be there already is not sure to be renewed.
func (m *model) obstruct(lock job.Lock, surely, atMost time.Duration) {
	o := m.obstacles[lock]
	if !m.mayBeHeld(lock) {
		o.surely = m.elapsed + surely
	}
	m.obstacles[lock] = obstacle{o.surely, max(o.atMost, m.elapsed+atMost)}
}

func (m *model) atSource(c *call) []*call {
	return m.where(func(o *call) bool { return o.inSight() && c.locksSource && o.locksSource && o.source == c.source })
}

func (m *model) copyingTo(storage job.Lane) []*call {
	return m.where(func(c *call) bool { return c.inSight() && c.copies && slices.Contains(c.storages, storage) })
}

// atLock returns the calls that may be holding or awaiting Proxmox's lock on a storage.
func (m *model) atLock(storage job.Lane) []*call {
	return m.where(func(c *call) bool {
		allocating := c.started() && c.phase == job.Allocating && (!c.copies || m.elapsed-c.phaseAt < modelTurn)
		return allocating && c.mayBeOn(storage)
	})
}

func (c *call) mayBeOn(storage job.Lane) bool {
	reaches := func(unknown, other job.Lane) bool {
		return unknown.Storage == job.AnyStorage && (other.Node == "" || other.Node == unknown.Node || other.Storage == job.AnyStorage)
	}
	return slices.ContainsFunc(c.storages, func(own job.Lane) bool { return own == storage || reaches(own, storage) || reaches(storage, own) })
}

// mayPair reports whether one call may wait at a storage's lock while another has it.
func (m *model) mayPair(storage job.Lane, a, b *call) bool {
	local := storage.Node != "" && storage.Storage != job.AnyStorage
	return local && m.measured[storage] && modelCaps[storage.Storage] > 1 && a.repeatable && b.repeatable && slices.Contains(b.storages, storage)
}

// checkTurns compares a call that starts with other callers' that need just the same.
// One that a later call has waited for may take the turn of another of its caller's, on another storage.
func (m *model) checkTurns(c *call) {
	if slices.ContainsFunc(m.calls[slices.Index(m.calls, c)+1:], func(o *call) bool { return o.changes(c) || c.changes(o) }) {
		return
	}
	for _, o := range m.where((*call).queued) {
		alike := o.node == c.node && slices.Equal(o.lanes(), c.lanes()) && o.copies == c.copies && o.repeatable == c.repeatable && !o.taskless && !c.taskless
		if alike && !slices.ContainsFunc(o.mayBeStoppedAt(), m.mayBeHeld) && o.caller != c.caller && !o.retried && m.elapsed-o.queuedAt <= 2*time.Hour && len(m.aheadOnGuest(o)) == 0 {
			m.met["two callers want one turn"] = true
			m.require(m.lastServed(c) <= m.lastServed(o), "%s of %s went before %s of %s, who has waited longer for a turn", c.id, c.caller, o.id, o.caller)
		}
	}
}

func (c *call) lanes() []job.Lane {
	if c.locksSource {
		return append(slices.Clip(c.storages), job.Lane{Guest: c.source})
	}
	return c.storages
}

// lastServed is negative if the caller has had no turn in the last ten minutes.
func (m *model) lastServed(c *call) time.Duration {
	last := time.Duration(-1)
	for _, lane := range c.lanes() {
		if at, ok := m.served[callerLane{c.caller, lane}]; ok && m.elapsed-at < 10*time.Minute {
			last = max(last, at)
		}
	}
	return last
}

// checkWaits follows a replica's scheduling. Each job that it could have started must name a lock and who is in its way there.
func (m *model) checkWaits(replica string) {
	table := m.view().Table().WithLine()
	for _, c := range m.where((*call).queued) {
		j := m.view().Job(c.id)
		wait, blocked := table.Wait(j)
		m.require(!blocked || slices.ContainsFunc(j.Step().Locks, func(n job.Need) bool { return n.Lock == wait.Lock }), "%s waits for %s, which it does not need", c.id, wait.Lock)
		if wait.Obstacle != nil || len(wait.Jobs) > 0 {
			m.met["waits for "+string(wait.Lock.Kind)] = true
			held := (wait.Lock == job.NodeLock(c.node) && m.nodeDown[c.node]) || (m.mayBeHeld(wait.Lock) && slices.Contains(c.mayBeStoppedAt(), wait.Lock))
			m.require(wait.Obstacle == nil || held, "%s waits for a holder of %s that is gone", c.id, wait.Lock)
			for _, other := range wait.Jobs {
				m.require(m.inTheWay(m.call(other.ID), c, wait.Lock), "%s waits for %s, which is not in its way at %s", c.id, other.ID, wait.Lock)
			}
			continue
		}
		pausing := c.retried && m.elapsed-c.queuedAt < 30*time.Second
		elsewhere := m.cutOff[replica] || (!c.hasTaskID && c.waitsAt != replica)
		m.require(pausing || elsewhere || m.elapsed-c.queuedAt > 2*time.Hour, "%s waits for nothing", c.id)
	}
}

// inTheWay reports whether o has a lock that c needs, or is in line for it.
func (m *model) inTheWay(o, c *call, lock job.Lock) bool {
	switch inLine := o.queued() && o != c; lock.Kind {
	case job.GuestKind:
		return slices.Contains(m.aheadOnGuest(c), o)
	case job.SourceKind:
		return slices.Contains(m.atSource(c), o) || (inLine && o.locksSource && o.source == c.source)
	case job.WorkerKind:
		busy := m.inWorkers(c.node)
		return (slices.Contains(busy, o) && len(busy) >= 2) || (inLine && o.takesWorker && o.node == c.node)
	case job.CopyKind:
		copying := m.copyingTo(lock.Lane)
		return (slices.Contains(copying, o) && len(copying) >= modelCaps[lock.Storage]) || (inLine && o.copies && slices.Contains(o.storages, lock.Lane))
	default:
		return slices.Contains(m.atLock(lock.Lane), o) || (inLine && o.mayBeOn(lock.Lane))
	}
}

// give checks that an ID which a caller is told is its own, for so long, is nobody else's.
func (m *model) give(vmid int, caller string, d time.Duration) {
	last := m.promised[vmid]
	m.require(last.caller == caller || last.until <= m.elapsed, "%d went to %s while it was %s's", vmid, caller, last.caller)
	m.require(len(m.claimsOn(vmid)) == 0, "%d went to %s while a job was making it", vmid, caller)
	m.promised[vmid] = promise{caller, m.elapsed + d}
}
