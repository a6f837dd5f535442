package rules

import (
	"fmt"
	"time"
)

// erredFor outlasts bpg's repeats of a request that got a 5xx.
const erredFor = 5 * time.Minute

// Guard keeps a caller from stopping or destroying a guest that it takes for its
// own. karpenter deletes the ID that it tried after any error.
type Guard struct {
	// Origin limits the guard to one program, where the guest may be that of
	// another program with the same credential.
	Origin string `json:"origin,omitempty"`
}

// CheckGuard returns an error if a stop or destroy must be refused.
func (v View) CheckGuard(vmid int, caller, origin string) error {
	r := v.get(guardKey(vmid, caller))
	if r.Guard == nil || (r.Guard.Origin != "" && r.Guard.Origin != origin) {
		return nil
	}
	return RefusalError(fmt.Sprintf("ID %d went to another request, so this caller may not stop or destroy that guest for %s, or until `pvegate release %d`",
		vmid, r.Expires.Sub(v.Now).Round(time.Second), vmid))
}

func (tx *Tx) guard(vmid int, caller, origin string, d time.Duration) {
	if old := tx.get(guardKey(vmid, caller)).Guard; old != nil && old.Origin != origin {
		origin = ""
	}
	tx.put(guardKey(vmid, caller), Record{Guard: &Guard{Origin: origin}, Expires: tx.Now.Add(d)})
}

// NoteError records that a caller got a 5xx for a clone or create of this ID.
func (tx *Tx) NoteError(vmid int, caller string) { tx.flag(erredKey(vmid, caller), erredFor) }

// ConflictError refuses a claim. Its text is for the client.
type ConflictError string

func (e ConflictError) Error() string { return string(e) }

// Conflict words a refusal. Telmate and Packer take a new ID when they read
// "already exists", but bpg, on a repeat after a 5xx, reads that as success and
// adopts the other guest.
func (v View) Conflict(vmid int, caller, cause string) ConflictError {
	what := "config file already exists"
	if v.get(erredKey(vmid, caller)) != none {
		what = "the ID is not available"
	}
	return ConflictError(fmt.Sprintf("unable to create VM %d: %s (pvegate: %s)", vmid, what, cause))
}

// refuse answers a claim that lost. The winner is empty if it is not known.
func (tx *Tx) refuse(j *Job, winner, cause string) error {
	origin := j.Origin
	if winner != "" && winner != j.Caller {
		origin = ""
	}
	tx.guard(j.VMID, j.Caller, origin, tx.Policy.GuardFor)
	tx.total(1, 0)
	tx.report(IDConflict, j.Caller, j.VMID, cause)
	return tx.Conflict(j.VMID, j.Caller, cause)
}
