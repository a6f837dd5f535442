package core

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Holder keeps a lock for a reason other than a job: an ID is reserved, say, or a guest is
// locked by someone who bypassed pvegate. The locks of jobs are in the jobs themselves.
type Holder struct {
	Lock   Lock   `json:"lock"`
	Reason Reason `json:"reason"`
	// Caller and Client are whom an ID is kept for, or from.
	Caller string `json:"caller,omitempty"`
	Client string `json:"client,omitempty"`
	// Detail tells apart the holders that agree in all of the above.
	Detail string    `json:"detail,omitempty"`
	Since  time.Time `json:"since"`
	// Until is zero for a holder that stays until it is released.
	Until time.Time `json:"until,omitzero"`

	// Task describes the one that has a guest locked, if it can be seen. Room is what a storage had when it proved full.
	Task string `json:"task,omitempty"`
	Room int64  `json:"room,omitempty"`
	// Job is the one that left the holder.
	Job string `json:"job,omitempty"`
	// Seen means that the owner of a withheld ID has been told that it has no guest.
	Seen bool `json:"seen,omitempty"`
	// Conn is the connection that was offered a reserved ID and has yet to confirm
	// it, or the one on which a withheld ID was last checked, at the time Checked.
	Conn    string    `json:"conn,omitempty"`
	Checked time.Time `json:"checked,omitzero"`
}

// Reason says why a holder has its lock.
type Reason string

// The reasons that keep an ID from being offered. An ID has at most one of the first four.
const (
	Reserved Reason = "reserved"
	// Destroyed and Abandoned withhold an ID that its last owner may still act on.
	Destroyed Reason = "destroyed"
	Abandoned Reason = "failed"
	// Created outlives a claim briefly. Proxmox may have called the ID free just
	// before the job that has now ended made the guest.
	Created Reason = "created"
	// Outgoing stands in for Created, whose place Destroyed takes, until the guest has really been removed.
	Outgoing Reason = "outgoing"
	// OwnsVolume marks an ID with a volume and no guest. Detail names the volume,
	// which a destroy of the ID's next guest could free.
	OwnsVolume Reason = "volumes"
)

// The reasons that bind one caller only.
const (
	// LostClaim keeps a caller from the guest that won the ID which it tried.
	LostClaim Reason = "lost-claim"
	// Remembers keeps a caller from a guest that it takes for an earlier one of its own.
	Remembers Reason = "remembers"
	// GotError notes a 5xx, after which a caller may misread a conflict.
	GotError Reason = "got-error"
	// Checking notes since when a caller's checks have kept an ID reserved.
	Checking Reason = "checking"
)

var (
	withheld    = []Reason{Destroyed, Abandoned}
	unavailable = []Reason{Reserved, Destroyed, Abandoned, Created, OwnsVolume}
)

// VMID returns the ID or guest that the holder's lock is about.
func (h *Holder) VMID() int { return h.Lock.Guest }

func (h *Holder) ended(now time.Time) bool { return !h.Until.IsZero() && !now.Before(h.Until) }

// HoldersOf yields a lock's present holders.
func (v View) HoldersOf(lock Lock) iter.Seq[*Holder] {
	return func(yield func(*Holder) bool) {
		for _, h := range v.state.holders[lock] {
			if !h.ended(v.Now) && !yield(h) {
				return
			}
		}
	}
}

// Holders yields the present holders of all locks, in no order.
func (v View) Holders() iter.Seq[*Holder] {
	return func(yield func(*Holder) bool) {
		for lock := range v.state.holders {
			for h := range v.HoldersOf(lock) {
				if !yield(h) {
					return
				}
			}
		}
	}
}

// OnID returns a holder of an ID with one of these reasons, or nil.
func (v View) OnID(vmid int, reasons ...Reason) *Holder {
	for h := range v.HoldersOf(IDLock(vmid)) {
		if slices.Contains(reasons, h.Reason) {
			return h
		}
	}
	return nil
}

// ShownHolder returns the holder that people are shown for an ID that is reserved or withheld, or nil.
func (v View) ShownHolder(vmid int) *Holder {
	return cmp.Or(v.OnID(vmid, Reserved, Destroyed, Abandoned), v.OnID(vmid, OwnsVolume))
}

// stored returns the present holder that h would replace, or nil.
func (v View) stored(h Holder) *Holder { return v.get(h.key()).Holder }

// hold gives a holder its lock from now on, for d or, if d is zero, until it is released.
func (tx *Tx) hold(h Holder, d time.Duration) {
	if h.Since, h.Until = tx.Now, (time.Time{}); d > 0 {
		h.Until = tx.Now.Add(d)
	}
	tx.keep(h)
}

// keep stores a holder with the times that it has.
func (tx *Tx) keep(h Holder) { tx.put(h.key(), Record{Holder: &h, Expires: h.Until}) }

// Lift takes a holder off its lock.
func (tx *Tx) Lift(h *Holder) { tx.remove(h.key()) }

// liftWhere lifts some of an ID's holders, and reports whether there were any.
func (tx *Tx) liftWhere(vmid int, chosen func(*Holder) bool) (found bool) {
	for _, h := range slices.Collect(tx.HoldersOf(IDLock(vmid))) {
		if chosen(h) {
			tx.Lift(h)
			found = true
		}
	}
	return found
}
