package core

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/locks"
)

// This file has what clients, replicas and Proxmox may do. model_test.go judges what comes of it.

const firstID, lastID = 100, 109

var (
	someCallers = []string{"alice", "bob", "carol"}
	someClients = []string{plain, tidy, lateDelete}
	// The first is drawn most often, so that jobs meet.
	someStorages = [][]job.Lane{
		{{Node: "pve1", Storage: "wide"}},
		{{Storage: "shared"}},
		{{Node: "pve1", Storage: "wide"}},
		{{Node: "pve1", Storage: "narrow"}},
		{{Node: "pve1", Storage: "wide"}, {Storage: "shared"}},
		{{Node: "pve1", Storage: "narrow"}, {Node: "pve1", Storage: "wide"}},
		{{Node: "pve1", Storage: job.AnyStorage}},
		{{Node: "pve1", Storage: job.AnyStorage}, {Node: "pve1", Storage: "wide"}},
		{{Node: "pve2", Storage: "wide"}},
		{{Node: "pve2", Storage: job.AnyStorage}},
		nil,
	}
	someWaits = []time.Duration{time.Second, 300 * time.Millisecond, time.Second, 5 * time.Second, 20 * time.Second, time.Minute, 11 * time.Minute, 3 * time.Hour}
)

func pick[T any](m *model, label string, from ...T) T {
	if len(from) == 0 {
		m.t.Skip("nothing to pick")
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(m.t, label)]
}

func (m *model) maybe(label string) bool  { return rapid.Bool().Draw(m.t, label) }
func (m *model) rarely(label string) bool { return pick(m, label, false, false, true, false, false) }
func (m *model) anyID() int               { return rapid.IntRange(firstID, lastID).Draw(m.t, "vmid") }
func (m *model) anyReplica() string       { return pick(m, "replica", m.replicas[:]...) }
func (m *model) alive(replica string) bool {
	return slices.Contains(m.replicas[:], replica)
}

// on commits a decision as a replica does, and judges all that follows from it.
func (m *model) on(replica string, decide func(*Tx)) {
	for _, e := range m.commit(replica, func(tx *Tx) {
		decide(tx)
		// Records are all that has changed since the last commit only if the same replica made it, at this time.
		if now := (moment{replica, m.cutOff[replica], m.elapsed}); now == m.scheduled {
			tx.ScheduleChanged(!m.cutOff[replica])
		} else {
			m.scheduled = now
			tx.Schedule(!m.cutOff[replica])
		}
	}) {
		m.observe(e, replica)
	}
	m.heard[replica] = m.elapsed
	m.checkWaits(replica)
	for h := range m.view().IDs().Holds() {
		m.met["held as "+string(h.Reason)] = true
	}
	for o := range m.view().Locks().Obstacles() {
		m.met["held as "+string(o.Reason)] = true
	}
}

func (m *model) askForID() {
	caller, vmid := pick(m, "caller", someCallers...), 0
	m.on(m.anyReplica(), func(tx *Tx) {
		vmid, _ = tx.IDs().Offer(ids.Search{Asker: m.asker(caller), Bounds: limits.Span{From: firstID, To: lastID}, Next: firstID, Guests: m.guests})
	})
	if vmid != 0 {
		m.require(!m.guests[vmid] && !m.ownsVolume[vmid] && m.withheldUntil[vmid] <= m.elapsed, "%d was offered", vmid)
		m.give(vmid, caller, time.Minute)
	}
}

func (m *model) checkID() {
	caller, vmid, thenReads, verdict := pick(m, "caller", someCallers...), m.anyID(), m.rarely("then reads"), ids.Taken
	m.on(m.anyReplica(), func(tx *Tx) {
		if m.guests[vmid] {
			tx.IDs().SawGuest(vmid, m.asker(caller))
		} else if verdict = tx.IDs().Check(vmid, m.asker(caller), true); thenReads && tx.IDs().LetGo(vmid, caller) {
			m.forgive(vmid)
		}
	})
	if verdict != ids.Free {
		return
	}
	row, known := m.checking[callerID{caller, vmid}]
	if !known || m.elapsed-row.to > 2*time.Minute {
		row.from = m.elapsed
	}
	m.checking[callerID{caller, vmid}] = period{row.from, m.elapsed}
	m.require(m.withheldUntil[vmid] <= m.elapsed, "%d reads free, though its guest has just been destroyed", vmid)
	m.give(vmid, caller, min(time.Minute, row.from+2*time.Minute-m.elapsed))
}

// forgive ends the withholding of an ID.
func (m *model) forgive(vmid int) {
	delete(m.withheldUntil, vmid)
	for _, c := range m.calls {
		c.withholds = c.withholds && c.vmid != vmid
	}
}

func (m *model) release(vmid int) {
	m.on(m.replicas[0], func(tx *Tx) { tx.IDs().Release(vmid, "root", true) })
	m.forgive(vmid)
	delete(m.promised, vmid)
	delete(m.ownsVolume, vmid)
}

// anyGuest picks a guest that exists or is being made. Proxmox refuses a call on any other.
func (m *model) anyGuest() int {
	var ids []int
	for id := firstID; id <= lastID; id++ {
		if m.guests[id] || len(m.claimsOn(id)) > 0 {
			ids = append(ids, id)
		}
	}
	return pick(m, "guest", ids...)
}

func (m *model) anyShape() shape {
	s := shape{
		caller: pick(m, "caller", someCallers...), client: pick(m, "client", someClients...), node: pick(m, "node", "pve1", "pve1", "pve2", "pve1"),
		onGuest: true, storages: pick(m, "storages", someStorages...), repeatable: !m.rarely("not repeatable"),
	}
	switch pick(m, "kind", "clone", "write", "destroy", "create", "volume", "overwrite", "power") {
	case "clone":
		s.effect, s.vmid, s.source, s.copies, s.repeatable, s.locksSource = job.Makes, m.anyID(), m.anyGuest(), true, true, m.maybe("locks its source")
	case "create":
		s.effect, s.vmid, s.copies = job.Makes, m.anyID(), m.maybe("copies")
	case "overwrite":
		s.effect, s.vmid, s.copies, s.repeatable = job.Replaces, m.anyID(), true, false
	case "destroy":
		s.effect, s.vmid, s.repeatable = job.Removes, m.anyGuest(), false
	case "write":
		s.vmid, s.copies, s.taskless = m.anyGuest(), m.maybe("copies"), m.maybe("taskless")
		s.hasSteps = !s.taskless
	case "power":
		s.vmid, s.power = m.anyGuest(), pick(m, "power", "start", "stop", "resize")
		if s.power == "stop" {
			s.storages = nil
		}
	case "volume":
		s.vmid, s.onGuest, s.repeatable, s.taskless, s.storages = m.anyID(), false, true, m.maybe("taskless"), pick(m, "storage", someStorages[:4]...)
	}
	s.takesWorker, s.awaitsRoom = s.taskless && m.maybe("takes a worker"), s.effect == job.Makes && m.maybe("awaits room")
	return s
}

// plan turns a shape into a job as package rules does.
func (m *model) plan(s shape) job.Job {
	j := m.request(s.caller, s.vmid)
	j.Asked.Client, j.Asked.Node, j.Asked.Source, j.Asked.Effect, j.Step().Repeatable = s.client, s.node, s.source, s.effect, s.repeatable
	j.Asked.Emergency = s.power == "stop"
	j.Asked.Touch = map[string]job.Touch{
		"start":  {Changes: job.Started, Minds: job.Everything, Needs: job.Whole | job.Stopped},
		"stop":   {Changes: job.Stopped, Minds: job.Everything, Needs: job.Whole},
		"resize": {Changes: job.Disks, Minds: job.Whole | job.Disks, Needs: job.Whole},
		"":       {Changes: job.Options | job.Disks, Minds: job.Everything, Needs: job.Whole},
	}[s.power]
	if s.effect != "" {
		j.Asked.Touch.Changes = job.Whole
	}
	j.Take(job.NodeLock(s.node), job.Shared)
	if s.onGuest {
		j.Asked.GuestType = "qemu"
		j.Take(job.GuestLock(s.vmid), job.Exclusive)
	}
	if s.source != 0 {
		j.Take(job.GuestLock(s.source), job.Shared)
	}
	if s.locksSource {
		j.Take(job.SourceLock(s.source), job.Exclusive)
	}
	if s.takesWorker {
		j.Take(job.WorkerLock(s.node), job.Shared)
	}
	if s.taskless {
		j.Asked.Synchronous, j.Asked.MaxStorageWait = true, modelTurnWait
	}
	if s.copies {
		j.Step().Class = pick(m, "class", job.Bulk, job.Prompt)
	}
	for _, storage := range s.storages {
		if s.awaitsRoom {
			j.Take(job.RoomLock(storage), job.Shared)
		}
		if j.Take(job.StorageLock(storage), !s.repeatable); s.copies {
			j.Take(job.CopyLock(storage), job.Shared)
		}
	}
	if s.hasSteps {
		j.Steps = slices.Repeat(j.Steps, 3)
		j.Steps[2].Undo = true
	}
	return j
}

// submitSimilar asks for what an unfinished call does, as any caller and on any guest, so that queues form.
func (m *model) submitSimilar() {
	s := pick(m, "like", m.where((*call).unfinished)...).shape
	if s.caller, s.vmid = pick(m, "caller", someCallers...), m.anyID(); s.onGuest && s.effect != job.Makes && s.effect != job.Replaces {
		s.vmid = m.anyGuest()
	}
	m.submit(s)
}

func (m *model) submit(s shape) {
	j, replica := m.plan(s), m.anyReplica()
	if m.maybe("equal to others") {
		j.Asked.Digest = fmt.Sprint(s.caller, s.effect, s.vmid)
	}
	m.t.Logf("%s asks %s for %+v", j.ID, replica, s)
	var admitted *job.Job
	m.on(replica, func(tx *Tx) {
		if admitted, _ = tx.Admit(Application{Job: j, Exists: m.guests[s.vmid], Asked: m.now}); admitted != nil && admitted.ID == j.ID {
			m.admit(&call{shape: s, id: j.ID, state: job.Queued, waitsAt: replica, arrivedAt: m.elapsed, queuedAt: m.elapsed, withholds: s.effect == job.Removes})
		}
	})
	switch {
	case admitted == nil:
		if m.rarely("answered with a 5xx") {
			m.on(replica, func(tx *Tx) { tx.IDs().NoteError(s.vmid, s.caller) })
		}
	case admitted.ID != j.ID:
		m.require(admitted.Asked.Caller == s.caller, "%s joined a job of %s", s.caller, admitted.Asked.Caller)
		m.issue(m.call(admitted.ID), replica)
		m.on(replica, func(tx *Tx) { tx.Leave(Departure{Job: admitted.ID, Answered: true}) })
	case s.effect == job.Removes:
		m.on(replica, func(tx *Tx) { tx.CallOff(admitted.Asked.VMID) })
	}
}

func (m *model) admit(c *call) {
	if c.claims() {
		ownRemoval := slices.ContainsFunc(m.where((*call).unfinished), func(o *call) bool {
			return o.effect == job.Removes && o.vmid == c.vmid && o.caller == c.caller && o.hasTaskID
		})
		m.require(c.effect == job.Replaces || !m.guests[c.vmid] || ownRemoval, "%s claims %d, which a guest has", c.id, c.vmid)
		m.give(c.vmid, c.caller, 0)
		m.forgive(c.vmid)
	}
	m.calls = append(m.calls, c)
}

func (m *model) issue(c *call, replica string) {
	c.hasTaskID = c.hasTaskID || (c.unfinished() && !c.taskless)
	m.on(replica, func(tx *Tx) { tx.Issue(c.id, (*job.Job).LaneNames) })
}

// answer ends a client's wait: with a task ID, with one that the store has yet to hear of, or with its hanging up.
func (m *model) answer() {
	c := pick(m, "client", m.where(func(c *call) bool { return c.waitsAt != "" })...)
	departure, replica := Departure{Job: c.id, LastRun: c.handed}, c.waitsAt
	switch how := pick(m, "how", "issue", "hang up", "issue", "issue unstored"); {
	case how == "issue":
		m.issue(c, replica)
		if c.clientKept() && c.unfinished() {
			return
		}
		departure.Answered = true
	case how == "issue unstored" && c.unfinished() && !c.taskless && !c.hasTaskID:
		departure.Answered, departure.TaskID, c.hasTaskID = true, "issued-"+c.id, true
	}
	c.waitsAt = ""
	unsent := c.queued() || (c.state == job.Sending && c.handed != c.run && !c.takenOver && !c.ownerGone)
	m.on(replica, func(tx *Tx) { tx.Leave(departure) })
	m.require(c.hasTaskID || !unsent || !c.unfinished(), "%s stays, though its client has left without a task ID", c.id)
}

func (m *model) attended() []*call {
	return m.where(func(c *call) bool { return c.started() && m.alive(c.owner) && m.view().Owned(c.run, c.owner) != nil })
}

// advance lets an attempt take its next step.
func (m *model) advance() {
	c := pick(m, "attempt", m.attended()...)
	c.handed = c.run
	switch next := pick(m, "next", "go on", "end", "go on", "lose sight", "end"); {
	case next == "end":
		m.conclude(c, m.anyOutcome(c))
	case next == "lose sight":
		phase := pick(m, "phase", job.LockedOut, job.Silent)
		m.enter(c, phase)
		c.ownerGone = phase == job.LockedOut
		m.on(c.owner, func(tx *Tx) { tx.LostSight(c.run, phase) })
	case c.state == job.Sending:
		c.state, c.hasTaskID = job.Running, true
		m.on(c.owner, func(tx *Tx) { tx.Begun(c.run, fmt.Sprint("task", c.run)) })
	case c.copies && c.phase != job.Copying:
		m.enter(c, job.Copying)
		for _, storage := range c.storages {
			m.measured[storage] = true
		}
		m.on(c.owner, func(tx *Tx) { tx.Saw(c.run, Progress{Copying: true, Disks: 1}) })
	default:
		m.enter(c, job.Allocating)
		m.on(c.owner, func(tx *Tx) { tx.Saw(c.run, Progress{}) })
	}
}

func (m *model) enter(c *call, phase job.Phase) {
	if c.phase != phase {
		c.phase, c.phaseAt = phase, m.elapsed
	}
}

// anyOutcome draws one that the engine could report at this stage.
func (m *model) anyOutcome(c *call) Result {
	results := []job.Outcome{job.Succeeded, job.StorageTimeout, job.Succeeded, job.Obstructed, job.Transient, job.FailedInProxmox, job.OutcomeUnknown}
	switch {
	case c.state == job.Running:
	case c.takenOver || c.phase == job.Silent:
		results = []job.Outcome{job.NoTrace, job.Succeeded, job.OutcomeUnknown}
	default:
		results = append(results, job.Unreachable, job.NotSent, job.NoTrace, job.GuestChanged, job.CredentialRefused)
	}
	if own, ok := map[job.Effect]job.Outcome{job.Makes: job.IDTaken, job.Removes: job.GuestGone}[c.effect]; ok {
		results = append(results, own)
	}
	o, volume := Result{Outcome: pick(m, "result", results...), Exit: pick(m, "exit", "", "why")}, fmt.Sprintf("wide:vm-%d-disk-0", c.vmid)
	switch {
	case o.Outcome == job.Obstructed:
		obstacles := []locks.Obstacle{{Lock: job.NodeLock(c.node), Reason: locks.NoQuorum}}
		if c.onGuest {
			obstacles = append(obstacles, locks.Obstacle{Lock: job.GuestLock(c.vmid), Reason: locks.GuestLocked, Task: pick(m, "task", "", "a backup")})
		}
		if c.awaitsRoom && c.storages != nil {
			obstacles = slices.Insert(obstacles, 0, locks.Obstacle{Lock: job.RoomLock(c.storages[0]), Reason: locks.Full})
		}
		if o.Obstacle = pick(m, "obstacle", obstacles...); c.state == job.Running { // Only a call that was not sent has no refusal.
			o.Exit = "why"
		}
	case o.Outcome == job.StorageTimeout && c.storages != nil && c.storages[0].Storage != job.AnyStorage && m.maybe("names the storage"):
		o.Storage = c.storages[0]
	case c.state == job.Running && c.onGuest && m.rarely("leaves a disk"):
		o.Orphans = []string{volume}
	case c.onGuest || o.Outcome != job.Succeeded:
	case m.maybe("frees"):
		o.Freed = volume
	case !m.guests[c.vmid] && len(m.claimsOn(c.vmid)) == 0:
		o.Made = volume
	}
	return o
}

func (m *model) noteSuccess(c *call, o Result) {
	c.succeeded++
	if c.effect != "" {
		m.guests[c.vmid] = c.claims()
	}
	if c.withholds {
		m.withheldUntil[c.vmid] = m.elapsed + 15*time.Minute
	}
	m.ownsVolume[c.vmid] = o.Made != "" || (m.ownsVolume[c.vmid] && o.Freed == "" && !c.claims())
}

func (m *model) conclude(c *call, o Result) {
	switch o.Outcome {
	case job.Succeeded:
		m.noteSuccess(c, o)
		if len(c.storages) == 1 {
			m.measured[c.storages[0]] = true
		}
	case job.StorageTimeout:
		c.mayRepeat = c.repeatable && o.Orphans == nil
		for _, storage := range c.storages {
			m.measured[storage] = false
		}
		m.obstruct(job.StorageLock(o.Storage), 0, 5*time.Second)
	case job.Obstructed:
		c.mayRepeat = true
	case job.Transient, job.NotSent, job.Unreachable:
		c.mayRepeat = o.Orphans == nil
	case job.NoTrace:
		c.mayRepeat = c.effect == job.Makes
	}
	m.on(c.owner, func(tx *Tx) {
		switch after := tx.Conclude(c.run, o); {
		case after.End.Outcome == job.NodeDown, after.End.Outcome == job.FailedInProxmox: // A job that tells its client at once closes no lock to others.
		case o.Outcome == job.Unreachable:
			m.nodeDown[c.node] = true
		case o.Obstacle.Reason == locks.NoQuorum:
			m.obstruct(o.Obstacle.Lock, 2*time.Second, 2*time.Second)
		case o.Obstacle.Reason == locks.Full:
			m.obstruct(o.Obstacle.Lock, 10*time.Second, 5*time.Minute)
		case o.Obstacle.Reason == locks.GuestLocked:
			m.obstruct(o.Obstacle.Lock, 0, 1000*time.Hour)
		}
	})
	m.require(!c.started() || c.handed != c.run, "%s goes on after its attempt has ended", c.id)
}

// reportLate is a replica that was paused, and does not know that its spell is over.
func (m *model) reportLate() {
	s := pick(m, "spell", m.spells...)
	if c := m.call(s.run.Job); c.started() && c.run == s.run {
		m.t.Skip("it may not be over")
	}
	m.commit(s.owner, func(tx *Tx) {
		m.require(tx.Conclude(s.run, Result{Outcome: job.Transient}) == nil, "a report from %v, which is over, was taken", s.run)
	})
}

func (m *model) lockedOut() []*call {
	return m.where(func(c *call) bool { return c.started() && c.phase == job.LockedOut })
}

// witness is someone else who reads that a locked-out job's task has succeeded.
func (m *model) witness(c *call) {
	m.noteSuccess(c, Result{})
	m.met["a locked-out job is seen to end"] = true
	m.on(m.replicas[0], func(tx *Tx) { tx.SawEnd(c.id, tx.Job(c.id).Task(), "OK") })
}

// renewTicket lets a locked-out job be watched again.
func (m *model) renewTicket(c *call) {
	c.phase = job.Silent
	m.met["a ticket is renewed"] = true
	m.on(m.replicas[0], func(tx *Tx) { tx.Reseal(c.id, c.caller, c.caller, [][]byte{{1}, {2}, {3}}) })
}

func (m *model) cancel() {
	c := pick(m, "job", m.where((*call).unfinished)...)
	c.cancelled = true
	queued := c.queued()
	m.on(m.anyReplica(), func(tx *Tx) { tx.Cancel(c.id, "cancelled") })
	m.require(!queued || !c.unfinished() || c.step == 2, "%s is still queued", c.id)
}

// probe finds that all that jobs wait for is gone.
func (m *model) probe() {
	m.on(m.replicas[0], func(tx *Tx) {
		for o := range tx.Locks().Obstacles() {
			if tx.Locks().WaiterFor(o.Lock) == nil {
				continue
			}
			tx.Locks().Lift(o)
			delete(m.obstacles, o.Lock)
			if o.Reason == locks.NodeDown {
				delete(m.nodeDown, o.Lock.Node)
			}
		}
	})
}

// wait lets time pass. The other replica may have been paused meanwhile.
func (m *model) wait(d time.Duration, replica string) {
	m.now, m.elapsed = m.now.Add(d), m.elapsed+d
	for node := range m.nodeDown {
		m.nodeDown[node] = m.nodeDown[node] && len(m.where(func(c *call) bool { return c.queued() && c.node == node })) > 0
	}
	for _, c := range m.where((*call).started) {
		c.ownerGone = c.ownerGone || (c.owner != replica && m.elapsed-m.heard[c.owner] >= modelLease)
	}
	m.on(replica, func(tx *Tx) {
		tx.Upkeep()
		tx.Reap(false)
	})
}

// restart replaces a replica that crashed or retired. Its clients lose their connections.
func (m *model) restart(at int, retires bool) {
	old := m.replicas[at]
	for _, c := range m.calls {
		if c.ownerGone = c.ownerGone || (retires && c.owner == old); c.waitsAt == old {
			c.waitsAt = ""
		}
	}
	if m.cutOff[old] = true; retires {
		m.on(old, (*Tx).Retire)
	}
	m.replicas[at] += "'"
}

// cutOrMend takes a replica's way to Proxmox, or gives it back.
func (m *model) cutOrMend() {
	replica := m.anyReplica()
	if m.cutOff[replica] = !m.cutOff[replica]; m.cutOff[replica] {
		for _, c := range m.where((*call).started) {
			c.ownerGone = c.ownerGone || (c.owner == replica && (c.state == job.Running || c.takenOver || c.phase == job.Silent))
		}
		m.on(replica, (*Tx).HandOver)
	}
}

func (m *model) stepClock() {
	d := pick(m, "step", 24*time.Hour, -24*time.Hour, 3*time.Second, -time.Minute)
	m.commit(m.anyReplica(), func(tx *Tx) { tx.Shift(d) })
	m.now = m.now.Add(d)
}

// upset does one of the things that are rare in a cluster's life.
func (m *model) upset() {
	pick(m, "upset", m.cancel, m.probe, m.stepClock, m.reportLate, m.cutOrMend,
		func() { m.restart(pick(m, "which", 0, 1), m.maybe("retires")) },
		func() { m.release(m.anyID()) },
	)()
}

// finish leaves one replica and a working Proxmox. The jobs must then end one after another, and not by running out of time.
func (m *model) finish() {
	m.restart(0, false)
	m.restart(1, false)
	for rounds := 3*len(m.where((*call).unfinished)) + 2; len(m.where((*call).unfinished)) > 0; rounds-- {
		m.require(rounds > 0, "%d jobs are stuck", len(m.where((*call).unfinished)))
		m.wait(30*time.Second, m.replicas[0])
		m.probe()
		for _, c := range m.lockedOut() {
			m.witness(c)
		}
		for _, c := range m.attended() {
			m.conclude(c, Result{Outcome: job.Succeeded})
		}
	}
	m.commit(m.replicas[0], func(tx *Tx) {
		for id := firstID; id <= lastID; id++ {
			tx.IDs().ForgetVolume(id, func(string) bool { return true }) // Nothing else may be for ever.
		}
	})
	m.wait(48*time.Hour, m.replicas[0])

	for key := range m.state.Records() {
		family, _, _ := strings.Cut(key, "/")
		m.require(slices.Contains([]string{"used", "occupied", "cursor", "refusals", "totals", SteppedKey}, family), "%s stays for ever", key)
		m.state.Put(key, nil)
	}
	m.state.locks.ForgetTouched()
	empty := NewState()
	same := reflect.DeepEqual(m.state.jobs, empty.jobs) && reflect.DeepEqual(m.state.ids, empty.ids) && reflect.DeepEqual(m.state.locks, empty.locks)
	m.require(same, "an index outlives its record: %+v", m.state)
}

// Another seed: go test ./internal/core -run Sequence -rapid.seed 7 -rapid.checks 5000
func TestAnySequenceOfEventsKeepsEveryLimitAndEveryJobEnds(t *testing.T) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.steps": "120", "rapid.nofailfile": "true"} {
		if !given[name] {
			require.NoError(t, flag.Set(name, value))
		}
	}
	met := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		m := &model{
			world: newWorld(), t: t, met: met, replicas: [2]string{"a", "b"}, cutOff: map[string]bool{}, heard: map[string]time.Duration{},
			guests: map[int]bool{100: true, 101: true, 102: true, 103: true}, ownsVolume: map[int]bool{}, promised: map[int]promise{},
			withheldUntil: map[int]time.Duration{}, checking: map[callerID]period{},
			nodeDown: map[string]bool{}, obstacles: map[job.Lock]obstacle{}, measured: map[job.Lane]bool{}, served: map[callerLane]time.Duration{},
		}
		m.policy.Copies, m.policy.GuestWait = modelCaps, modelGuestWait
		actions := map[string]func(*rapid.T){}
		for name, action := range map[string]func(){
			"advance": m.advance, "advance again": m.advance, "advance once more": m.advance, "answer": m.answer,
			"ask":    func() { pick(m, "how", m.checkID, m.askForID)() },
			"unlock": func() { pick(m, "how", m.witness, m.renewTicket)(pick(m, "job", m.lockedOut()...)) },
			"submit": func() { m.submit(m.anyShape()) }, "submit similar": m.submitSimilar, "upset": m.upset,
			"wait": func() { m.wait(pick(m, "time", someWaits...), m.anyReplica()) },
		} {
			actions[name] = func(*rapid.T) { action() }
		}
		t.Repeat(actions)
		m.finish()
	})
	if testing.Short() { // Then rapid makes a fifth of the runs, which need not reach everything.
		return
	}
	for _, situation := range []string{
		"waits for node", "waits for guest", "waits for source", "waits for copy", "waits for storage", "waits for room", "waits for worker",
		"held as no-quorum", "held as guest-locked", "held as contended", "held as full",
		"held as reserved", "held as destroyed", "held as failed", "held as created", "held as volumes",
		"held as lost-claim", "held as remembers", "held as got-error", "held as checking", "held as node-down",
		"two at a storage's lock", "two callers want one turn", "a call with no task goes ahead", "a ticket is renewed",
		"a locked-out job is seen to end", "step 2", "step 3",
		"a stop overtakes a start", "a call passes another caller's",
		"joined", "retried", "taken-over", "released",
	} {
		require.True(t, met[situation], "no run came to this: %s", situation)
	}
}
