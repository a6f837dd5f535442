package admin

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
)

const (
	// searchWithin bounds the reading of the archive, which has no index.
	searchWithin = 15 * time.Second
	// catchUpWithin bounds the wait for the ends of tasks, whose logs Proxmox may be slow to give. Until then they show as sent.
	catchUpWithin = 3 * time.Second
	maxQuery      = 255
	// MaxPage is the most entries in one answer about the history.
	MaxPage = 5000
)

// history answers with one page of the writes that match all parameters.
func (a *API) history(c call) (status.History, error) {
	search, ids, err := c.historySearch(a.Ledger.Policy())
	if err != nil {
		return status.History{}, err
	}
	page := a.search(c, search)
	history := store.Read(a.Ledger, func(v core.View) status.History {
		history := status.History{Now: v.Now, Jobs: []status.Job{}, Complete: !page.Partial && page.Next.ID == ""}
		if page.Next.ID != "" && !page.Partial {
			history.Next = fmt.Sprintf("%d-%s", page.Next.Created.UnixNano(), page.Next.ID)
		}
		table := explain.WithLine(v)
		for _, j := range page.Jobs {
			history.Jobs, ids[j.Asked.VMID] = append(history.Jobs, c.entry(j, table)), true
		}
		history.IDs = slices.DeleteFunc(status.HoldsOf(v, c.viewer), func(h status.Hold) bool { return !ids[h.VMID] })
		slices.SortFunc(history.IDs, func(a, b status.Hold) int { return a.VMID - b.VMID })
		return history
	})
	history.Jobs = a.Place(history.Jobs)
	return history, nil
}

// historySearch reads the parameters, and also returns the IDs that they name.
func (c call) historySearch(policy *limits.Policy) (s observe.Search, ids map[int]bool, err error) {
	bad := func(text string, args ...any) (observe.Search, map[int]bool, error) {
		return s, nil, refuse(http.StatusBadRequest, text, args...)
	}
	params := c.URL.Query()
	if s.Limit, err = c.limit(); err != nil {
		return s, nil, err
	}
	s.Limit, s.Words, s.Name = min(max(s.Limit, 1), MaxPage), strings.Fields(params.Get("q")), params.Get("name")
	if len(params.Get("q")) > maxQuery || len(s.Name) > maxQuery {
		return bad("q and name may have %d bytes", maxQuery)
	}
	vmid, valid := pve.ParseVMID(params.Get("vmid"))
	if !valid && params.Get("vmid") != "" {
		return bad("a VMID is a number from 100 to 999999999")
	}
	ids = map[int]bool{vmid: true}
	for _, word := range s.Words {
		id, _ := pve.ParseVMID(word)
		ids[id] = true
	}
	outcomes := strings.FieldsFunc(params.Get("outcome"), func(r rune) bool { return r == ',' })
	if slices.ContainsFunc(outcomes, func(o string) bool { return !slices.Contains(job.Standings, job.State(o)) }) {
		return bad("outcome must be one or more of %s", job.StandingNames())
	}
	cancelled := params.Get("cancelled")
	if !slices.Contains([]string{"", "true", "false"}, cancelled) {
		return bad("cancelled must be true or false")
	}
	var until time.Time
	for name, t := range map[string]*time.Time{"since": &s.Since, "until": &until} {
		if text := params.Get(name); text != "" && t.UnmarshalText([]byte(text)) != nil {
			return bad("%s must be a time such as 2026-03-01T14:00:00Z", name)
		}
	}
	if cursor := params.Get("cursor"); cursor != "" {
		created, id, _ := strings.Cut(cursor, "-")
		nanoseconds, err := strconv.ParseInt(created, 10, 64)
		if err != nil || id == "" {
			return bad("cursor must be the next of an earlier answer")
		}
		s.After = observe.Position{Created: time.Unix(0, nanoseconds), ID: id}
	}
	caller := params.Get("caller")
	s.Within = func(j *job.Job) bool { return vmid == 0 || j.Asked.VMID == vmid }
	s.Matches = func(j *job.Job) bool {
		return (caller == "" || policy.Covers(caller, j.Asked.Caller)) && (until.IsZero() || j.Asked.At.Before(until)) &&
			(cancelled == "" || (cancelled == "true") == (j.End.Outcome == job.Cancelled)) &&
			(len(outcomes) == 0 || slices.Contains(outcomes, string(j.Standing())))
	}
	return s, ids, nil
}

// entry describes a job with all that the history tells of it.
func (c call) entry(j *job.Job, table *explain.Table) status.Job {
	job := status.JobOf(j, c.viewer, table)
	job.Outcome, job.Address, job.Settings = string(j.Standing()), j.Address(), j.Asked.Settings
	job.Method, job.Path = j.Asked.Method, j.Asked.Path
	return job
}

// job describes one job, named by its own ID or its task ID, with its log.
func (a *API) job(c call) (status.Job, error) {
	name := c.PathValue("job")
	j, err := a.Ledger.JobByTask(c.Context(), name)
	if j == nil {
		j = store.Read(a.Ledger, func(v core.View) *job.Job { return findJob(v, name) })
	}
	if _, isTask := pve.ParseUPID(name); j == nil && !isTask {
		if page := a.search(c, observe.Search{Limit: 1, Within: func(j *job.Job) bool { return j.ID == name }}); len(page.Jobs) > 0 {
			j = page.Jobs[0]
		} else if page.Partial {
			err = store.ErrUnavailable
		}
	}
	if j == nil && err != nil {
		return status.Job{}, store.ErrUnavailable
	}
	if j == nil || !c.viewer.Sees(j.Asked.Caller) {
		return status.Job{}, errNoJob
	}
	own := store.Read(a.Ledger, func(v core.View) status.Job { return c.entry(j, explain.WithLine(v)) })
	if own.Outcome != string(job.Sent) { // Its log would end with a result that is not known.
		own.Log = store.Read(a.Ledger, func(v core.View) []string { return explain.LogOf(v, j) })
	}
	return a.Place([]status.Job{own})[0], nil
}

// search keeps to what the viewer may see. One search at a time reads the archive.
func (a *API) search(c call, s observe.Search) observe.Page {
	if a.CatchUp != nil {
		ctx, cancel := context.WithTimeout(c.Context(), catchUpWithin)
		a.CatchUp(ctx)
		cancel()
	}
	ctx, cancel := context.WithTimeout(c.Context(), searchWithin)
	defer cancel()
	select {
	case a.searching <- struct{}{}:
		defer func() { <-a.searching }()
	case <-ctx.Done():
	}
	within := s.Within
	s.Within = func(j *job.Job) bool { return within(j) && c.viewer.Sees(j.Asked.Caller) }
	return observe.History(ctx, a.Ledger, s)
}
