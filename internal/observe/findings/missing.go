package findings

import (
	"context"
	"fmt"
	"net/http"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
)

// examineMissing asks whether the guest exists at all: a token limited to a pool
// gets 403 for one that does not, and any caller gets "does not exist" on the wrong node.
func (w *Watcher) examineMissing(ctx context.Context, t *trouble) bool {
	exists, err := t.proxmox.Exists(ctx, t.VMID)
	if err != nil || (exists && t.status == http.StatusForbidden) {
		return false
	}
	t.Cause = fmt.Sprintf("%s has asked for it on node %s since %s.", t.Caller, core.Quoted(t.guest.Node), stamp(t.since))
	if exists {
		t.Title = fmt.Sprintf("A client keeps looking for guest %d in the wrong place", t.VMID)
		t.Cause += " A guest has this ID, but it is on another node or of the other type. It was migrated, or the ID has a new owner."
		t.Cure = "If it is the client's guest, move it back or tell the client its node. If not, remove the ID from the client's state " +
			"without letting the client delete it."
		return true
	}
	t.Title = fmt.Sprintf("A client keeps asking for guest %d, which does not exist", t.VMID)
	t.Cure = "Make the client forget the ID: delete the Machine so that Cluster API makes another, or take the resource out of " +
		"Terraform's state. Until then, a delete from this client would hit the ID's next guest."
	if known := w.finding(t.ID()); known != nil && known.Title == t.Title { // Spare the archive another reading.
		t.Cause, t.Background = known.Cause, known.Background
		return true
	}
	switch last := w.lastJob(ctx, t.VMID); {
	case last != nil && pve.Owns(t.Caller, last.Caller):
		t.Cause += " " + fate(last)
	case last != nil:
		t.Background = fate(last)
		fallthrough
	default:
		t.Cause += " pvegate has no record that this caller made or destroyed it last."
	}
	return true
}

// lastJob returns the latest job that made or destroyed a guest, or failed to make it.
func (w *Watcher) lastJob(ctx context.Context, vmid int) *core.Job {
	found, _ := observe.History(ctx, w.Ledger, 0, func(j *core.Job) bool { // The finding stands without the history.
		return j.VMID == vmid && (j.Claims() || (j.Effect == core.Removes && j.State == core.Done))
	})
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

func fate(j *core.Job) string {
	switch {
	case !j.Finished():
		return fmt.Sprintf("%s is still making it, in job %s.", j.Caller, j.ID)
	case j.Effect == core.Removes:
		return fmt.Sprintf("%s destroyed it at %s.", j.Caller, stamp(j.Ended))
	case j.State == core.Failed:
		return fmt.Sprintf("It was never made: the %s of %s failed at %s with %s.", j.Kind, j.Caller, stamp(j.Ended), core.Quoted(j.Exit))
	}
	return fmt.Sprintf("%s made it at %s, and it has since been removed without going through pvegate.", j.Caller, stamp(j.Ended))
}
