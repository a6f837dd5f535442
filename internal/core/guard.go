package core

import (
	"fmt"
	"strings"
	"time"
)

// erredFor outlasts bpg's repeats of a request that got a 5xx.
const erredFor = 5 * time.Minute

// Guard keeps a caller from stopping or destroying a guest that it takes for its
// own. karpenter deletes the ID that it tried after any error.
type Guard struct {
	// Replaced means that the caller remembers the ID as that of a guest of its
	// own, which is gone or never came to be.
	Replaced bool `json:"replaced,omitempty"`
}

// guardKeys names the guards that bind a program. A guard's scope is the whole
// caller, one kind of client, or one origin, as the guest may be that of another
// program with the same credential.
func guardKeys(vmid int, caller, origin string) []string {
	client, _, _ := strings.Cut(origin, " ")
	return []string{guardKey(vmid, caller, client), guardKey(vmid, caller, origin), guardKey(vmid, caller, "")}
}

// Origin tells apart, roughly, the programs that share a caller.
func Origin(client Client, host string) string { return client.Name + " " + host }

// CheckGuard returns an error if a stop or destroy must be refused.
func (v View) CheckGuard(vmid int, caller, origin string) error {
	for _, key := range guardKeys(vmid, caller, origin) {
		if r := v.get(key); r.Guard != nil {
			return RefusalError(fmt.Sprintf("ID %d went to another request, so this caller may not stop or destroy that guest for %s, or until `pvegate release %d`",
				vmid, r.Expires.Sub(v.Now).Round(time.Second), vmid))
		}
	}
	return nil
}

// Replaced reports whether the guest with this ID is not the one that the caller's client remembers.
func (v View) Replaced(vmid int, caller, client string) bool {
	g := v.get(guardKey(vmid, caller, client)).Guard
	return g != nil && g.Replaced
}

func (tx *Tx) guard(vmid int, caller, scope string, g Guard, until time.Time) {
	tx.put(guardKey(vmid, caller, scope), Record{Guard: &g, Expires: later(until, tx.Now.Add(tx.Policy.GuardFor))})
}

// guardHeir protects a new guest from whoever its ID was being withheld for.
func (tx *Tx) guardHeir(j *Job) {
	for _, key := range guardKeys(j.VMID, j.Caller, j.Origin) {
		tx.remove(key)
	}
	h := tx.Hold(j.VMID)
	if h.Withheld() && h.Client != WebUI && (h.Caller != j.Caller || h.Client != j.Client) {
		until := tx.state.holds[j.VMID].Expires
		if until.IsZero() {
			until = tx.Now.Add(tx.Policy.DestroyedFor)
		}
		tx.guard(j.VMID, h.Caller, h.Client, Guard{Replaced: true}, until)
	}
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
	tx.guard(j.VMID, j.Caller, origin, Guard{}, tx.Now)
	tx.total(1, 0)
	tx.report(IDConflict, j.Caller, j.VMID, cause)
	return tx.Conflict(j.VMID, j.Caller, cause)
}
