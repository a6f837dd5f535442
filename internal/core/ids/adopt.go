package ids

import (
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
)

// Some clients keep the ID of a guest that they failed to make, and adopt any guest that later gets it. Such a
// client is kept from every guest with that ID until it makes one itself, or the ID is released.

// picksWithin is how soon after nextid a client has read the lists that it picks from. k8s-proxmox may make only one call a second.
const picksWithin = 10 * time.Second

// TurnedAway is called when a request made no guest. It keeps the client from adopting another guest with that ID.
func (tx *Tx) TurnedAway(j *job.Job) {
	if !tx.Policy.Client(j.Asked.Client).Adopts {
		return
	}
	details := []string{j.Asked.Client, j.Asked.Origin}
	if maker := tx.maker(j.Asked.VMID); maker != nil && maker.Asked.Caller == j.Asked.Caller && maker.Asked.Client == j.Asked.Client {
		// The guest is the client's own. We tell controllers apart by address only, and cannot tell one's machines apart.
		if maker.Asked.Name == job.Clip(j.Asked.Name) || maker.Asked.Origin == j.Asked.Origin {
			return
		}
		details = details[1:]
	}
	for _, detail := range details {
		if tx.hasShareFor(j.Asked.Caller, LostClaim, Remembers) {
			tx.hold(Hold{VMID: j.Asked.VMID, Reason: Remembers, Caller: j.Asked.Caller, Detail: detail}, 0)
		}
	}
}

// maker returns the job that is making the guest with this ID, or has lately made it or may have. It is nil if none is known.
func (v View) maker(vmid int) (last *job.Job) {
	if j := v.jobs.Claim(vmid); j != nil {
		return j
	}
	for j := range v.jobs.All(v.records) {
		happened := j.State == job.Done || j.End.Outcome == job.OutcomeUnknown
		if j.Asked.VMID == vmid && j.Asked.Effect != "" && happened && (last == nil || job.ByArrival(last, j) < 0) {
			last = j
		}
	}
	if last == nil || !last.Claims() {
		return nil
	}
	return last
}

// KeptFrom returns the IDs whose guests a client would wrongly take for its own.
func (v View) KeptFrom(caller, client, origin string) (ids []int) {
	for _, h := range v.holdsFor(caller, Remembers) {
		if h.guards(caller, client, origin) {
			ids = append(ids, h.VMID)
		}
	}
	return ids
}

// Picking reports whether a client was just offered an ID, which means that it is listing guests to pick a free ID.
func (v View) Picking(a Asker) bool {
	return slices.ContainsFunc(v.holdsFor(a.Caller, Reserved), func(h *Hold) bool { return v.justOffered(h, a) })
}

func (v View) justOffered(h *Hold, a Asker) bool {
	return h.Reason == Reserved && h.Caller == a.Caller && h.Client == a.Client.Name && v.Now.Sub(h.Since) < picksWithin
}

// SpokenFor returns, in order, the IDs that a client must not pick although Proxmox may list no guest for them.
func (v View) SpokenFor(a Asker, origin string) []int {
	ids := v.KeptFrom(a.Caller, a.Client.Name, origin)
	var own *Hold
	for h := range v.Holds() {
		if h.Reason != Reserved {
			continue
		}
		ids = append(ids, h.VMID)
		if v.justOffered(h, a) && h.Conn == a.Conn && (own == nil || h.Since.After(own.Since)) {
			own = h
		}
	}
	ids = slices.DeleteFunc(ids, func(id int) bool { return own != nil && id == own.VMID })
	for j := range v.jobs.All(v.records) {
		if j.Claims() && !j.Finished() {
			ids = append(ids, j.Asked.VMID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
