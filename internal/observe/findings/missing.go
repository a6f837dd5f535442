package findings

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

// examineMissing asks whether the guest exists at all: a token limited to a pool
// gets 403 for one that does not, and any caller gets "does not exist" on the wrong node.
func (w *Watcher) examineMissing(ctx context.Context, t *trouble) bool {
	exists, err := t.proxmox.Exists(ctx, t.VMID)
	if err != nil || (exists && t.status == http.StatusForbidden) {
		return false
	}
	if exists && locate(ctx, t) {
		return true
	}
	t.Cause = t.asked()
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
	case last != nil && pve.Owns(t.Caller, last.Asked.Caller):
		t.Cause += " " + fate(last)
	case last != nil:
		t.Background = fate(last)
		fallthrough
	default:
		t.Cause += " pvegate has no record that this caller made or destroyed it last."
	}
	return true
}

func (t *trouble) asked() string {
	return fmt.Sprintf("%s has asked for it on node %s since %s.", t.Caller, finding.Quoted(t.guest.Node), stamp(t.since))
}

const movedCure = "If it is the client's guest, move it back or tell the client its node. If the ID has a new owner, " +
	"remove it from the client's state without letting the client delete it."

// locate words the finding if the caller can see the guest on another node.
func locate(ctx context.Context, t *trouble) (found bool) {
	_ = t.proxmox.EachGuest(ctx, func(g pve.Entry) { // Without the list, nothing is found.
		if found || g.Int("vmid") != t.VMID || g.Text("type") != t.guest.Type || g.Text("node") == t.guest.Node || t.guest.Node == "localhost" {
			return
		}
		what := "Guest"
		t.Cure = movedCure
		if g.Int("template") == 1 {
			what = "Template"
			t.Cure = "Name " + g.Text("node") + " as the source's node in the client (sourceNode in capmox). " +
				"pvegate finds the template for a clone, but not for a read."
		}
		t.Title = fmt.Sprintf("%s %s is on node %s, where its client does not look", what, label(t.VMID, g.Text("name")), g.Text("node"))
		t.Cause = t.asked() + " It is on another node, and Proxmox looks only on the one that a call names."
		found = true
	})
	return found
}

// findAtOnce does not wait for a write to fail again: most clients give up at once.
func (w *Watcher) findAtOnce(g pve.Guest, o *observe.Answer) {
	t := &trouble{Finding: aboutGuest(finding.GuestMissing, g.VMID, callerOf(o)), guest: g, proxmox: w.Access.Client(o.Request), since: time.Now()}
	w.examine(func(ctx context.Context) {
		if w.finding(t.ID()) == nil && locate(ctx, t) {
			w.raise(t.Finding, ongoingFor)
		}
	})
}

// lastJob returns the latest job that made or destroyed a guest, or failed to make it.
func (w *Watcher) lastJob(ctx context.Context, vmid int) *job.Job {
	found := observe.History(ctx, w.Ledger, observe.Search{Limit: 1, Within: func(j *job.Job) bool { // The finding stands without the history.
		outcome := j.Standing()
		return j.Asked.VMID == vmid && j.End.Outcome != job.NotAdmitted && outcome != job.Sent && (j.Claims() || (j.Asked.Effect == job.Removes && j.State == job.Done))
	}}).Jobs
	if len(found) == 0 {
		return nil
	}
	return found[0]
}

func fate(j *job.Job) string {
	switch {
	case !j.Finished():
		return fmt.Sprintf("%s is still making it, in job %s.", j.Asked.Caller, j.ID)
	case j.Asked.Effect == job.Removes:
		return fmt.Sprintf("%s destroyed it at %s.", j.Asked.Caller, stamp(j.End.At))
	case j.State == job.Failed:
		return fmt.Sprintf("It was never made: the %s of %s failed at %s with %s.", j.Asked.Kind, j.Asked.Caller, stamp(j.End.At), finding.Quoted(j.End.Exit))
	}
	return fmt.Sprintf("%s made it at %s, and it has since been removed without going through pvegate.", j.Asked.Caller, stamp(j.End.At))
}
