package findings

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// After any error before its clone is accepted, capmox clones again and then skips all
// that should follow, and it never repeats a start that was refused. pvegate does not see
// every such error: a refused connection is one. So each clone of such a client is suspected,
// first of being unconfigured and then of being stopped, until the client shows otherwise.
// The steps may reach different replicas, so each is stored.

const (
	deleteMachine = "Delete the Machine, so that Cluster API makes another. A MachineHealthCheck with a node start-up timeout does that by itself."
	// setupSpans is how many times the usual wait a machine gets for all its steps up to its start.
	setupSpans = 3
)

// stumble is the kind of a suspicion that is never raised. Its subject is a caller
// and, if the failed call had one, the machine's name. Its Cause is the error, unless
// it has a Title to say instead.
const stumble finding.Kind = "stumble"

func (w *Watcher) stumbleOf(caller, name string) finding.Finding {
	return finding.Finding{Kind: stumble, Subject: w.Ledger.Digest(fmt.Appendf(nil, "%q %q", caller, name)), Caller: caller, Suspected: true}
}

func (w *Watcher) observeStumble(o *observe.Answer) {
	path := o.Target.Path
	cloning := o.Request.Method == http.MethodPost && len(path) == 5 && path[2] == pve.QEMU && path[4] == "clone"
	choosing := slices.Equal(path, []string{"cluster", "nextid"}) && o.Status != http.StatusBadRequest // A 400 says "taken".
	if credential := pve.CredentialOf(o.Request.Header); (cloning || choosing) && w.Access.Familiar(credential) {
		f := w.stumbleOf(credential.Name(), o.Params.GuestName())
		f.Cause = finding.Quoted(o.Reason)
		if o.Ctx.Err() != nil {
			f.Title = "hung up before it was answered, as when it is restarted"
		}
		w.raise(f, streakLapse)
	}
}

func (w *Watcher) suspectUnconfigured(j *job.Job) {
	if !w.Ledger.Policy().Client(j.Asked.Client).SkipsSetupAfterError || j.Asked.Source == 0 || j.Asked.GuestType != pve.QEMU {
		return
	}
	f := aboutGuest(finding.Unconfigured, j.Asked.VMID, j.Asked.Caller)
	f.Title = "VM " + label(j.Asked.VMID, j.Asked.Name) + " was cloned and never configured"
	f.Cause = j.Asked.Caller + " has neither configured nor started the VM. Most likely an earlier call failed, such as a read, " +
		"or a connection that was refused while pvegate restarted."
	for _, name := range []string{j.Asked.Name, ""} {
		mark := w.stumbleOf(j.Asked.Caller, name)
		if stumbled := w.finding(mark.ID()); stumbled != nil {
			f.Cause = fmt.Sprintf("%s %s, cloned again, and has neither configured nor started the VM.",
				j.Asked.Caller, cmp.Or(stumbled.Title, "got the error "+stumbled.Cause))
			break
		}
	}
	f.Cause += " From 0.8.0, capmox marks such a machine ready and leaves it so."
	f.Cure, f.Suspected = deleteMachine, true
	w.raise(f, eventFor)
}

// startClock gives capmox time to configure a clone that has just been made.
func (w *Watcher) startClock(j *job.Job) {
	if !w.Ledger.Policy().Client(j.Asked.Client).SkipsSetupAfterError {
		return
	}
	w.Ledger.Later(func(tx *core.Tx) {
		if f := finding.Get(tx.View, finding.GuestID(finding.Unconfigured, j.Asked.VMID)); f != nil && f.Suspected {
			suspect(tx, *f, w.After)
		}
	})
}

// observeSetup hears of a write to a guest that was accepted.
func (w *Watcher) observeSetup(o *observe.Answer, vmid int, action string) {
	unconfigured, stopped := finding.GuestID(finding.Unconfigured, vmid), finding.GuestID(finding.NeverStarted, vmid)
	last := action == "status/start" || action == "template" // A template is rightly never started.
	if w.finding(unconfigured) == nil && (!last || w.finding(stopped) == nil) {
		return
	}
	caller, sameHabit := callerOf(o), o.Client.SkipsSetupAfterError
	w.Ledger.Later(func(tx *core.Tx) {
		if old := finding.Get(tx.View, unconfigured); old != nil && old.Caller == caller && sameHabit {
			finding.Clear(tx, unconfigured)
			f := aboutGuest(finding.NeverStarted, vmid, caller)
			f.Title = fmt.Sprintf("VM %d was cloned and never started", vmid)
			f.Cause = caller + " began to configure the VM, and has not started it. capmox leaves a machine so after one start that was " +
				"refused or a failure to attach its cloud-init ISO, and while it waits for an IP address."
			f.Cure = "See the ProxmoxMachine's conditions. If it is ready, start the VM. If it has failed: " + deleteMachine
			suspect(tx, f, setupSpans*w.After)
		}
		if last {
			finding.Clear(tx, stopped)
		}
	})
}

// suspect records a finding that stays out of view for a while, and for good if it is cleared by then.
func suspect(tx *core.Tx, f finding.Finding, wait time.Duration) {
	f.Suspected, f.Due = true, tx.Now.Add(wait)
	finding.Raise(tx, f, eventFor)
}

func due(v core.View) []*finding.Finding {
	return slices.DeleteFunc(slices.Collect(finding.All(v)), func(f *finding.Finding) bool { return f.Due.IsZero() || f.Due.After(v.Now) })
}

func (w *Watcher) raiseDue() {
	if len(store.Read(w.Ledger, due)) == 0 {
		return
	}
	w.Ledger.Later(func(tx *core.Tx) {
		for _, f := range due(tx.View) {
			sure := *f
			sure.Suspected, sure.Due = false, time.Time{}
			finding.Clear(tx, f.ID()) // Even if there is no room to raise it.
			// A client cannot configure a guest that it does not know of, and one finding is enough.
			if f.Kind != finding.Unconfigured || finding.Get(tx.View, finding.GuestID(finding.Unclaimed, f.VMID)) == nil {
				finding.Raise(tx, sure, eventFor)
			}
		}
	})
}
