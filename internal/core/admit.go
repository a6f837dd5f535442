package core

import (
	"fmt"
	"slices"
	"time"
)

// Application is a checked request that wants to become a job.
type Application struct {
	Job Job
	// Exists is Proxmox's word, at the time Asked, on an ID that the job claims.
	Exists bool
	Asked  time.Time
	// Patient is set once the applicant has waited out a TwinError.
	Patient bool
}

// TwinError means that an equal request is held by another replica. If that one
// has died this is the client's repeat, and if not it is a conflict. Wait until
// Settled, and apply again.
type TwinError struct {
	Job, Holder string
	Lease       time.Time
}

func (TwinError) Error() string { return "an equal request is held by another replica" }

// Settled reports whether the twin's holder has shown itself alive or dead.
func (e TwinError) Settled(v View) bool {
	twin := v.Job(e.Job)
	return twin == nil || twin.Holder != e.Holder || v.LeaseEnd(e.Holder).After(e.Lease)
}

// Admit queues a job, held by this replica. It returns another job instead if
// the request repeats that one.
func (tx *Tx) Admit(a Application) (*Job, error) {
	j := a.Job
	if same := tx.Job(j.ID); same != nil {
		return same, nil
	}
	var repeated *Job
	var err error
	switch {
	case j.Claims:
		repeated, err = tx.contest(a)
	case j.Destroys:
		repeated, err = tx.pendingDestroy(&j), tx.CheckGuard(j.VMID, j.Caller, j.Origin)
	}
	if err != nil {
		return nil, err
	}
	if repeated != nil {
		return tx.join(*repeated), nil
	}
	if tx.state.unfinished >= tx.Policy.QueueLength || tx.state.bytes+len(j.Request) > tx.Policy.QueueBytes {
		tx.report(JobRefused, j.Caller, j.VMID, "the queue is full")
		return nil, RefusalError(fmt.Sprintf("the queue is full, with %d jobs", tx.state.unfinished))
	}

	j.State, j.Holder, j.Round, j.Name = Queued, tx.Replica, tx.round(&j), clip(j.Name)
	j.Created, j.QueuedAt = later(tx.Now, tx.state.arrival.Add(time.Nanosecond)), tx.Now
	tx.reportJob(JobQueued, tx.save(j), "")
	switch {
	case j.Claims:
		tx.claim(&j, a.Exists)
	case j.Destroys:
		tx.condemn(&j)
	}
	return tx.Job(j.ID), nil
}

// contest decides whether a job may claim its ID.
func (tx *Tx) contest(a Application) (repeated *Job, err error) {
	j := &a.Job
	rival, h := tx.Claim(j.VMID), tx.Hold(j.VMID)
	exists := a.Exists || tx.createdSince(j.VMID, a.Asked) != nil
	if rival == nil && exists && h != nil && h.Kind == Created {
		rival = tx.Job(h.Job)
	}
	if rival != nil && rival.Caller == j.Caller && rival.Digest == j.Digest {
		if rival.Unanswered {
			return rival, nil
		}
		if rival.Holder != "" && rival.Holder != tx.Replica && !a.Patient {
			return nil, TwinError{Job: rival.ID, Holder: rival.Holder, Lease: tx.LeaseEnd(rival.Holder)}
		}
	}
	switch {
	case rival != nil && !rival.Finished():
		return nil, tx.refuse(j, rival.Caller, "another request is creating it")
	case exists && j.Overwrites:
		return nil, nil
	case exists:
		tx.markUsed(j.VMID)
		winner := ""
		if rival != nil {
			winner = rival.Caller
		}
		return nil, tx.refuse(j, winner, "a guest has this ID")
	case h.Reserved() && h.Caller != j.Caller && tx.Now.Sub(h.Since) < tx.Policy.CheckFor:
		return nil, tx.refuse(j, h.Caller, "it is reserved for another caller")
	}
	return nil, nil
}

// claim clears the way for a new guest: nothing meant for the ID's last one may hit it.
func (tx *Tx) claim(j *Job, exists bool) {
	tx.markUsed(j.VMID)
	tx.guardHeir(j)
	if tx.Hold(j.VMID).Reserved() { // It is used now, and no longer counts against the caller's limit.
		tx.remove(holdKey(j.VMID))
	}
	for _, old := range slices.Clone(tx.state.byGuest[j.VMID]) {
		if !exists && old.ID != j.ID && old.GuestType != "" && old.State == Queued {
			tx.fail(*old, ByGuest, "the guest is gone, and its ID has a new owner")
		}
	}
}

func (tx *Tx) pendingDestroy(j *Job) *Job {
	for _, other := range tx.state.byGuest[j.VMID] {
		same := other.Identity == j.Identity || other.Identity == "" || j.Identity == ""
		if other.Destroys && other.Caller == j.Caller && same {
			return other
		}
	}
	return nil
}

// condemn withholds the ID from the start, since the guest vanishes before
// pvegate sees its destroy end. It also calls off the making of that guest.
func (tx *Tx) condemn(j *Job) {
	tx.markUsed(j.VMID)
	tx.hold(Hold{VMID: j.VMID, Kind: Destroyed, Caller: j.Caller, Client: j.Client, Job: j.ID}, 0)
	if making := tx.Claim(j.VMID); making != nil && making.Caller == j.Caller && making.GuestType == j.GuestType {
		tx.Cancel(making.ID, "cancelled, because its owner destroyed the guest")
	}
}

func (tx *Tx) join(j Job) *Job {
	j.Unanswered = false
	tx.reportJob(JobJoined, tx.save(j), "the request repeats this job")
	return tx.Promise(j.ID)
}
