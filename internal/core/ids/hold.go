package ids

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core/record"
)

// Hold keeps an ID from being offered, or keeps a caller away from the guest that has it. Jobs never wait for a
// hold: a claim that meets one is refused, so that its client can take another ID.
type Hold struct {
	VMID   int    `json:"vmid"`
	Reason Reason `json:"reason"`
	// Caller and Client are whom the ID is kept for, or from.
	Caller string `json:"caller,omitempty"`
	Client string `json:"client,omitempty"`
	// Detail distinguishes holds whose fields above are all equal.
	Detail string    `json:"detail,omitempty"`
	Since  time.Time `json:"since"`
	// Until is zero for a hold that stays until it is released.
	Until time.Time `json:"until,omitzero"`

	// Job is the one that left the hold.
	Job string `json:"job,omitempty"`
	// Seen means that the owner of a withheld ID has been told that it has no guest.
	Seen bool `json:"seen,omitempty"`
	// Conn is the connection that was offered a reserved ID and has yet to confirm
	// it, or the one on which a withheld ID was last checked, at the time Checked.
	Conn    string    `json:"conn,omitempty"`
	Checked time.Time `json:"checked,omitzero"`
}

// Reason says why a hold exists.
type Reason string

// The reasons that keep an ID from being offered. An ID has at most one of the first four.
const (
	Reserved Reason = "reserved"
	// Destroyed and Abandoned withhold an ID that its last owner may still act on.
	Destroyed Reason = "destroyed"
	Abandoned Reason = "failed"
	// Created marks a guest that was just made. An answer that Proxmox gave a moment earlier may still call its ID
	// free.
	Created Reason = "created"
	// Outgoing means that the guest was just made, and its destroy is already queued.
	Outgoing Reason = "outgoing"
	// OwnsVolume marks an ID with a volume and no guest. Detail names the volume,
	// which a destroy of the ID's next guest could free.
	OwnsVolume Reason = "volumes"
)

// The reasons that affect one caller only.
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

var holds = record.Define[Hold]("hold")

// name returns the name of the hold's record. A hold replaces any other with the same name.
func (h *Hold) name() string {
	id := strconv.Itoa(h.VMID)
	switch h.Reason {
	case Reserved, Destroyed, Abandoned, Created:
		return id
	}
	return strings.Join([]string{id, string(h.Reason), h.Caller, h.Detail}, "/")
}

// Key names a hold's record in the store.
func (h *Hold) Key() string { return holds.Key(h.name()) }

// holdsOn yields an ID's present holds.
func (v View) holdsOn(vmid int) iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		for _, h := range v.index.holds[vmid] {
			if (h.Until.IsZero() || v.Now.Before(h.Until)) && !yield(h) {
				return
			}
		}
	}
}

// Holds yields the present holds on all IDs, in no order.
func (v View) Holds() iter.Seq[*Hold] { return holds.Values(v.records) }

// OnID returns a hold on an ID for one of these reasons, or nil.
func (v View) OnID(vmid int, reasons ...Reason) *Hold {
	for h := range v.holdsOn(vmid) {
		if slices.Contains(reasons, h.Reason) {
			return h
		}
	}
	return nil
}

// ShownHold returns the hold that people are shown for an ID that is reserved or withheld, or nil.
func (v View) ShownHold(vmid int) *Hold {
	return cmp.Or(v.OnID(vmid, Reserved, Destroyed, Abandoned), v.OnID(vmid, OwnsVolume))
}

// stored returns the present hold that h would replace, or nil.
func (v View) stored(h Hold) *Hold { return holds.Get(v.records, h.name()) }

// hold puts a hold in place from now on, for d or, if d is zero, until it is released.
func (tx *Tx) hold(h Hold, d time.Duration) {
	h.Since, h.Until = tx.Now, time.Time{}
	if d > 0 {
		h.Until = tx.Now.Add(d)
	}
	tx.keep(h)
}

// keep stores a hold with the times that it has.
func (tx *Tx) keep(h Hold) { holds.PutUntil(tx.Batch, h.name(), h, h.Until) }

func (tx *Tx) lift(h *Hold) { holds.Remove(tx.Batch, h.name()) }

// liftWhere lifts some of an ID's holds, and reports whether there were any.
func (tx *Tx) liftWhere(vmid int, chosen func(*Hold) bool) (found bool) {
	for _, h := range slices.Collect(tx.holdsOn(vmid)) {
		if chosen(h) {
			tx.lift(h)
			found = true
		}
	}
	return found
}

// holdsFor returns a caller's present holds for one reason, in no order. Most callers have none, which the index shows at once.
func (v View) holdsFor(caller string, reason Reason) (found []*Hold) {
	if v.index.held[callerReason{caller, reason}] == 0 {
		return nil
	}
	for h := range v.Holds() {
		if h.Reason == reason && h.Caller == caller {
			found = append(found, h)
		}
	}
	return found
}
