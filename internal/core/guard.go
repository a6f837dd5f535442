package core

import (
	"fmt"
	"time"
)

// A guard is a holder that keeps one caller from stopping or destroying a guest
// which it takes for its own. The guest may be that of another program with the
// same credential, so Detail narrows a guard to one kind of client or one origin.

// errorFor outlasts a client's repeats of a request that got a 5xx.
const errorFor = 5 * time.Minute

func (h *Holder) guards(caller, client, origin string) bool {
	return (h.Reason == LostClaim || h.Reason == Remembers) && h.Caller == caller && (h.Detail == "" || h.Detail == client || h.Detail == origin)
}

// CheckGuard returns an error if a stop or destroy must be refused.
func (v View) CheckGuard(vmid int, caller, client, origin string) error {
	for h := range v.HoldersOf(IDLock(vmid)) {
		if h.guards(caller, client, origin) && h.Until.IsZero() {
			return RefusalError(fmt.Sprintf("ID %d went to another request, so this client may not change that guest until `pvegate release %[1]d`", vmid))
		}
		if h.guards(caller, client, origin) {
			return RefusalError(fmt.Sprintf("ID %d went to another request, so this caller may not stop or destroy that guest for %s, or until `pvegate release %d`",
				vmid, h.Until.Sub(v.Now).Round(time.Second), vmid))
		}
	}
	return nil
}

// Misremembers reports whether the guest with this ID is not the one that the caller's client remembers.
func (v View) Misremembers(vmid int, caller, client, origin string) bool {
	for h := range v.HoldersOf(IDLock(vmid)) {
		if h.Reason == Remembers && h.guards(caller, client, origin) {
			return true
		}
	}
	return false
}

// guard never shortens a guard that is already there.
func (tx *Tx) guard(h Holder, d time.Duration) {
	d = max(d, tx.Policy.GuardFor)
	old := tx.stored(h)
	if (old == nil || old.ended(tx.Now.Add(d))) && tx.hasShareFor(h.Caller, LostClaim, Remembers) {
		tx.hold(h, d)
	}
}

// guardNewGuest frees a new guest's maker from its guards, and protects the guest
// from whoever its ID was being withheld for.
func (tx *Tx) guardNewGuest(j *Job) {
	tx.liftWhere(j.VMID, func(h *Holder) bool { return h.guards(j.Caller, j.Client, j.Origin) })
	h := tx.OnID(j.VMID, withheld...)
	if h == nil || !tx.Policy.Client(h.Client).DeletesLate || (h.Caller == j.Caller && h.Client == j.Client) {
		return
	}
	left := tx.Policy.DestroyedFor
	if !h.Until.IsZero() {
		left = h.Until.Sub(tx.Now)
	}
	tx.guard(Holder{Lock: h.Lock, Reason: Remembers, Caller: h.Caller, Detail: h.Client}, left)
}

// NoteError records that a caller got a 5xx for a request to make a guest with this ID.
func (tx *Tx) NoteError(vmid int, caller string) {
	if tx.hasShareFor(caller, GotError) {
		tx.hold(Holder{Lock: IDLock(vmid), Reason: GotError, Caller: caller}, errorFor)
	}
}

// ConflictError refuses a claim. Its text is for the client.
type ConflictError string

func (e ConflictError) Error() string { return string(e) }

// conflict words a refusal. Some clients take a new ID when they read "already
// exists". But on a repeat after a 5xx, others read that as success and adopt the
// other guest.
func (v View) conflict(j *Job, cause string) ConflictError {
	what := "config file already exists"
	if v.stored(Holder{Lock: IDLock(j.VMID), Reason: GotError, Caller: j.Caller}) != nil {
		what = "the ID is not available"
	}
	return ConflictError(fmt.Sprintf("unable to create VM %d: %s (pvegate: %s)", j.VMID, what, cause))
}

// refuseClaim answers a claim that lost. The winner is empty if it is not known.
func (tx *Tx) refuseClaim(j *Job, winner, cause string) error {
	tx.guardWinner(j, winner)
	tx.total(1, 0)
	tx.report(IDConflict, j.Caller, j.VMID, cause)
	return tx.conflict(j, cause)
}

// forbidClaim answers a claim that an operator's rule forbids. No client may read
// that as a lost race, which some would repeat without end.
func (tx *Tx) forbidClaim(j *Job, rule string) error {
	tx.guardWinner(j, "")
	tx.report(JobRefused, j.Caller, j.VMID, rule)
	return ConflictError(fmt.Sprintf("unable to create VM %d: the ID is not available (pvegate: %s)", j.VMID, rule))
}

func (tx *Tx) guardWinner(loser *Job, winner string) {
	if !tx.Policy.Client(loser.Client).DeletesAfterError {
		return
	}
	h := Holder{Lock: IDLock(loser.VMID), Reason: LostClaim, Caller: loser.Caller, Detail: loser.Origin}
	if winner != "" && winner != loser.Caller { // Then no program of this kind with the loser's credential has a claim to it.
		h.Detail = loser.Client
	}
	tx.guard(h, 0)
}

// bypassed fails a job whose ID is another's. A program with a task ID may
// believe the guest its own for as long as it stays wedged, and delete it then.
func (tx *Tx) bypassed(j Job) {
	if j.TaskID != "" && !tx.Policy.Client(j.Client).Person {
		tx.guard(Holder{Lock: IDLock(j.VMID), Reason: Remembers, Caller: j.Caller, Detail: j.Client}, tx.Policy.FailedFor)
	} else {
		tx.guardWinner(&j, "")
	}
	tx.end(j, ByBypass, string(tx.conflict(&j, "someone took the ID without going through pvegate")))
}
