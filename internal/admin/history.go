package admin

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// searchWithin bounds the reading of the archive, which has no index.
	searchWithin = 15 * time.Second
	maxQuery     = 255
	maxFound     = 1000
)

// history finds jobs by VMID or by a part of the guest's name.
func (a *API) history(c call) (status.History, error) {
	query := strings.ToLower(strings.TrimSpace(c.URL.Query().Get("q")))
	limit, err := c.limit()
	if err != nil {
		return status.History{}, err
	}
	if query == "" || len(query) > maxQuery {
		return status.History{}, refuse(http.StatusBadRequest, "q must be a VMID or a part of a guest's name")
	}
	vmid, isID := pve.ParseVMID(query)
	jobs, complete := a.search(c, min(limit, maxFound), func(j *core.Job) bool {
		return (isID && j.VMID == vmid) || strings.Contains(strings.ToLower(j.Name), query)
	})
	history := store.Read(a.Ledger, func(v core.View) status.History {
		history := status.History{Now: v.Now, Jobs: []status.Job{}, Complete: complete}
		ids, table := map[int]bool{vmid: true}, v.TableWithLine()
		for _, j := range jobs {
			history.Jobs, ids[j.VMID] = append(history.Jobs, status.JobOf(j, c.viewer, table)), true
		}
		history.IDs = slices.DeleteFunc(status.HoldsOf(v, c.viewer), func(h status.Hold) bool { return !ids[h.VMID] })
		slices.SortFunc(history.IDs, func(a, b status.Hold) int { return a.VMID - b.VMID })
		return history
	})
	history.Jobs = a.Place(history.Jobs)
	return history, nil
}

// job describes one job, named by its own ID or its task ID, with its log.
func (a *API) job(c call) (status.Job, error) {
	name := c.PathValue("job")
	j, err := a.Ledger.JobByTask(c.Context(), name)
	if j == nil {
		j = store.Read(a.Ledger, func(v core.View) *core.Job { return findJob(v, name) })
	}
	if _, isTask := pve.ParseUPID(name); j == nil && !isTask {
		if found, _ := a.search(c, 0, func(j *core.Job) bool { return j.ID == name }); len(found) > 0 {
			j = found[0]
		}
	}
	if j == nil && err != nil {
		return status.Job{}, store.ErrUnavailable
	}
	if j == nil || !c.viewer.Sees(j.Caller) {
		return status.Job{}, errNoJob
	}
	job := store.Read(a.Ledger, func(v core.View) status.Job { return status.JobOf(j, c.viewer, v.TableWithLine()) })
	job.Log = store.Read(a.Ledger, func(v core.View) []string { return v.LogOf(j) })
	return a.Place([]status.Job{job})[0], nil
}

// search returns the viewer's newest jobs that match. One search at a time reads the archive.
func (a *API) search(c call, limit int, matches func(*core.Job) bool) (found []*core.Job, complete bool) {
	ctx, cancel := context.WithTimeout(c.Context(), searchWithin)
	defer cancel()
	select {
	case a.searching <- struct{}{}:
		defer func() { <-a.searching }()
	case <-ctx.Done():
	}
	return observe.History(ctx, a.Ledger, limit, func(j *core.Job) bool { return c.viewer.Sees(j.Caller) && matches(j) })
}
