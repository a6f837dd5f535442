package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// Application is a checked request that wants to become a job.
type Application struct {
	Job Job
	// Exists is Proxmox's word, at the time Asked, on an ID that the job claims.
	Exists bool
	Asked  time.Time
	// Waited is set once the applicant has waited out a TwinError.
	Waited bool
	// CanWait asks for a NoPlaceError in place of a refusal.
	CanWait bool
	// MayBeRerun means that the client makes a guest only if it finds none of that name.
	MayBeRerun bool
}

// RefusalError says which limit or guard stands in a request's way.
type RefusalError string

func (e RefusalError) Error() string { return string(e) }

// ErrWouldWait refuses an Immediate job that cannot start at once.
var ErrWouldWait = errors.New("the call would have to wait")

// smallRequest is the size up to which an Immediate job is admitted though the queue is full. There is at most one for each guest.
const smallRequest = 16 << 10

// NotYetError is an error on which the applicant waits until Settled, and applies again.
type NotYetError interface {
	error
	Settled(View) bool
}

// TwinError means that the client of an equal request waits at another replica. If
// that one has died this is the same client trying again, and if not it is a conflict.
type TwinError struct {
	Job, Replica string
	Lease        time.Time
}

func (TwinError) Error() string { return "an equal request waits at another replica" }

// Settled reports whether that replica has shown itself alive or dead.
func (e TwinError) Settled(v View) bool {
	twin := v.Job(e.Job)
	return twin == nil || twin.WaitsAt != e.Replica || v.LeaseEnd(e.Replica).After(e.Lease)
}

// Admit queues a job, whose client waits at this replica. If the request is a duplicate
// of an earlier one, it returns that one's job instead.
func (tx *Tx) Admit(a Application) (*Job, error) {
	j := a.Job
	if same := tx.Job(j.ID); same != nil {
		return same, nil
	}
	if j.Immediate && tx.WouldWait(j) {
		return nil, ErrWouldWait
	}
	var original *Job
	var err error
	switch {
	case j.Claims():
		original, err = tx.contest(a)
	case j.Effect == Removes:
		original, err = tx.equalRemoval(&j), tx.CheckGuard(j.VMID, j.Caller, j.Client, j.Origin)
	}
	var replaced *Job
	if err == nil && original == nil && a.MayBeRerun {
		replaced, err = tx.checkRerun(&j)
	}
	if err == nil && original == nil && (!j.Immediate || len(j.Sealed) > smallRequest) {
		err = tx.checkShare(&j, a.CanWait)
	}
	if err != nil {
		return nil, err
	}
	if original != nil {
		tx.reportJob(JobJoined, original, "the request repeats this job")
		tx.Unpark(original.ID, "its client has asked for it again")
		return tx.Job(original.ID), nil
	}

	if replaced != nil {
		tx.replace(replaced, &j)
	}
	if j.GuestType != "" && !j.Emergency && (!j.Doubtful || j.Claims()) {
		tx.dropParked(j.VMID)
	}
	if tx.Claim(j.VMID) != nil { // It will meet the guest that is being made, not the one that was read.
		j.Identity = ""
	}
	j.State, j.WaitsAt, j.Name = Queued, tx.Replica, clip(j.Name)
	j.Created, j.QueuedAt = tx.arrival(&j), tx.Now
	tx.reportJob(JobQueued, tx.save(j), "")
	tx.hurryFor(&j)
	switch {
	case j.Claims():
		tx.claim(&j, a.Exists)
	case j.Effect == Removes:
		// The ID is withheld from the start, since the guest vanishes before its task is seen to end.
		if tx.markUsed(j.VMID); tx.Claim(j.VMID) == nil {
			tx.sawGuest(j.VMID)
		}
		if made := tx.OnID(j.VMID, Created); made != nil {
			tx.keep(Holder{Lock: made.Lock, Reason: Outgoing, Since: made.Since, Until: made.Until})
		}
		tx.hold(j.holder(Destroyed), 0)
	}
	return tx.Job(j.ID), nil
}

// arrival is now, but later than that of every job which j will line up behind.
// Jobs of one batch share a moment, and replicas read the clock a little apart.
func (tx *Tx) arrival(j *Job) time.Time {
	lines := [][]*Job{tx.state.queues[j.queue()]}
	for _, need := range j.Locks {
		lines = append(lines, tx.state.line(need.Lock, true), tx.state.line(need.Lock, false))
	}
	at := tx.Now
	for _, line := range lines {
		if len(line) > 0 {
			at = later(at, line[len(line)-1].Created.Add(time.Nanosecond))
		}
	}
	return at
}

// checkShare gives one caller at most three quarters of the places and half
// of the bytes that the others leave, so that the queue is never full for a newcomer. A user
// can make any number of tokens, so together they have a share too, which is a little larger.
func (tx *Tx) checkShare(j *Job, canWait bool) error {
	all, own, size := tx.state.queueUse, tx.state.callerUse[j.Caller], len(j.Sealed)
	places, bytes := tx.Policy.QueueLength-all.jobs+own.jobs, tx.Policy.QueueBytes-all.bytes+own.bytes
	user := tx.state.userUse[pve.UserOf(j.Caller)]
	why := ""
	switch hasPlace, team := tx.hasPlace(j), tx.Policy.TeamOf(j.Caller); {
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
	tx.report(JobRefused, j.Caller, j.VMID, why)
	return RefusalError(why)
}

// contest decides whether a job may claim its ID.
func (tx *Tx) contest(a Application) (original *Job, err error) {
	j := &a.Job
	rival, reservation := tx.Claim(j.VMID), tx.OnID(j.VMID, Reserved)
	exists := a.Exists || tx.createdSince(j.VMID, a.Asked, Created, Outgoing) != nil
	if made := tx.OnID(j.VMID, Created); rival == nil && exists && made != nil {
		rival = tx.Job(made.Job)
	}
	if rival != nil && rival.Caller == j.Caller && rival.Digest == j.Digest {
		if rival.Unanswered || (rival.GivenUp && a.MayBeRerun) {
			return rival, nil
		}
		if rival.WaitsAt != "" && rival.WaitsAt != tx.Replica && !a.Waited {
			return nil, TwinError{Job: rival.ID, Replica: rival.WaitsAt, Lease: tx.LeaseEnd(rival.WaitsAt)}
		}
	}
	if rival != nil && rival.Caller == j.Caller && rival.standsStill() { // The new request takes its place.
		rival = nil
	}
	winner := ""
	if rival != nil {
		winner = rival.Caller
	}
	switch rule := tx.Policy.strictRule(j.VMID, j.Caller); {
	case rival != nil && !rival.Finished():
		return nil, tx.refuseClaim(j, winner, "another request is creating it")
	case exists && j.Effect == Replaces:
	case exists && !tx.isRemoving(j):
		tx.sawGuest(j.VMID)
		return nil, tx.refuseClaim(j, winner, "a guest has this ID")
	case rule != "":
		return nil, tx.forbidClaim(j, rule)
	case tx.Policy.NoReuse && tx.Occupied(j.VMID):
		return nil, tx.forbidClaim(j, fmt.Sprintf("it has had a guest, and reuse-after is never; `pvegate release %d` allows it once", j.VMID))
	case reservation != nil && reservation.Caller != j.Caller && tx.Now.Sub(reservation.Since) < tx.Policy.CheckFor:
		return nil, tx.refuseClaim(j, reservation.Caller, "it is reserved for another caller")
	}
	return nil, nil
}

// isRemoving reports whether the last job for j's ID is a removal by the same caller, whose client has been given a task ID.
func (v View) isRemoving(j *Job) bool {
	writes := v.writesInOrder(j.VMID)
	if len(writes) == 0 {
		return false
	}
	last := writes[len(writes)-1]
	return last.Effect == Removes && last.Caller == j.Caller && last.TaskID != ""
}

// writesInOrder is Writes without the stops, which take no place in the line.
func (v View) writesInOrder(vmid int) []*Job {
	return slices.DeleteFunc(v.Writes(vmid), func(j *Job) bool { return j.Emergency })
}

// claim clears the way for a new guest: nothing meant for the ID's last one may hit it.
func (tx *Tx) claim(j *Job, exists bool) {
	tx.markUsed(j.VMID)
	tx.guardNewGuest(j)
	tx.liftWhere(j.VMID, func(h *Holder) bool { return h.Reason == Reserved || h.Reason == Checking })
	for _, old := range tx.Writes(j.VMID) {
		if !exists && old.ID != j.ID && tx.Job(old.ID).State == Queued {
			tx.fail(*old, ByGuest, "the guest is gone, and its ID has a new owner")
		}
	}
}

// equalRemoval finds the pending job of which j is a duplicate. One with other parameters is
// none: joining it would lose them.
func (tx *Tx) equalRemoval(j *Job) *Job {
	for _, other := range slices.Backward(tx.writesInOrder(j.VMID)) {
		sameGuest := other.Identity == j.Identity || other.Identity == "" || j.Identity == ""
		if other.Effect != Removes { // A removal before it meets another guest, or the same in another state.
			break
		} else if other.Digest == j.Digest && sameGuest {
			return other
		}
	}
	return nil
}

// CallOff cancels the making of a guest that its owner has since asked to remove, and
// all that was queued for it in between. It follows Admit in a commit of its own,
// because an admission that was answered with an error must have no effect.
func (tx *Tx) CallOff(removal *Job) {
	making := tx.Claim(removal.VMID)
	if making == nil || removal.Doubtful || making.Caller != removal.Caller || making.GuestType != removal.GuestType || byArrival(removal, making) < 0 {
		return
	}
	copies := tx.state.line(GuestLock(removal.VMID), false)
	if len(copies) > 0 || slices.ContainsFunc(tx.Writes(removal.VMID), func(j *Job) bool { return j.Lasting }) {
		return // The guest is needed first, so everything runs in order.
	}
	for _, j := range slices.Backward(tx.Writes(removal.VMID)) {
		if j == making || (making.State == Queued && making.Effect == Makes && j.Effect != Removes && byArrival(making, j) < 0) {
			tx.Cancel(j.ID, "cancelled, because its owner destroyed the guest")
		}
	}
}
