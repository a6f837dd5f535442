package core

import (
	"iter"
	"strconv"
	"strings"
	"time"
)

// HoldKind says why an ID without a guest is not free.
type HoldKind string

// The kinds of hold. The first is a reservation; the next two withhold an ID.
const (
	Reserved  HoldKind = "reserved"
	Destroyed HoldKind = "destroyed"
	Abandoned HoldKind = "failed"
	// Created outlives a claim briefly. Proxmox may have called the ID free just
	// before the job that has now ended made the guest.
	Created HoldKind = "created"
)

// Hold keeps an ID from being handed out. A job's claim is not a hold: it is
// the unfinished job itself.
type Hold struct {
	VMID   int       `json:"vmid"`
	Kind   HoldKind  `json:"kind"`
	Caller string    `json:"caller"`
	Since  time.Time `json:"since"`
	Client string    `json:"client,omitempty"`
	// Conn is the connection that plain nextid answered, until it has confirmed the
	// ID, or the one on which a withheld ID was checked.
	Conn string `json:"conn,omitempty"`
	// Job is the job that left the hold.
	Job string `json:"job,omitempty"`
	// Asked is when the owner of a withheld ID last checked it.
	Asked time.Time `json:"asked,omitzero"`
}

// Reserved reports whether the ID is waiting for its caller.
func (h *Hold) Reserved() bool { return h != nil && h.Kind == Reserved }

// Withheld reports whether the ID's last owner may still act on it.
func (h *Hold) Withheld() bool { return h != nil && (h.Kind == Destroyed || h.Kind == Abandoned) }

// Hold returns the hold on an ID, or nil.
func (v View) Hold(vmid int) *Hold {
	if r := v.state.holds[vmid]; r != nil && !r.expired(v.Now) {
		return r.Hold
	}
	return nil
}

// Holds yields every hold with its end, which is zero while a destroy is pending.
func (v View) Holds() iter.Seq2[*Hold, time.Time] {
	return func(yield func(*Hold, time.Time) bool) {
		for _, r := range v.state.holds {
			if !r.expired(v.Now) && !yield(r.Hold, r.Expires) {
				return
			}
		}
	}
}

// Claim returns the unfinished job that is making a guest with this ID, or nil.
func (v View) Claim(vmid int) *Job {
	for _, j := range v.state.byGuest[vmid] {
		if j.Claims {
			return j
		}
	}
	return nil
}

// createdSince returns the hold of a guest that was finished after Proxmox was asked.
func (v View) createdSince(vmid int, asked time.Time) *Hold {
	// A replica's reading of the store's clock may be ahead of another's by a round trip.
	if h := v.Hold(vmid); h != nil && h.Kind == Created && h.Since.After(asked.Add(-time.Second)) {
		return h
	}
	return nil
}

// Pending reports whether a guest that Proxmox did not know when asked is one
// that pvegate is making for this caller.
func (v View) Pending(vmid int, caller string, asked time.Time) bool {
	if j := v.Claim(vmid); j != nil {
		return j.Caller == caller
	}
	h := v.createdSince(vmid, asked)
	return h != nil && h.Caller == caller
}

// hold writes a hold that lasts for d, or until it is replaced if d is zero.
func (tx *Tx) hold(h Hold, d time.Duration) {
	h.Since = tx.Now
	r := Record{Hold: &h}
	if d > 0 {
		r.Expires = tx.Now.Add(d)
	}
	tx.put(holdKey(h.VMID), r)
}

// amend rewrites a hold without moving its end.
func (tx *Tx) amend(h Hold) {
	tx.put(holdKey(h.VMID), Record{Hold: &h, Expires: tx.state.holds[h.VMID].Expires})
}

// LettingGo reports whether a failed read of a withheld ID completes its owner's
// delete sequence: a check of the ID, then at once the read.
func (v View) LettingGo(vmid int, caller string) bool {
	h := v.Hold(vmid)
	return h.Withheld() && h.Caller == caller && v.Now.Sub(h.Asked) <= v.Policy.LetGoWithin && v.Claim(vmid) == nil
}

// LetGo frees a withheld ID whose owner has seen that the guest is gone.
func (tx *Tx) LetGo(vmid int, caller string) bool {
	if !tx.LettingGo(vmid, caller) {
		return false
	}
	tx.remove(holdKey(vmid))
	tx.report(IDReleased, caller, vmid, "its owner has let go")
	return true
}

// Release ends any hold or guard on an ID at a person's word, and reports
// whether there was one. It does not end a job's claim.
func (tx *Tx) Release(vmid int, by string) bool {
	found := tx.Hold(vmid) != nil
	tx.remove(holdKey(vmid))
	guards := guardPrefix + strconv.Itoa(vmid) + "/"
	for key := range tx.state.records {
		if strings.HasPrefix(key, guards) {
			found = true
			tx.remove(key)
		}
	}
	if found {
		tx.report(IDReleased, by, vmid, "released by hand")
	}
	return found
}
