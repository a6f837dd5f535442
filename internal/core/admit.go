package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
)

// Application is a checked request that wants to become a job.
type Application struct {
	Job job.Job
	// Exists is whether the ID that the job claims was in use when Proxmox was asked, at the time Asked.
	Exists bool
	Asked  time.Time
	// Waited is set if the request has already waited once on a NotYetError.
	Waited bool
	// CanWait asks for a NoPlaceError in place of a refusal.
	CanWait bool
	// MayBeRerun means that the client makes a guest only if it finds none of that name.
	MayBeRerun bool
	// Joins means that an equal call which is sent later does this one's work too.
	Joins bool
}

// ErrWouldWait refuses an Immediate job that cannot start at once.
var ErrWouldWait = errors.New("the call would have to wait")

// smallRequest is the size up to which an Immediate job is admitted though the queue is full. There is at most one for each guest.
const smallRequest = 16 << 10

// Admit queues a job, whose client waits at this replica. If the request is a duplicate
// of an earlier one, it returns that one's job instead.
func (tx *Tx) Admit(a Application) (*job.Job, error) {
	j := a.Job
	if same := tx.Job(j.ID); same != nil {
		return same, nil
	}
	if j.Asked.Immediate && tx.Table().WouldWait(j) {
		return nil, ErrWouldWait
	}
	var original *job.Job
	var err error
	switch {
	case j.Claims():
		original, err = tx.contest(a)
	case j.Asked.Effect == job.Removes:
		original, err = tx.equalRemoval(&j), tx.IDs().CheckGuard(j.Asked.VMID, j.Asked.Caller, j.Asked.Client, j.Asked.Origin)
	case a.Joins:
		original = tx.joinUnsent(&j)
	}
	var replaced *job.Job
	if err == nil && original == nil && a.MayBeRerun {
		replaced, err = tx.checkRerun(&j)
	}
	if err == nil && original == nil && (!j.Asked.Immediate || j.Size() > smallRequest) {
		err = tx.checkShare(&j, a.CanWait)
	}
	if err != nil {
		return nil, err
	}
	if original != nil {
		tx.reportJob(event.JobJoined, original, "the request repeats this job")
		tx.Unpark(original.ID, "its client has asked for it again")
		return tx.Job(original.ID), nil
	}

	if replaced != nil {
		tx.replace(replaced, &j)
	}
	if j.Asked.GuestType != "" && !j.Asked.Emergency && (!j.Asked.Doubtful || j.Claims()) {
		tx.dropParked(j.Asked.VMID)
	}
	if tx.Locks().Claim(j.Asked.VMID) != nil { // The call is for the guest being made, so the identity that was read is out of date.
		j.Asked.Identity = ""
	}
	if a.Exists && j.Asked.Effect == job.Makes { // It counts on a removal that may yet fail.
		j.Asked.Doubtful = true
	}
	j.State, j.Reply.WaitsAt, j.Asked.Name = job.Queued, tx.Replica, job.Clip(j.Asked.Name)
	j.Asked.At, j.Waiting.Since = tx.Locks().Arrival(&j), tx.Now
	tx.reportJob(event.JobQueued, tx.save(j), "")
	tx.Hurry(tx.Locks().ToHurryFor(&j))
	switch {
	case j.Claims():
		tx.claim(&j, a.Exists)
	case j.Asked.Effect == job.Removes:
		tx.IDs().BeginRemoval(&j)
	}
	return tx.Job(j.ID), nil
}

// checkShare keeps room in the queue for newcomers. A caller may use 3/4 of the places and half of the bytes
// that others leave free. A user can make any number of tokens, so a user and its tokens together have a limit
// too: 7/8 of the places and 3/4 of the bytes.
func (tx *Tx) checkShare(j *job.Job, canWait bool) error {
	all, own, size := tx.state.jobs.queueUse, tx.state.jobs.callerUse[j.Asked.Caller], j.Size()
	places, bytes := tx.Policy.QueueLength-all.jobs+own.jobs, tx.Policy.QueueBytes-all.bytes+own.bytes
	user := tx.state.jobs.userUse[pve.UserOf(j.Asked.Caller)]
	why := ""
	switch hasPlace, team := tx.Locks().HasPlace(j), tx.Policy.TeamOf(j.Asked.Caller); {
	case !hasPlace && canWait:
		return NoPlaceError{j}
	case !hasPlace:
		why = fmt.Sprintf("the queue is full for %s, whose max-queued is %d", team.Name, team.MaxQueued)
	case all.jobs >= tx.Policy.QueueLength || all.bytes+size > tx.Policy.QueueBytes:
		why = fmt.Sprintf("the queue is full, with %d jobs", all.jobs)
	case own.jobs > 0 && (4*(own.jobs+1) > 3*places || 2*(own.bytes+size) > bytes):
		why = fmt.Sprintf("the queue is full for this caller, with %d of its jobs", own.jobs)
	case user.jobs > own.jobs && (8*(user.jobs+1) > 7*(places-own.jobs+user.jobs) || 4*(user.bytes+size) > 3*(bytes-own.bytes+user.bytes)):
		why = fmt.Sprintf("the queue is full for this user, with %d jobs of its tokens", user.jobs)
	default:
		return nil
	}
	tx.Events.Add(event.JobRefused, j.Asked.Caller, j.Asked.VMID, why)
	return limits.RefusalError(why)
}

// contest decides whether a job may claim its ID. If the request repeats one whose client never got an answer, it returns that one's job.
func (tx *Tx) contest(a Application) (original *job.Job, err error) {
	claim := ids.Claim{Job: &a.Job, Exists: a.Exists, Asked: a.Asked}
	if rival := tx.IDs().Rival(claim); rival != nil && rival.Asked.Caller == a.Job.Asked.Caller && rival.Asked.Digest == a.Job.Asked.Digest {
		if rival.Reply.Unanswered || (rival.Reply.GivenUp && a.MayBeRerun) {
			return rival, nil
		}
		if at := rival.Reply.WaitsAt; at != "" && at != tx.Replica && !a.Waited {
			return nil, TwinError{Job: rival.ID, Replica: at, Lease: tx.LeaseEnd(at)}
		}
	}
	if making := tx.Locks().Claim(a.Job.Asked.VMID); making != nil && tx.IDs().IsRemoving(&a.Job) && !a.Waited {
		return nil, OutgoingError{Job: making.ID}
	}
	return nil, tx.IDs().Contest(claim)
}

// claim gives the job its ID. If the ID's previous guest is gone, the jobs still queued for that guest fail.
func (tx *Tx) claim(j *job.Job, exists bool) {
	tx.IDs().BeginClaim(j)
	for _, old := range tx.Locks().Writes(j.Asked.VMID) {
		if !exists && old.ID != j.ID && tx.Job(old.ID).State == job.Queued {
			tx.fail(*old, job.GuestChanged, "the guest is gone, and its ID has a new owner")
		}
	}
}
