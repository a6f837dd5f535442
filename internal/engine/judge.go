package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/pve"
)

// A Kind's Judge may return these outcomes. Each means that Proxmox refused before changing anything. The engine
// finds the cause, records it as an obstacle, and makes the job wait.
const (
	// GuestBusy means that Proxmox has the job's guest locked, or its source.
	GuestBusy job.Outcome = "guest-busy"
	// MaybeBusy means that the guest is in the wrong state. That is worth a wait only if a task is starting or stopping it.
	MaybeBusy job.Outcome = "maybe-busy"
	NoQuorum  job.Outcome = "no-quorum"
)

// meaning says what the text of a failed call or task means.
func (a *Attempt) meaning(text string) job.Outcome {
	if a.kind.Judge != nil {
		if result := a.kind.Judge(a, text); result != "" {
			return result
		}
	}
	storage := pve.StorageTimeout(text)
	switch {
	case a.mayBeEcho():
	case storage != "" && (a.Job.MayUse(storage) || pve.CleanUpTimeout(text) != ""):
		return job.StorageTimeout
	case pve.RefusedForQuorum(text), pve.LockNeedsQuorum(text) && a.Job.Step().Repeatable:
		return NoQuorum
	}
	return job.FailedInProxmox
}

// mayBeEcho reports whether the words of a refusal may be the caller's own, and so prove nothing.
func (a *Attempt) mayBeEcho() bool { return a.Reply != nil && a.Payload.Notes.QuotesError }

// judge turns the text of a failed call or task into an outcome.
func (a *Attempt) judge(ctx context.Context, text string) *core.Result {
	o := &core.Result{Outcome: job.FailedInProxmox, Exit: text}
	if a.Job.Asked.GuestType == pve.LXC && !a.Job.Claims() && pve.WrongPowerState(text) { // A container is also "not running" on a node that lacks it.
		_, err := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), "")
		a.guestIsMissing = pve.IsMissing(err)
		if a.guestIsMissing {
			return o
		}
	}
	if a.kind.Cause != nil {
		text = cmp.Or(a.kind.Cause(a.Log), text)
	}
	o.Outcome = a.meaning(text)
	obstruct := func(h locks.Obstacle) { o.Outcome, o.Obstacle = job.Obstructed, h }
	switch o.Outcome {
	case job.Succeeded:
		o.Exit = "OK"
	case job.StorageTimeout:
		o.Storage.Storage = pve.StorageTimeout(text)
		if !pve.IsClusterLock(text) {
			o.Storage.Node = a.Job.Node()
		}
	case GuestBusy, MaybeBusy:
		vmid := cmp.Or(a.Job.Asked.Source, a.Job.Asked.VMID)
		if named := pve.GuestTimeout(text); slices.ContainsFunc(a.Job.Step().Locks, func(n job.Need) bool { return n.Lock == job.GuestLock(named) }) {
			vmid = named
		}
		counts := pve.LocksItsGuest
		if o.Outcome == MaybeBusy {
			counts = pve.ChangesPower
		}
		h := locks.Obstacle{Lock: job.GuestLock(vmid), Reason: locks.GuestLocked, Word: pve.LockWord(text)}
		h.Task = a.taskOn(ctx, vmid, h.Word, counts)
		if h.Task == "" && pve.MigrationTimeout(text) { // Only a live process can hold that lock, and replication runs as no task.
			h.Task = "a replication"
		}
		if h.Task == "" && o.Outcome == MaybeBusy {
			o.Outcome = job.FailedInProxmox
			break
		}
		obstruct(h)
		if a.Job.Identity() == "" && !a.Job.Claims() { // To follow a guest that is migrating, the job must be able to tell it again.
			if config, _ := a.Proxmox.Config(ctx, a.Guest(a.Job.Asked.VMID), ""); config["lock"] == "migrate" {
				o.Met = config.Identity()
			}
		}
	case NoQuorum:
		obstruct(locks.Obstacle{Lock: job.NodeLock(a.Job.Node()), Reason: locks.NoQuorum})
	case job.FailedInProxmox:
		if a.Job.Step().Repeatable && !a.mayBeEcho() && (pve.SaysFull(text) || slices.ContainsFunc(a.Log, pve.SaysFull)) {
			if h, waits := a.fullest(ctx); waits {
				obstruct(h)
			}
		}
	}
	return o
}
