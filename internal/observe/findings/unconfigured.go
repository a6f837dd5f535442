package findings

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// After any error from nextid or a clone, capmox clones again and then skips all
// that should follow. The steps may reach different replicas, so each is stored:
// the stumble, then a suspicion about the clone, which capmox's first write clears.

// stumble is the kind of a suspicion that is never raised. Its subject is a caller
// and, if the failed call had one, the machine's name.
const stumble core.FindingKind = "stumble"

func (w *Watcher) stumbleOf(caller, name string) core.Finding {
	return core.Finding{Kind: stumble, Subject: w.Ledger.Digest(fmt.Appendf(nil, "%q %q", caller, name)), Caller: caller, Suspected: true}
}

func (w *Watcher) observeStumble(o *observe.Answer) {
	path := o.Target.Path
	cloning := o.Request.Method == http.MethodPost && len(path) == 5 && path[2] == pve.QEMU && path[4] == "clone"
	choosing := slices.Equal(path, []string{"cluster", "nextid"}) && o.Status != http.StatusBadRequest // A 400 says "taken".
	if credential := pve.CredentialOf(o.Request.Header); (cloning || choosing) && w.Access.Familiar(credential) {
		f := w.stumbleOf(credential.Name(), o.Params.GuestName())
		f.Cause = core.Quoted(o.Reason)
		w.raise(f, streakLapse)
	}
}

func (w *Watcher) suspectUnconfigured(j *core.Job) {
	if !w.Ledger.Policy().Client(j.Client).SkipsSetupAfterError || j.Source == 0 || j.GuestType != pve.QEMU {
		return
	}
	for _, name := range []string{j.Name, ""} {
		mark := w.stumbleOf(j.Caller, name)
		if stumbled := w.finding(mark.ID()); stumbled != nil {
			f := aboutGuest(core.Unconfigured, j.VMID, j.Caller)
			f.Title = "VM " + label(j.VMID, j.Name) + " was cloned after an error and never configured"
			f.Cause = fmt.Sprintf("%s got the error %s, cloned again, and has neither configured nor started the VM. "+
				"From 0.8.0, capmox marks such a machine ready and leaves it so.", j.Caller, stumbled.Cause)
			f.Cure = "Delete the Machine, so that Cluster API makes another. A MachineHealthCheck with a node start-up timeout does that by itself."
			f.Suspected = true
			w.raise(f, eventFor)
			return
		}
	}
}

// startClock gives capmox time to configure a suspected clone that has just been made.
func (w *Watcher) startClock(vmid int) {
	id := core.GuestFindingID(core.Unconfigured, vmid)
	if w.finding(id) == nil {
		return
	}
	w.Ledger.Later(func(tx *core.Tx) {
		if f := tx.Finding(id); f != nil && f.Suspected {
			timed := *f
			timed.Due = tx.Now.Add(w.After)
			tx.Raise(timed, eventFor)
		}
	})
}

func due(v core.View) []*core.Finding {
	return slices.DeleteFunc(slices.Collect(v.Findings()), func(f *core.Finding) bool { return f.Due.IsZero() || f.Due.After(v.Now) })
}

func (w *Watcher) raiseDue() {
	if len(store.Read(w.Ledger, due)) == 0 {
		return
	}
	w.Ledger.Later(func(tx *core.Tx) {
		for _, f := range due(tx.View) {
			sure := *f
			sure.Suspected, sure.Due = false, time.Time{}
			tx.Clear(f.ID()) // Even if there is no room to raise it.
			tx.Raise(sure, eventFor)
		}
	})
}
