package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/admin/proof"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

// changesAtOnce bounds one commit, so that clients' calls get their turns in between.
const changesAtOnce = 250

// selection is a status.Selection that has been checked.
type selection struct {
	status.Selection
	span   limits.Span
	viewer status.Viewer
}

// selection refuses all that it does not understand, since that may be a misspelt dry run.
func (c call) selection() (s selection, err error) {
	body := json.NewDecoder(http.MaxBytesReader(nil, c.Body, proof.MaxBody))
	body.DisallowUnknownFields()
	if err := body.Decode(&s.Selection); err != nil {
		return s, refuse(http.StatusBadRequest, "the body must be a JSON object with jobs or ids, or with caller or range (%v)", err)
	}
	switch named, chosen := len(s.Jobs)+len(s.IDs) > 0, s.Chosen(); {
	case c.URL.RawQuery != "" || body.More():
		return s, refuse(http.StatusBadRequest, "this call takes one JSON object, and no query")
	case named == chosen:
		return s, refuse(http.StatusBadRequest, "either name the jobs or IDs, or choose them by caller or range")
	case !marksFit(s.Selection):
		return s, refuse(http.StatusBadRequest, "each of marks must be the mark of one of ids")
	case s.Range != "":
		if s.span, err = config.ParseRange(s.Range); err != nil {
			return s, refuse(http.StatusBadRequest, "%v", err)
		}
	}
	s.viewer = c.viewer
	return s, nil
}

func marksFit(s status.Selection) bool {
	named := slices.Sorted(slices.Values(s.IDs))
	for vmid, mark := range s.Marks {
		if _, found := slices.BinarySearch(named, vmid); !found || mark == "" {
			return false
		}
	}
	return true
}

// chooses reports whether the caller and the range take in a job or an ID. They never take what the viewer may not see.
func (s selection) chooses(v core.View, owner string, vmid int) bool {
	return s.Chosen() && s.viewer.Sees(owner) &&
		(s.Caller == "" || v.Policy.Covers(s.Caller, owner)) && (s.Range == "" || s.span.Has(vmid))
}

func (a *API) cancelMany(c call) (status.Changes, error) {
	s, err := c.selection()
	if err != nil {
		return status.Changes{}, err
	} else if len(s.IDs) > 0 || slices.Contains(s.Jobs, "") {
		return status.Changes{}, refuse(http.StatusBadRequest, "name jobs by their IDs or task IDs")
	}
	return a.changeMany(c, s, wording{"Cancelled", "cancel", "job"}, s.jobs, func(tx *core.Tx, jobs []status.Change) {
		for i, j := range jobs {
			_, err := c.cancel(tx, j.Job)
			jobs[i].Reason = reason(err)
		}
	})
}

// jobs lists the newest first, so that no cancel clears the way for a job that is yet to be cancelled.
func (s selection) jobs(v core.View) (list []status.Change) {
	var found []*job.Job
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Jobs))) {
		if j := findJob(v, name); j != nil && s.viewer.Sees(j.Asked.Caller) {
			found = append(found, j)
		} else {
			list = append(list, status.Change{Job: name})
		}
	}
	for j := range v.Jobs() {
		if !j.Finished() && (!s.Parked || (j.Control.Parked && j.Cancellable())) && s.chooses(v, j.Asked.Caller, j.Asked.VMID) {
			found = append(found, j)
		}
	}
	slices.SortFunc(found, func(a, b *job.Job) int { return cmp.Or(b.Asked.At.Compare(a.Asked.At), strings.Compare(b.ID, a.ID)) })
	for _, j := range slices.Compact(found) {
		list = append(list, status.Change{Job: j.ID, Call: j.Asked.Kind, VMID: j.Asked.VMID, Name: j.Asked.Name, Caller: j.Asked.Caller, State: string(j.State)})
	}
	return list
}

func (a *API) releaseMany(c call) (status.Changes, error) {
	s, err := c.selection()
	if err != nil {
		return status.Changes{}, err
	} else if len(s.Jobs) > 0 || s.Parked {
		return status.Changes{}, refuse(http.StatusBadRequest, "jobs and parked are for cancelling")
	} else if slices.ContainsFunc(s.IDs, func(id int) bool { _, ok := pve.ParseVMID(strconv.Itoa(id)); return !ok }) {
		return status.Changes{}, errBadVMID
	}
	return a.changeMany(c, s, wording{"Released", "release", "ID"}, s.ids, func(tx *core.Tx, ids []status.Change) {
		findings := slices.Collect(finding.All(tx.View))
		for i, id := range ids {
			var err error
			if mark := cmp.Or(s.Marks[id.VMID], id.Mark); mark != "" {
				err = c.stillAsShown(tx.View, id.VMID, mark)
			}
			if err == nil {
				_, err = c.release(tx, id.VMID, findings)
			}
			ids[i].Reason = reason(err)
		}
	})
}

func (s selection) ids(v core.View) (list []status.Change) {
	held, vmids := map[int]status.Hold{}, slices.Clone(s.IDs)
	for _, h := range status.HoldsOf(v, s.viewer) {
		if held[h.VMID] = h; s.chooses(v, h.Caller, h.VMID) {
			vmids = append(vmids, h.VMID)
		}
	}
	slices.Sort(vmids)
	for _, vmid := range slices.Compact(vmids) {
		list = append(list, status.Change{VMID: vmid, Caller: held[vmid].Caller, State: held[vmid].State, Mark: held[vmid].Mark})
	}
	return list
}

func reason(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

type wording struct{ did, do, thing string }

// changeMany has act change what list selects, and give a reason for each one that it leaves.
// A dry run does the very same, and throws the result away.
func (a *API) changeMany(c call, s selection, w wording, list func(core.View) []status.Change, act func(*core.Tx, []status.Change)) (status.Changes, error) {
	result := status.Changes{DryRun: s.DryRun, Done: []status.Change{}, Left: []status.Change{}}
	commit := func(decide func(*core.Tx)) error {
		ctx, cancel := context.WithTimeout(c.Context(), changeWithin)
		defer cancel()
		return a.Ledger.Do(ctx, decide)
	}
	if err := commit(func(*core.Tx) {}); err != nil { // This replica's copy catches up.
		return result, err
	}
	for part := range slices.Chunk(store.Read(a.Ledger, list), changesAtOnce) {
		err := commit(func(tx *core.Tx) {
			if s.DryRun {
				tx = tx.Begin(tx.Replica)
				defer tx.Finish("dry-run")
			}
			act(tx, part)
		})
		if err != nil && len(result.Done) > 0 && !s.DryRun {
			return result, refuse(http.StatusServiceUnavailable, "the store failed after %s: repeat this for the rest", status.Plural(len(result.Done), w.thing))
		} else if err != nil {
			return result, err
		}
		for _, change := range part {
			if change.Reason == "" {
				result.Done = append(result.Done, change)
			} else {
				result.Left = append(result.Left, change)
			}
		}
	}
	result.Message = w.sumUp(result)
	return result, nil
}

func (w wording) sumUp(c status.Changes) string {
	did, left := w.did, "left"
	if c.DryRun {
		did, left = "Would "+w.do, "leave"
	}
	switch done := did + " " + status.Plural(len(c.Done), w.thing); {
	case len(c.Left) > 0:
		return fmt.Sprintf("%s, and %s %d.", done, left, len(c.Left))
	case len(c.Done) > 0:
		return done + "."
	}
	return "No " + w.thing + " matches."
}
