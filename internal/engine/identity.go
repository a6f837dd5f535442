package engine

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// An ID can pass to another guest, and a guest to another node, while a job waits. This file keeps a job with the guest that it is for.

// meetNewGuest notes the identity of the guest that a job's first step has made. The later steps touch no other.
func (a *Attempt) meetNewGuest(ctx context.Context, o *core.Result) {
	if a.Job.Attempt.TakenOver && a.idHasMovedOn(ctx, a.Job.Attempt.Sent) {
		return
	}
	guest := pve.Guest{Node: a.Job.MadeOn(), Type: a.Job.Asked.GuestType, VMID: a.Job.Asked.VMID}
	// A guest that was cloned to another node, or put in a pool, can take a moment to show.
	patience := time.Now().Add(a.engine.Ledger.Policy().LostAfter)
	_ = a.Await(ctx, o, func(ctx context.Context) (bool, error) { // Without an identity, the next step fails and says so.
		config, err := a.Proxmox.Config(ctx, guest, "")
		o.Met = config.Identity()
		if pve.IsMissing(err) || pve.StatusOf(err) == http.StatusForbidden {
			err = nil
		}
		return o.Met != "" || time.Now().After(patience), err
	})
}

// lookElsewhere finds the guest of a step that Proxmox refused because the guest is not on its node. The
// step follows, if the guest was there when the call arrived and is still the same one. A client's destroy
// does not: from that refusal the client learns that its guest has moved or gone.
func (a *Attempt) lookElsewhere(ctx context.Context, o *core.Result) {
	j := a.Job
	refused := o.Outcome == job.FailedInProxmox || o.Outcome == job.GuestGone
	if !refused || (!pve.SaysMissing(o.Exit) && !a.guestIsMissing) || j.Asked.GuestType == "" || (j.Claims() && !j.Step().Undo) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	guest := a.Guest(j.Asked.VMID)
	node, err := a.Proxmox.Locate(ctx, guest)
	if err == nil && node == "" && j.Step().Undo { // Somebody else has removed it.
		o.Outcome, o.Exit = job.Succeeded, "OK"
	}
	if node == "" || node == guest.Node {
		return
	}
	o.FoundOn, guest.Node = node, node
	if j.Identity() == "" || j.Asked.Effect == job.Removes || j.Tries >= a.engine.Ledger.Policy().Attempts {
		return
	}
	if config, _ := a.Proxmox.Config(ctx, guest, ""); config.Identity() == j.Identity() {
		o.Outcome = job.Moved
	}
}

var destroyTask = map[string]string{pve.QEMU: "qmdestroy", pve.LXC: "vzdestroy"}

// idHasMovedOn reports whether the guest that now has the job's ID cannot be the one that the job made: the
// caller has since destroyed a guest with that ID, or the name differs. If we called the job done, the calls
// queued behind it would hit the wrong guest.
func (a *Attempt) idHasMovedOn(ctx context.Context, sent time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, pollWithin)
	defer cancel()
	j := a.Job
	like := pve.UPID{Node: j.MadeOn(), Type: destroyTask[j.Asked.GuestType], ID: strconv.Itoa(j.Asked.VMID), Caller: j.Asked.Caller}
	destroys, _ := a.Proxmox.TasksLike(ctx, like, a.engine.Ledger.Now().Sub(sent)) // On an error, assume that there were none.
	if slices.ContainsFunc(destroys, func(t pve.Task) bool { return pve.Succeeded(t.Status) && !a.knowsTask(t.UPID) }) {
		return true
	}
	config, _ := a.Proxmox.Config(ctx, pve.Guest{Node: like.Node, Type: j.Asked.GuestType, VMID: j.Asked.VMID}, "")
	return j.Asked.Name != "" && config.GuestName() != "" && config.GuestName() != j.Asked.Name
}

// knowsTask reports whether a task belongs to a job. If a destroy does, it was queued before this job and ran before it.
func (a *Attempt) knowsTask(upid string) bool {
	return a.View(func(v core.View) bool { return v.JobByTask(upid) != nil })
}
