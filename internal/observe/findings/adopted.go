package findings

import (
	"context"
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

// k8s-proxmox saves a machine's ID before it creates the VM. After any error it takes the VM with that ID for the machine's own.

const avoidOwnRange = "To prevent it, drop the vmid.qemu-scheduler annotations, so that each machine gets its ID from nextid, " +
	"and give the user a range in pvegate's callers."

func (w *Watcher) observeAdopter(o *observe.Answer) {
	switch path := o.Target.Path; {
	case slices.Equal(path, []string{"cluster", "nextid"}) && o.Status == http.StatusOK:
		w.countPick(o)
	case o.Method == http.MethodPost && len(path) == 3 && path[2] == pve.QEMU && o.Status == http.StatusOK:
		w.noteCreate(o)
	case o.Method == http.MethodPost && len(path) == 3 && path[2] == pve.QEMU:
		w.suspectLost(o)
	case o.Method == http.MethodPut && len(path) == 5 && path[4] == "resize" && o.Status == http.StatusOK:
		w.suspectShared(o)
	}
}

// countPick relies on k8s-proxmox asking nextid once for each machine, even if it then picks another ID.
func (w *Watcher) countPick(o *observe.Answer) {
	picks, _ := w.picks.Get(o.Caller)
	w.picks.Put(o.Caller, picks+1, time.Now().Add(eventFor))
}

// noteCreate marks a VM that was created after more than one pick. The controller works on one
// machine at a time, so an earlier machine failed between its pick and its create, and may have the same ID.
func (w *Watcher) noteCreate(o *observe.Answer) {
	vmid, _ := pve.ParseVMID(o.Params["vmid"])
	picks, _ := w.picks.Get(o.Caller)
	until := time.Now().Add(eventFor)
	w.pickedTwice.Put(vmid, picks > 1, until)
	w.picks.Put(o.Caller, 0, until)
}

// suspectLost is for a machine that is kept from the guest with its ID. It asks for that ID again and again, which keeps the finding alive.
func (w *Watcher) suspectLost(o *observe.Answer) {
	vmid, _ := pve.ParseVMID(o.Params["vmid"])
	lost := func(v core.View) bool {
		return v.IDs().Misremembers(vmid, o.Caller, o.Client.Name, o.Origin()) && (v.IDs().Occupied(vmid) || v.Locks().Claim(vmid) != nil)
	}
	if o.Status != http.StatusBadRequest || !store.Read(w.Ledger, lost) {
		return
	}
	f := aboutGuest(finding.IDLost, vmid, o.Caller)
	f.Title = fmt.Sprintf("Machine %s keeps asking for ID %d, which another guest has", finding.Quoted(o.Params.GuestName()), vmid)
	f.Cause = o.Caller + " picked the ID, and another request got it first. k8s-proxmox never picks again, and would take that guest for " +
		"the machine's own and later destroy it. So pvegate hides the guest from it."
	f.Cure = fmt.Sprintf("Delete the Machine, so that Cluster API makes another. That leaves the guest alone. "+
		"If the guest is this client's after all, run `pvegate release %d`. %s", vmid, avoidOwnRange)
	w.raise(f, ongoingFor)
}

// suspectShared is for a VM that is resized after it was started, as it is when a second machine sets it up. That alone
// proves nothing, because the controller can set a healthy machine up again at every reconcile.
func (w *Watcher) suspectShared(o *observe.Answer) {
	if twice, _ := w.pickedTwice.Get(o.Guest.VMID); !twice {
		return
	}
	vmid, caller, client, resized := o.Guest.VMID, o.Caller, o.Client.Name, o.ArrivedAt()
	w.examine(func(ctx context.Context) {
		last := observe.History(ctx, w.Ledger, observe.Search{Limit: 1, Within: func(j *job.Job) bool {
			task, _ := pve.ParseUPID(j.Reply.TaskID)
			started := task.Type == "qmstart" && j.Asked.Caller == caller
			return j.Asked.VMID == vmid && j.Asked.At.Before(resized) && j.State != job.Failed && (started || j.Claims())
		}}).Jobs
		if len(last) == 0 || last[0].Claims() || last[0].Asked.Client != client {
			return
		}
		f := aboutGuest(finding.SharedGuest, vmid, caller)
		f.Title = fmt.Sprintf("Two machines of k8s-proxmox seem to share VM %d", vmid)
		f.Cause = fmt.Sprintf("One machine started the VM at %s, and %s has now set it up again. That happens when a machine has picked the ID "+
			"and then failed, as in its image's download, and another has picked the same. Deleting either Machine destroys the VM.",
			stamp(last[0].Asked.At), caller)
		f.Cure = fmt.Sprintf("Find the ProxmoxMachines whose spec.vmID is %d. If there are several, drain that node and delete all "+
			"their Machines together, so that Cluster API makes new ones. %s", vmid, avoidOwnRange)
		w.raise(f, eventFor)
	})
}
