package core

import "slices"

// fail ends a job for a reason of pvegate's own.
func (tx *Tx) fail(j Job, cause Cause, why string) { tx.end(j, cause, "pvegate: "+why) }

// end finishes a job, as done if there is no cause. That frees its locks and erases its secrets.
func (tx *Tx) end(j Job, cause Cause, exit string) {
	if cause == "" && j.TaskID == "" && j.TurnWait == 0 { // No task was found, but its client expects one.
		j.TaskID = j.IDToIssue
	}
	j.Waited = j.Wait(tx.Now)
	j.State, j.Cause, j.Exit, j.Ended = Done, cause, clip(exit), tx.Now
	decision := JobDone
	if cause != "" {
		j.State, decision = Failed, JobFailed
	}
	if (cause == ByProxmox || cause == ByBypass) && j.TaskID == "" && len(j.Tasks) == 0 {
		j.Slot = tx.nextSlot(j.Caller)
	}
	asLinedUp := j
	j.Sealed, j.Borrowed, j.Login, j.Locks, j.Owner, j.Phase, j.Parked = nil, nil, "", nil, "", Copying, false
	tx.reportJob(decision, tx.save(j), j.Exit)
	if j.Count > 0 && (cause == "" || cause == ByUnknown) {
		tx.Overtook(&asLinedUp)
	}
	switch {
	case j.Claims():
		tx.endClaim(&j)
	case j.Effect == Removes:
		tx.endRemoval(&j)
	}
}

func (tx *Tx) endClaim(j *Job) {
	if j.Effect == Makes && j.State == Failed && j.Cause != ByProxmox && j.Cause != ByUnknown { // Those two may have left it a guest.
		tx.TurnedAway(j)
	}
	if j.State == Done { // The ID's volumes now have a guest.
		tx.sawGuest(j.VMID)
		tx.liftWhere(j.VMID, func(h *Holder) bool { return h.Reason == OwnsVolume })
	}
	outgoing := slices.ContainsFunc(tx.Writes(j.VMID), func(d *Job) bool { return d.Effect == Removes })
	if outgoing && j.State == Done {
		tx.hold(Holder{Lock: IDLock(j.VMID), Reason: Outgoing}, tx.Policy.CreatedFor)
	}
	removals := slices.DeleteFunc(tx.Writes(j.VMID), func(d *Job) bool {
		return d.Effect != Removes || d.State != Queued || d.Caller != j.Caller || byArrival(d, j) < 0
	})
	switch {
	case len(removals) > 0:
		// If no guest was made, a removal has nothing to do and must not hit another's.
		// But a task that failed may have left one.
		if j.State == Done || j.Effect == Replaces || j.Cause == ByUnknown || (j.Cause == ByProxmox && len(j.Tasks) > 0) {
			return
		}
		for _, d := range removals {
			spared := *d
			spared.note("the guest was never created, so there is nothing to destroy")
			tx.end(spared, "", "OK")
		}
	case outgoing: // That removal keeps the ID withheld.
	case j.State == Done:
		tx.hold(j.holder(Created), tx.Policy.CreatedFor)
	case j.Effect == Makes && (j.TaskID != "" || j.Cause == ByUnknown):
		tx.withhold(j.holder(Abandoned), tx.Policy.FailedFor)
	}
}

func (tx *Tx) endRemoval(j *Job) {
	gone := j.State == Done || j.Cause == ByUnknown || j.Cause == ByAbsence
	if gone {
		tx.sawNoGuest(j.VMID)
		tx.liftWhere(j.VMID, func(h *Holder) bool { return h.Reason == Outgoing })
	}
	switch h := tx.OnID(j.VMID, Destroyed); {
	case h == nil && j.State == Done && tx.Now.Sub(j.Created) >= tx.Policy.DestroyedFor && tx.Available(j.VMID):
		tx.withhold(j.holder(Destroyed), tx.Policy.DestroyedFor) // It has outlasted what an earlier removal withheld.
	case h == nil: // Already let go, or claimed again.
	case gone:
		tx.Lift(h)
		ended := j.holder(Destroyed)
		ended.Checked, ended.Conn, ended.Seen = h.Checked, h.Conn, h.Seen // Its owner may have begun to let go.
		tx.withhold(ended, tx.Policy.DestroyedFor)
	case h.Job == j.ID:
		tx.Lift(h)
		for _, other := range tx.Writes(j.VMID) {
			if other.Effect == Removes { // It may yet succeed.
				tx.hold(other.holder(Destroyed), 0)
			}
		}
	}
}

// holder describes what a job leaves on its ID.
func (j *Job) holder(reason Reason) Holder {
	return Holder{Lock: IDLock(j.VMID), Reason: reason, Caller: j.Caller, Client: j.Client, Job: j.ID}
}

// Abort ends a job whose attempt met a fault in pvegate itself. It keeps nothing
// that the attempt brought, since that may be what the store refused.
func (tx *Tx) Abort(run Run) {
	tx.step(run, func(j Job) {
		tx.fail(j, ByUnknown, "outcome unknown: an internal error stopped this job; pvegate's log has the details")
	})
}
