package core

import (
	"slices"
	"time"
)

// fail ends a job for a reason of pvegate's own.
func (tx *Tx) fail(j Job, cause Cause, why string) { tx.end(j, cause, "pvegate: "+why) }

// end finishes a job, as done if there is no cause, and erases its secrets.
func (tx *Tx) end(j Job, cause Cause, exit string) {
	if cause == "" && j.Claims && j.UPID == "" { // Its task was never found, but its client expects one.
		j.UPID = j.Spare
	}
	j.Waited = j.Wait(tx.Now)
	j.State, j.Cause, j.Exit, j.Ended = Done, cause, clip(exit), tx.Now
	decision := JobDone
	if cause != "" {
		j.State, decision = Failed, JobFailed
	}
	j.Request, j.Watcher, j.Login, j.Owner, j.Turn = nil, nil, "", "", time.Time{}
	tx.reportJob(decision, tx.save(j), j.Exit)
	switch {
	case j.Claims:
		tx.endClaim(&j)
	case j.Destroys:
		tx.endDestroy(&j)
	}
}

func (tx *Tx) endClaim(j *Job) {
	hold := Hold{VMID: j.VMID, Caller: j.Caller, Client: j.Client, Job: j.ID}
	destroys := slices.DeleteFunc(slices.Clone(tx.state.byGuest[j.VMID]), func(d *Job) bool {
		return !d.Destroys || d.State != Queued || d.Caller != j.Caller
	})
	switch {
	case len(destroys) > 0:
		// If no guest was made, the destroy has nothing to do and must not hit another's.
		// But a task that failed may have left one.
		maybeMade := j.State == Done || j.Overwrites || j.Cause == ByUnknown || (j.Cause == ByProxmox && len(j.Tasks) > 0)
		if !maybeMade {
			for _, d := range destroys {
				spared := *tx.Promise(d.ID)
				spared.note("the guest was never created, so there is nothing to destroy")
				tx.end(spared, "", "OK")
			}
		}
	case j.State == Done:
		hold.Kind = Created
		tx.hold(hold, tx.Policy.CreatedFor)
	case j.Overwrites:
	case j.UPID != "" || j.Cause == ByUnknown:
		hold.Kind = Abandoned
		tx.withhold(hold, tx.Policy.FailedFor)
	}
}

func (tx *Tx) endDestroy(j *Job) {
	h := tx.Hold(j.VMID)
	switch {
	case h == nil || h.Job != j.ID: // Already let go, or taken over.
	case j.State == Done || j.Cause == ByUnknown || j.Cause == ByAbsence:
		tx.withhold(*h, tx.Policy.DestroyedFor)
	default:
		tx.remove(holdKey(j.VMID))
	}
}

func (tx *Tx) withhold(h Hold, d time.Duration) {
	tx.hold(h, d)
	tx.report(IDWithheld, h.Caller, h.VMID, "for "+d.String())
}
