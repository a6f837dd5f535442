package rules

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

// For a guest under HA, the task of a start, stop, shutdown or migration only files a request, and ends OK. The
// manager does the work up to 20 s later. So the job goes on until the guest's status shows the effect, which needs only VM.Audit.

// haGuest is what one look has shown. Its state is the manager's (Manager.pm), such as "request_stop".
type haGuest struct {
	node, state string
	pve.Status
}

func (g haGuest) isMoving() bool { return g.state == "migrate" || g.state == "relocate" }

// hasDone reports whether the manager has carried out a job's request. It must also have
// settled, since it drops a request that it reads while a guest stops or moves. A container moves stopped, and is then started.
func (g haGuest) hasDone(j *job.Job) bool {
	switch changes := j.Asked.Touch.Changes; {
	case changes&job.Whole != 0:
		return g.node == j.EndsOn() && g.Lock == "" && !g.isMoving() && g.state != "request_stop" && (g.state != "started" || g.Status.Status == "running")
	case changes&job.Started != 0:
		return g.Status.Status == "running"
	}
	return g.Status.Status == "stopped" && slices.Contains([]string{"", "stopped", "error"}, g.state)
}

// awaitHA keeps a job running until the HA manager has done what its task asked for, or plainly will not.
func awaitHA(ctx context.Context, a *engine.Attempt, o *core.Result) {
	if o.Outcome != job.Succeeded || !a.Job.Attempt.AsksHA {
		return
	}
	g, hasMoved := haGuest{node: a.Job.Node()}, false
	shutdownTime := time.Duration(a.Params().Int("timeout", 0)) * time.Second
	// A caller who may not read the status gets Proxmox's own result.
	_ = a.Await(ctx, o, func(ctx context.Context) (bool, error) {
		if err := g.look(ctx, a); err != nil || g.hasDone(a.Job) {
			return err == nil, err
		}
		hasMoved = hasMoved || g.isMoving()
		doing := fmt.Sprintf("HA has guest %d in state '%s', and it is %s on node %s", a.Job.Asked.VMID, g.state, g.Status.Status, g.node)
		migrationFailed := hasMoved && !g.isMoving() && a.Job.Asked.Home != "" && g.node != a.Job.EndsOn() && g.Lock == ""
		return a.View(func(v core.View) bool {
			limit := v.Policy.HAWait + shutdownTime
			if g.isMoving() {
				limit = v.Policy.QueueWait
			}
			switch now := v.Job(a.Job.ID); {
			case now != nil && now.Control.Cancelled:
				o.Outcome, o.Exit = job.Cancelled, "no longer waiting for HA, which may still carry out the request: "+doing
			case g.state == "error", migrationFailed:
				o.Outcome, o.Exit = job.FailedInProxmox, "pvegate: HA could not carry out the request: "+doing
			case v.Now.Sub(a.Job.Attempt.Sent) > limit:
				o.Outcome, o.Exit = job.WaitedTooLong, fmt.Sprintf("gave up after %s, though the request stands: %s", limit, doing)
			}
			return o.Outcome != job.Succeeded
		}), nil
	})
}

// look reads the guest's status on whichever node has it. The manager may start a guest elsewhere, and takes a request on any node.
func (g *haGuest) look(ctx context.Context, a *engine.Attempt) error {
	guest := a.Guest(a.Job.Asked.VMID)
	guest.Node = g.node
	status, err := a.Proxmox.Status(ctx, guest)
	if !pve.IsMissing(err) && !pve.Unanswered(err) {
		g.Status, g.state = status, status.HA["state"]
		return err
	}
	node, _ := a.Proxmox.Locate(ctx, guest) // Without an answer, the first error stands.
	if node == "" || (node == g.node && pve.Unanswered(err)) {
		return err
	}
	g.node, g.Status = node, pve.Status{Status: "on its way", Lock: "migrate"} // The next look reads it there.
	return nil
}

// goesToHA reports whether the call is known to become a request to HA which Proxmox takes on any node, whether or not
// the guest runs. If it passed through, it could replace an earlier request that the manager has yet to read.
func (p *plan) goesToHA() bool {
	if !slices.Contains([]string{"qemu-start", "qemu-shutdown", "lxc-start"}, p.Asked.Kind) {
		return false
	}
	if status := p.status(); status.Status != "" {
		return status.HA.Bool("managed") && p.Guest.Type == pve.QEMU // A container's own node refuses to start it twice.
	}
	return p.underHA()[p.Guest.VMID]
}

// underHA returns the guests on any node that HA manages, as far as the caller can see.
func (p *plan) underHA() map[int]bool {
	managed := map[int]bool{}
	_ = p.Proxmox.EachGuest(p.Ctx, func(guest pve.Entry) { // Without the list, none is known.
		if state := guest.Text("hastate"); state != "" && state != "ignored" {
			managed[guest.Int("vmid")] = true
		}
	})
	return managed
}

// rebootWithin is how long a VM may stay stopped after its reboot's task has ended.
const rebootWithin = 20 * time.Second

// awaitReboot keeps later calls waiting until the VM runs again. A reboot's task only shuts it down, and qmeventd then starts it.
func awaitReboot(ctx context.Context, a *engine.Attempt, o *core.Result) {
	if o.Outcome != job.Succeeded || a.Job.Kind() != "qemu-reboot" {
		return
	}
	deadline := time.Now().Add(rebootWithin)
	_ = a.Await(ctx, o, func(ctx context.Context) (bool, error) { // Whatever is seen, the result is Proxmox's own.
		status, err := a.Proxmox.Status(ctx, a.Guest(a.Job.Asked.VMID))
		overtaken := a.View(func(v core.View) bool { return v.Job(a.Job.ID) == nil || v.Job(a.Job.ID).Control.Cancelled })
		return status.Status == "running" || overtaken || time.Now().After(deadline), err
	})
}

var needsPurge = regexp.MustCompile(`used in HA resources and purge parameter not set`)

// adviseOnPurge is for a destroy that Proxmox will refuse. pvegate never adds purge, which also takes the guest out of backup jobs.
func (p *plan) adviseOnPurge() {
	p.Advice = &finding.Advice{IfRefusal: needsPurge, Finding: finding.Finding{
		Kind: finding.NeedsPurge, Subject: strconv.Itoa(p.Guest.VMID), Caller: p.Caller, VMID: p.Guest.VMID,
		Title: fmt.Sprintf("Guest %d cannot be destroyed while it is under HA", p.Guest.VMID),
		Cause: p.Caller + " asked to destroy it without purge=1, and Proxmox refused.",
		Cure:  "Take the guest out of HA first, or have the client send purge=1, which also takes it out of backup and replication jobs.",
	}}
}
