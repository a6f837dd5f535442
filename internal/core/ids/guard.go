package ids

import (
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

// A guard is a hold that stops one caller from stopping or destroying a guest that it mistakes for its own. The
// guest may belong to another program with the same credential, so Detail can limit a guard to one kind of
// client or one origin.

// errorFor is longer than a client keeps retrying a request that got a 5xx.
const errorFor = 5 * time.Minute

func (h *Hold) guards(caller, client, origin string) bool {
	return (h.Reason == LostClaim || h.Reason == Remembers) && h.Caller == caller && (h.Detail == "" || h.Detail == client || h.Detail == origin)
}

// CheckGuard returns an error if a stop or destroy must be refused.
func (v View) CheckGuard(vmid int, caller, client, origin string) error {
	for h := range v.holdsOn(vmid) {
		if h.guards(caller, client, origin) && h.Until.IsZero() {
			return limits.RefusalError(fmt.Sprintf("ID %d went to another request, or may yet, so this client may not change that guest until `pvegate release %[1]d`", vmid))
		}
		if h.guards(caller, client, origin) {
			return limits.RefusalError(fmt.Sprintf("ID %d went to another request, so this caller may not stop or destroy that guest for %s, or until `pvegate release %d`",
				vmid, h.Until.Sub(v.Now).Round(time.Second), vmid))
		}
	}
	return nil
}

// Misremembers reports whether the guest with this ID is not the one that the caller's client remembers.
func (v View) Misremembers(vmid int, caller, client, origin string) bool {
	for h := range v.holdsOn(vmid) {
		if h.Reason == Remembers && h.guards(caller, client, origin) {
			return true
		}
	}
	return false
}

// guard sets a guard for d, but never shortens an existing one.
func (tx *Tx) guard(h Hold, d time.Duration) {
	d = max(d, tx.Policy.GuardFor)
	old := tx.stored(h)
	if (old == nil || (!old.Until.IsZero() && old.Until.Before(tx.Now.Add(d)))) && tx.hasShareFor(h.Caller, LostClaim, Remembers) {
		tx.hold(h, d)
	}
}

// guardNewGuest frees a new guest's maker from its guards, and protects the guest
// from whoever its ID was being withheld for.
func (tx *Tx) guardNewGuest(j *job.Job) {
	tx.liftWhere(j.Asked.VMID, func(h *Hold) bool { return h.guards(j.Asked.Caller, j.Asked.Client, j.Asked.Origin) })
	h := tx.OnID(j.Asked.VMID, withheld...)
	if h == nil || !tx.Policy.Client(h.Client).DeletesLate || (h.Caller == j.Asked.Caller && h.Client == j.Asked.Client) {
		return
	}
	left := tx.Policy.DestroyedFor
	if !h.Until.IsZero() {
		left = h.Until.Sub(tx.Now)
	}
	tx.guard(Hold{VMID: h.VMID, Reason: Remembers, Caller: h.Caller, Detail: h.Client}, left)
}

// NoteError records that a caller got a 5xx for a request to make a guest with this ID.
func (tx *Tx) NoteError(vmid int, caller string) {
	if tx.hasShareFor(caller, GotError) {
		tx.hold(Hold{VMID: vmid, Reason: GotError, Caller: caller}, errorFor)
	}
}

// ConflictError refuses a claim. Its text is for the client.
type ConflictError string

func (e ConflictError) Error() string { return string(e) }

// conflict builds the refusal's text. Some clients take a new ID when they read "already exists". But when
// retrying after a 5xx, others read that as success and adopt the other guest.
func (v View) conflict(j *job.Job, cause string) ConflictError {
	what := "config file already exists"
	if v.stored(Hold{VMID: j.Asked.VMID, Reason: GotError, Caller: j.Asked.Caller}) != nil {
		what = "the ID is not available"
	}
	return ConflictError(fmt.Sprintf("unable to create VM %d: %s (pvegate: %s)", j.Asked.VMID, what, cause))
}

// refuseClaim answers a claim that lost. The winner is empty if it is not known.
func (tx *Tx) refuseClaim(j *job.Job, winner, cause string) error {
	tx.guardWinner(j, winner)
	tx.Events.Add(event.IDConflict, j.Asked.Caller, j.Asked.VMID, cause)
	return tx.conflict(j, cause)
}

// forbidClaim refuses a claim that an operator's rule forbids. The text must not look like a lost race, which
// some clients would retry for ever.
func (tx *Tx) forbidClaim(j *job.Job, rule string) error {
	tx.guardWinner(j, "")
	tx.Events.Add(event.JobRefused, j.Asked.Caller, j.Asked.VMID, rule)
	return ConflictError(fmt.Sprintf("unable to create VM %d: the ID is not available (pvegate: %s)", j.Asked.VMID, rule))
}

func (tx *Tx) guardWinner(loser *job.Job, winner string) {
	if !tx.Policy.Client(loser.Asked.Client).DeletesAfterError {
		return
	}
	h := Hold{VMID: loser.Asked.VMID, Reason: LostClaim, Caller: loser.Asked.Caller, Detail: loser.Asked.Origin}
	if winner != "" && winner != loser.Asked.Caller { // Then no program of this kind with the loser's credential has a claim to it.
		h.Detail = loser.Asked.Client
	}
	tx.guard(h, 0)
}
