package ids

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

// Asker is the caller of nextid.
type Asker struct {
	Caller string
	Client limits.Client
	// Conn identifies the connection across replicas.
	Conn string
	// Asked is the store's time just before Proxmox was asked.
	Asked time.Time
}

// Verdict answers a check of one ID.
type Verdict int

// The verdicts.
const (
	Free Verdict = iota
	Taken
	// Substitute means: answer with another ID, freshly reserved.
	Substitute
	// AwaitRival means: wait for RivalWait or a claim, then check again.
	AwaitRival
	// OverLimit means that the caller has too many reservations.
	OverLimit
)

// Check decides nextid?vmid=N for an ID that Proxmox calls free. Many processes may share a credential, so a
// reservation by the same caller may still be someone else's.
func (tx *Tx) Check(vmid int, a Asker, waited bool) Verdict {
	tx.noteCheck(vmid, a)
	ids, reservation, volume := tx.Policy.RangeOf(a.Caller), tx.OnID(vmid, Reserved), tx.OnID(vmid, OwnsVolume)
	team, anothers := tx.Policy.TeamOf(a.Caller), reservation == nil && tx.Policy.IsAnothers(vmid, a.Caller)
	switch {
	case tx.jobs.Claim(vmid) != nil || tx.createdSince(vmid, a.Asked, Created) != nil:
		return tx.taken(vmid, a, "claimed by a job")
	case reservation != nil && reservation.Caller != a.Caller:
		return tx.taken(vmid, a, "reserved for another caller")
	case tx.Retired(vmid):
		return tx.taken(vmid, a, "it has been used, and reuse-after is never")
	case a.Client.Person:
		return Free
	case tx.OnID(vmid, withheld...) != nil && (!tx.reusable(vmid) || tx.hasLeft(a.Caller, tx.vacant)):
		return tx.taken(vmid, a, "withheld")
	case volume != nil && (volume.Caller != a.Caller || volume.Client != a.Client.Name): // Whoever made it may be about to make its guest.
		return tx.taken(vmid, a, "it owns a volume")
	case a.Client.UsesReply && (!ids.Allows(vmid) || anothers):
		return Substitute
	case ids.Excludes(vmid):
		return tx.taken(vmid, a, "excluded from the caller's range")
	// A client that is told "taken" tries the next ID up, and so reaches its own range. But it gives up after some
	// tries, so we do not risk that with a client that never recovers from a failure.
	case (anothers || (team.Strict && vmid < team.IDs.Span.From)) && !a.Client.FailureIsFinal:
		return tx.taken(vmid, a, "not in the caller's range")
	case team.Strict && !team.IDs.Span.Has(vmid): // Its create will be refused with the reason. If told "taken", it might search for ever.
		return Free
	case reservation == nil, reservation.Conn != "" && reservation.Conn == a.Conn:
	case a.Client.UsesReply && tx.hasLeft(a.Caller, func(id int) bool { return tx.vacant(id) || tx.reusable(id) }):
		return Substitute
	case !waited:
		return AwaitRival
	}
	return tx.reserveChecked(vmid, a.Caller, reservation)
}

// reserveChecked reserves an ID that the caller is about to be told is free. A caller that keeps checking is
// only watching the ID, so repeated checks reserve it for at most twice CheckFor in a row.
func (tx *Tx) reserveChecked(vmid int, caller string, old *Hold) Verdict {
	watch := Hold{VMID: vmid, Reason: Checking, Caller: caller, Since: tx.Now, Until: tx.Now.Add(2 * tx.Policy.CheckFor)}
	if earlier := tx.stored(watch); earlier != nil {
		watch.Since = earlier.Since
	}
	left := min(watch.Since.Add(2*tx.Policy.CheckFor).Sub(tx.Now), tx.Policy.CheckFor)
	reservation := Hold{VMID: vmid, Reason: Reserved, Caller: caller}
	switch {
	case left <= 0:
	case old != nil:
		tx.hold(reservation, max(left, old.Until.Sub(tx.Now)))
	case !tx.reserve(reservation, left, tx.Policy.RangeOf(caller).Span):
		return OverLimit
	}
	tx.keep(watch)
	return Free
}

// SawGuest notes a check of an ID that Proxmox says is in use.
func (tx *Tx) SawGuest(vmid int, a Asker) {
	tx.sawGuest(vmid)
	tx.noteCheck(vmid, a)
}

func (tx *Tx) taken(vmid int, a Asker, why string) Verdict {
	tx.Events.Add(event.IDRefused, a.Caller, vmid, why)
	return Taken
}

// createdSince returns the hold that a guest left if it was finished after Proxmox was asked.
func (v View) createdSince(vmid int, asked time.Time, reasons ...Reason) *Hold {
	// A replica's reading of the store's clock may be ahead of another's by a round trip.
	if h := v.OnID(vmid, reasons...); h != nil && h.Since.After(asked.Add(-time.Second)) {
		return h
	}
	return nil
}

// Pending returns the job that is making a guest for this caller, or has just made it, if Proxmox may not have
// known that guest when it was asked. It returns nil otherwise.
func (v View) Pending(vmid int, caller string, asked time.Time) *job.Job {
	j := v.jobs.Claim(vmid)
	if h := v.createdSince(vmid, asked, Created); j == nil && h != nil {
		j = v.jobs.Job(h.Job)
	}
	if j == nil || j.Asked.Caller != caller {
		return nil
	}
	return j
}
