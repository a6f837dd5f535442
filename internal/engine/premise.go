package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// Premises are facts that a call relied on when it arrived, besides its guest's identity. They are checked again
// before a queued call is sent, because someone who bypasses pvegate may have changed them.
type Premises struct {
	// Slots lists, for each disk or device slot that the call names, what may be in it. An empty slot is always fine.
	Slots map[string][]string `json:"slots,omitempty"`
	// Lock is Proxmox's refusal of a write, if the guest was locked on arrival.
	Lock string `json:"lock,omitempty"`
	// Power is the status that the guest had.
	Power string `json:"power,omitempty"`
	// File is the stamp of the file in Notes.Volume.
	File string `json:"file,omitempty"`
}

// confirmPremises returns nil if nothing that the call relied on has changed since it arrived.
func (a *Attempt) confirmPremises(ctx context.Context) *core.Result {
	premises := a.Payload.Notes.Premises
	if a.Job.Waiting.Before == 0 && a.Job.Attempt.Epoch == 1 {
		premises.Power, premises.File = "", ""
	}
	if a.Job.Claims() && a.Job.At > 0 && a.Job.Identity() == "" {
		return changed("the guest with ID %d could not be shown to be the one that this job made, and was left alone", a.Job.Asked.VMID)
	}
	if a.Job.Identity() != "" || len(premises.Slots) > 0 {
		config, outcome := a.confirmedConfig(ctx, a.Job.Asked.VMID, a.Job.Identity())
		if outcome == nil {
			outcome = a.confirmSlots(premises, config)
		}
		if outcome != nil {
			return outcome
		}
	}
	if premises.Power != "" {
		status, err := a.Proxmox.Status(ctx, a.Guest(a.Job.Asked.VMID))
		if err != nil {
			return a.unreadable(ctx, err)
		}
		if status.Status != premises.Power {
			return changed("guest %d was %s when this call arrived, and is %s now", a.Job.Asked.VMID, premises.Power, status.Status)
		}
	}
	if premises.File != "" {
		stamp, err := a.Proxmox.FileStamp(ctx, a.Job.Node(), a.Payload.Notes.Volume)
		if err != nil {
			return a.unreadable(ctx, err)
		}
		if stamp != "" && stamp != premises.File {
			return changed("the file was replaced while this call waited, and the new one was left alone")
		}
	}
	return nil
}

// ConfirmGuest keeps a call that has waited from meeting a later guest with the same ID.
// It returns nil if the guest still has the identity, or none is known.
func (a *Attempt) ConfirmGuest(ctx context.Context, vmid int, identity string) *core.Result {
	if identity == "" {
		return nil
	}
	_, outcome := a.confirmedConfig(ctx, vmid, identity)
	return outcome
}

func (a *Attempt) confirmedConfig(ctx context.Context, vmid int, identity string) (pve.Params, *core.Result) {
	config, err := a.Proxmox.Config(ctx, a.Guest(vmid), "")
	switch {
	case identity == "" && pve.StatusOf(err) == http.StatusForbidden: // A caller who may not read the config has relied on nothing in it.
	case err != nil:
		return nil, a.unreadable(ctx, err)
	case identity != "" && config.Identity() != identity:
		return nil, changed("ID %d now names another guest, which was left alone", vmid)
	}
	return config, nil
}

// confirmSlots keeps a call from replacing, freeing or changing a disk or device that came after it.
func (a *Attempt) confirmSlots(premises Premises, config pve.Params) *core.Result {
	settings := a.Payload.Notes.Settings
	for _, key := range slices.Sorted(maps.Keys(premises.Slots)) {
		_, repeated := settings[key]
		if a.Job.Tries > 1 && len(settings) > 0 && !repeated { // An earlier attempt may have filled it.
			continue
		}
		if occupant := config.Occupant(key); occupant != "" && !slices.Contains(premises.Slots[key], occupant) {
			outcome := changed("%s has been given to another disk or device while this call waited for the guest's lock", key)
			if premises.Lock != "" { // Without pvegate the client would have read this, and it knows what to do then.
				outcome.Exit = premises.Lock + "; " + outcome.Exit
			}
			return outcome
		}
	}
	return nil
}

func changed(format string, args ...any) *core.Result {
	return &core.Result{Outcome: job.GuestChanged, Exit: fmt.Sprintf(format, args...)}
}

// unreadable turns a failed check into the attempt's result, since the call itself would have failed the same way.
func (a *Attempt) unreadable(ctx context.Context, err error) *core.Result {
	if reply, ok := errors.AsType[*pve.Reply](err); ok && !pve.RelayFailed(reply.Status) {
		return a.refused(ctx, reply)
	}
	return a.undelivered(err)
}
