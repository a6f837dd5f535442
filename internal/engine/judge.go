package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
)

// These results are for a Kind's Judge. Each is an error that came before any change.
// The engine looks for its cause, and makes the job wait for that as an obstacle.
const (
	// GuestBusy means that Proxmox has the job's guest locked, or its source.
	GuestBusy = core.Obstructed + 1 + iota
	// MaybeBusy means that the guest is in the wrong state. That is worth a wait only if a task is starting or stopping it.
	MaybeBusy
	NoQuorum
)

// meaning says what the text of a failed call or task means.
func (a *Attempt) meaning(text string) core.Result {
	if a.kind.Judge != nil {
		if result := a.kind.Judge(a, text); result != 0 {
			return result
		}
	}
	storage := pve.StorageTimeout(text)
	switch {
	case a.mayBeEcho():
	case storage != "" && (a.Job.MayUse(storage) || pve.CleanUpTimeout(text) != ""):
		return core.StorageTimeout
	case pve.RefusedForQuorum(text), pve.LockNeedsQuorum(text) && a.Job.Repeatable:
		return NoQuorum
	}
	return core.Errored
}

func (a *Attempt) mayBeEcho() bool { return a.Reply != nil && a.Payload.Notes.QuotesError }

// judge turns the text of a failed call or task into an outcome.
func (a *Attempt) judge(ctx context.Context, text string) *core.Outcome {
	o := &core.Outcome{Result: a.meaning(text), Exit: text}
	obstruct := func(h core.Holder) { o.Result, o.Obstacle = core.Obstructed, h }
	switch o.Result {
	case core.StorageTimeout:
		if o.Storage.Storage = pve.StorageTimeout(text); !pve.IsClusterLock(text) {
			o.Storage.Node = a.Job.Node
		}
	case GuestBusy, MaybeBusy:
		vmid := cmp.Or(a.Job.Source, a.Job.VMID)
		if named := pve.GuestTimeout(text); slices.ContainsFunc(a.Job.Locks, func(n core.Need) bool { return n.Lock == core.GuestLock(named) }) {
			vmid = named
		}
		counts := pve.LocksItsGuest
		if o.Result == MaybeBusy {
			counts = pve.ChangesPower
		}
		if task := a.taskOn(ctx, vmid, pve.LockWord(text), counts); task != "" || o.Result == GuestBusy {
			obstruct(core.Holder{Lock: core.GuestLock(vmid), Reason: core.GuestLocked, Task: task})
		} else {
			o.Result = core.Errored
		}
	case NoQuorum:
		obstruct(core.Holder{Lock: core.NodeLock(a.Job.Node), Reason: core.NoQuorum})
	case core.Errored:
		if a.Job.Repeatable && !a.mayBeEcho() && (pve.SaysFull(text) || slices.ContainsFunc(a.Log, pve.SaysFull)) {
			if h, waits := a.fullest(ctx); waits {
				obstruct(h)
			}
		}
	}
	return o
}
