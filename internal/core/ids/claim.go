package ids

import (
	"fmt"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
)

// Claim is a job's request to make a guest with an ID.
type Claim struct {
	Job *job.Job
	// Exists is what Proxmox said of the ID, at the time Asked.
	Exists bool
	Asked  time.Time
}

func (v View) hasGuest(c Claim) bool {
	return c.Exists || v.createdSince(c.Job.Asked.VMID, c.Asked, Created, Outgoing) != nil
}

// Rival returns the job that is making the ID's guest, or that has just made it, or nil.
func (v View) Rival(c Claim) *job.Job {
	rival := v.jobs.Claim(c.Job.Asked.VMID)
	if made := v.OnID(c.Job.Asked.VMID, Created); rival == nil && made != nil && v.hasGuest(c) {
		return v.jobs.Job(made.Job)
	}
	return rival
}

// Contest returns nil if the job may have its ID.
func (tx *Tx) Contest(c Claim) error {
	j, vmid, caller := c.Job, c.Job.Asked.VMID, c.Job.Asked.Caller
	rival, reservation, exists := tx.Rival(c), tx.OnID(vmid, Reserved), tx.hasGuest(c)
	if rival != nil && rival.Asked.Caller == caller && rival.StandsStill() { // The new request takes its place.
		rival = nil
	}
	winner := ""
	if rival != nil {
		winner = rival.Asked.Caller
	}
	switch rule := tx.Policy.StrictRule(vmid, caller); {
	case rival != nil && !rival.Finished():
		return tx.refuseClaim(j, winner, "another request is creating it")
	case exists && j.Asked.Effect == job.Replaces:
	case exists && !tx.IsRemoving(j):
		tx.sawGuest(vmid)
		return tx.refuseClaim(j, winner, "a guest has this ID")
	case rule != "":
		return tx.forbidClaim(j, rule)
	case tx.Policy.NoReuse && tx.Occupied(vmid):
		return tx.forbidClaim(j, fmt.Sprintf("it has had a guest, and reuse-after is never; `pvegate release %d` allows it once", vmid))
	case reservation != nil && reservation.Caller != caller && tx.Now.Sub(reservation.Since) < tx.Policy.CheckFor:
		return tx.refuseClaim(j, reservation.Caller, "it is reserved for another caller")
	}
	return nil
}

// IsRemoving reports whether the last job for j's ID is a removal by the same caller, whose client has been given a task ID.
func (v View) IsRemoving(j *job.Job) bool {
	for _, last := range slices.Backward(v.jobs.Writes(j.Asked.VMID)) {
		if !last.Asked.Emergency { // A stop skips the queue, so it does not count.
			return last.Asked.Effect == job.Removes && last.Asked.Caller == j.Asked.Caller && last.Reply.HasTask()
		}
	}
	return false
}

// BeginClaim gives an ID to a job that has been admitted.
func (tx *Tx) BeginClaim(j *job.Job) {
	tx.markUsed(j.Asked.VMID)
	tx.guardNewGuest(j)
	tx.liftWhere(j.Asked.VMID, func(h *Hold) bool { return h.Reason == Reserved || h.Reason == Checking })
}

// EndClaim updates the ID's holds when a job that was to make a guest ends.
func (tx *Tx) EndClaim(j *job.Job) {
	vmid := j.Asked.VMID
	mayHaveMadeIt := j.State == job.Done || j.End.Outcome == job.FailedInProxmox || j.End.Outcome == job.OutcomeUnknown
	if j.Asked.Effect == job.Makes && !mayHaveMadeIt {
		tx.TurnedAway(j)
	}
	if j.State == job.Done { // The ID's volumes now have a guest.
		tx.sawGuest(vmid)
		tx.liftWhere(vmid, func(h *Hold) bool { return h.Reason == OwnsVolume })
	}
	outgoing := slices.ContainsFunc(tx.jobs.Writes(vmid), func(d *job.Job) bool { return d.Asked.Effect == job.Removes })
	switch {
	case outgoing && j.State == job.Done:
		tx.hold(Hold{VMID: vmid, Reason: Outgoing}, tx.Policy.CreatedFor)
	case outgoing: // That removal keeps the ID withheld.
	case j.State == job.Done:
		tx.hold(leftBy(j, Created), tx.Policy.CreatedFor)
	case j.Asked.Effect == job.Makes && (j.Reply.HasTask() || j.End.Outcome == job.OutcomeUnknown):
		tx.withhold(leftBy(j, Abandoned), tx.Policy.FailedFor)
	}
}

// Bypassed returns the error for a job whose ID was taken outside pvegate. A program that already has a task ID
// may think that the guest is its own and delete it much later, so a guard is set.
func (tx *Tx) Bypassed(j *job.Job) error {
	if j.Reply.HasTask() && !tx.Policy.Client(j.Asked.Client).Person {
		tx.guard(Hold{VMID: j.Asked.VMID, Reason: Remembers, Caller: j.Asked.Caller, Detail: j.Asked.Client}, tx.Policy.FailedFor)
	} else {
		tx.guardWinner(j, "")
	}
	return tx.conflict(j, "someone took the ID without going through pvegate")
}

// BeginRemoval withholds an ID as soon as its guest's removal is admitted, since the guest vanishes before the task is seen to end.
func (tx *Tx) BeginRemoval(j *job.Job) {
	vmid := j.Asked.VMID
	tx.markUsed(vmid)
	if tx.jobs.Claim(vmid) == nil {
		tx.sawGuest(vmid)
	}
	if made := tx.OnID(vmid, Created); made != nil {
		tx.keep(Hold{VMID: vmid, Reason: Outgoing, Since: made.Since, Until: made.Until})
	}
	tx.hold(leftBy(j, Destroyed), 0)
}

// EndRemoval updates the ID's holds when a job that was to remove a guest ends.
func (tx *Tx) EndRemoval(j *job.Job) {
	vmid := j.Asked.VMID
	gone := j.State == job.Done || j.End.Outcome == job.OutcomeUnknown || j.End.Outcome == job.GuestGone
	if gone {
		tx.sawNoGuest(vmid)
		tx.liftWhere(vmid, func(h *Hold) bool { return h.Reason == Outgoing })
	}
	switch h := tx.OnID(vmid, Destroyed); {
	case h == nil && j.State == job.Done && tx.Now.Sub(j.Asked.At) >= tx.Policy.DestroyedFor && tx.Available(vmid):
		tx.withhold(leftBy(j, Destroyed), tx.Policy.DestroyedFor) // The job has outlasted what an earlier removal withheld.
	case h == nil: // The ID has been let go, or claimed again.
	case gone:
		tx.lift(h)
		ended := leftBy(j, Destroyed)
		ended.Checked, ended.Conn, ended.Seen = h.Checked, h.Conn, h.Seen // Its owner may have begun to let go.
		tx.withhold(ended, tx.Policy.DestroyedFor)
	case h.Job == j.ID:
		tx.lift(h)
		for _, other := range tx.jobs.Writes(vmid) {
			if other.Asked.Effect == job.Removes { // It may yet succeed.
				tx.hold(leftBy(other, Destroyed), 0)
			}
		}
	}
}

// Upkeep lifts holds left by removals that have ended. A restored store can bring them back, and they never expire.
func (tx *Tx) Upkeep() {
	for h := range holds.Values(tx.records) {
		if h.Reason != Destroyed || !h.Until.IsZero() {
			continue
		}
		if j := tx.jobs.Job(h.Job); j == nil || j.Finished() {
			tx.lift(h)
		}
	}
}

func leftBy(j *job.Job, reason Reason) Hold {
	return Hold{VMID: j.Asked.VMID, Reason: reason, Caller: j.Asked.Caller, Client: j.Asked.Client, Job: j.ID}
}
