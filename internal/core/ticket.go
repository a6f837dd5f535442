package core

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// Reseal replaces an unfinished job's payloads with ones that have a newer credential, whose digest is login. A
// job that was locked out is watched again. It does nothing unless the job's current digest equals was.
func (tx *Tx) Reseal(id, was, login string, sealed [][]byte) {
	j := tx.Job(id)
	if j == nil || j.Finished() || j.Asked.Login != was {
		return
	}
	renewed := *j
	renewed.Asked.Login, renewed.Steps = login, slices.Clone(j.Steps)
	for i := range renewed.Steps {
		renewed.Steps[i].Sealed = sealed[i]
	}
	if j.Attempt.Phase == job.LockedOut {
		renewed.Attempt.Phase = job.Silent
	}
	tx.save(renewed)
}

// SawEnd ends the step of a job that is locked out, once someone else has read how its task ended. It is not repeated: its credential is dead.
func (tx *Tx) SawEnd(id, task, exit string) {
	j := tx.Job(id)
	switch {
	case j == nil || j.Attempt.Phase != job.LockedOut || j.Task() != task:
	case pve.Succeeded(exit):
		tx.end(*j, job.Succeeded, exit)
	default:
		tx.end(*j, job.FailedInProxmox, exit)
	}
}

// maxWitnesses bounds the reads that one locked-out job can cause.
const maxWitnesses = 8

// Witnesses returns a few of the queued jobs that wait for the guest of a job which is locked
// out, each with another credential. One of those may be able to read how that job's task ended.
func (v View) Witnesses(lockedOut *job.Job) (witnesses []*job.Job) {
	if lockedOut.Attempt.Phase != job.LockedOut {
		return nil
	}
	tried := map[string]bool{lockedOut.Asked.Login: true}
	for _, vmid := range lockedOut.Guests() {
		for _, j := range v.Locks().Line(job.GuestLock(vmid)) {
			if j.State == job.Queued && !tried[j.Asked.Login] && len(witnesses) < maxWitnesses {
				tried[j.Asked.Login], witnesses = true, append(witnesses, j)
			}
		}
	}
	return witnesses
}

// OnOtherLogins returns a caller's unfinished jobs whose credential is not the one with this digest.
func (v View) OnOtherLogins(caller, login string) (others []*job.Job) {
	if v.state.jobs.callerUse[caller].jobs == 0 {
		return nil
	}
	for j := range v.Jobs() {
		if j.Asked.Caller == caller && !j.Finished() && j.Asked.Login != login {
			others = append(others, j)
		}
	}
	return others
}
