package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// changeWithin is how long a change waits for the store.
const changeWithin = 10 * time.Second

// change checks and acts in one transaction, so that what was checked is what is changed.
func (a *API) change(c call, decide func(*core.Tx) (string, error)) (status.Message, error) {
	ctx, cancel := context.WithTimeout(c.Context(), changeWithin)
	defer cancel()
	text, err := store.Decide(ctx, a.Ledger, decide)
	return status.Message{Message: text}, err
}

// permit answers for what the viewer may not see as it would if that were absent.
func (c call) permit(owner string, absent error) error {
	switch {
	case c.viewer.Changes(owner):
		return nil
	case c.viewer.Sees(owner):
		return errNeedsModify
	}
	return absent
}

var (
	errNeedsModify = refuse(http.StatusForbidden, "this needs Sys.Modify on /")
	errNoJob       = refuse(http.StatusNotFound, "there is no such job")
	errBadVMID     = refuse(http.StatusBadRequest, "a VMID is a number from 100 to 999999999")
	errNoFinding   = refuse(http.StatusNotFound, "there is no such finding")
)

func findJob(v core.View, name string) *job.Job { return cmp.Or(v.Job(name), v.JobByTask(name)) }

func (a *API) cancel(c call) (status.Message, error) {
	return a.change(c, func(tx *core.Tx) (string, error) { return c.cancel(tx, c.PathValue("job")) })
}

func (c call) cancel(tx *core.Tx, name string) (string, error) {
	j := findJob(tx.View, name)
	if j == nil {
		return "", errNoJob
	}
	if err := c.permit(j.Asked.Caller, errNoJob); err != nil {
		return "", err
	}
	switch {
	case j.Finished():
		return "", refuse(http.StatusConflict, "job %s has already ended", j.ID)
	case !j.Cancellable():
		return "", refuse(http.StatusConflict, "job %s has started: stop its task in Proxmox instead", j.ID)
	}
	tx.Cancel(j.ID, "cancelled by "+c.viewer.Name)
	return fmt.Sprintf("Cancelled job %s, %s.", j.ID, describe(j)), nil
}

// describe tells a job from others by what a person knows of it.
func describe(j *job.Job) string {
	if j.Asked.VMID == 0 {
		return fmt.Sprintf("the %s on %s", j.Asked.Kind, j.Asked.Node)
	}
	return strings.TrimSpace(fmt.Sprintf("the %s of guest %d %s", j.Asked.Kind, j.Asked.VMID, j.Asked.Name))
}

func (a *API) release(c call) (status.Message, error) {
	vmid, ok := pve.ParseVMID(c.PathValue("vmid"))
	if !ok {
		return status.Message{}, errBadVMID
	}
	mark := c.URL.Query().Get("mark")
	if c.URL.RawQuery != "" && (mark == "" || len(c.URL.Query()) > 1) { // A misspelt mark must not release whatever is there.
		return status.Message{}, refuse(http.StatusBadRequest, "this call takes no query but the ID's mark")
	}
	return a.change(c, func(tx *core.Tx) (string, error) {
		if mark != "" {
			if err := c.stillAsShown(tx.View, vmid, mark); err != nil {
				return "", err
			}
		}
		return c.release(tx, vmid, slices.Collect(finding.All(tx.View)))
	})
}

// stillAsShown refuses an ID whose hold is not the one that a person decided on.
func (c call) stillAsShown(v core.View, vmid int, mark string) error {
	switch h := v.IDs().ShownHold(vmid); {
	case status.MarkOf(h) == mark:
		return nil
	case h != nil && c.viewer.Sees(h.Caller):
		return refuse(http.StatusConflict, "ID %d was left alone: it has changed since it was shown, and is now held for %s", vmid, h.Caller)
	}
	return refuse(http.StatusConflict, "ID %d was left alone: it has been freed or has changed hands since it was shown", vmid)
}

// release also dismisses those of the findings that are about the ID: a person has now dealt with it.
func (c call) release(tx *core.Tx, vmid int, findings []*finding.Finding) (string, error) {
	notHeld := refuse(http.StatusNotFound, "ID %d is not reserved or withheld", vmid)
	owner := ""
	if h := tx.IDs().ShownHold(vmid); h != nil {
		owner = h.Caller
	}
	if j := tx.Locks().Claim(vmid); j != nil && c.viewer.Sees(j.Asked.Caller) {
		return "", refuse(http.StatusConflict, "job %s is making guest %d: wait for it, or cancel it", j.ID, vmid)
	}
	if owner == "" && !c.viewer.Modify {
		return "", notHeld
	}
	if err := c.permit(owner, notHeld); err != nil {
		return "", err
	}
	released, dismissed := tx.IDs().Release(vmid, c.viewer.Name, c.viewer.Modify), false
	for _, f := range findings {
		if f.VMID == vmid && f.Dismissible() && c.viewer.Changes(f.Caller) {
			finding.Clear(tx, f.ID())
			dismissed = true
		}
	}
	switch {
	case released:
		return fmt.Sprintf("Released ID %d.", vmid), nil
	case dismissed:
		return fmt.Sprintf("Dismissed the findings about ID %d.", vmid), nil
	}
	return "", notHeld
}

func (a *API) dismiss(c call) (status.Message, error) {
	return a.change(c, func(tx *core.Tx) (string, error) {
		f := finding.Get(tx.View, c.PathValue("id"))
		if f == nil || f.Suspected {
			return "", errNoFinding
		}
		if err := c.permit(f.Caller, errNoFinding); err != nil {
			return "", err
		}
		if !f.Dismissible() {
			return "", refuse(http.StatusConflict, "this finding clears by itself once it is cured")
		}
		finding.Clear(tx, f.ID())
		return "Dismissed the finding.", nil
	})
}

func (a *API) drain(c call) (status.Message, error) {
	return a.setDrain(c, true, "Draining: new requests pass straight through to Proxmox.")
}

func (a *API) resume(c call) (status.Message, error) {
	return a.setDrain(c, false, "Resumed: IDs are reserved and clones are queued.")
}

func (a *API) setDrain(c call, on bool, done string) (status.Message, error) {
	if !c.viewer.Modify {
		return status.Message{}, errNeedsModify
	}
	return a.change(c, func(tx *core.Tx) (string, error) {
		tx.Drain(on, c.viewer.Name)
		return done, nil
	})
}
