package status

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/upstream"
	"github.com/pvegate/pvegate/internal/version"
)

// Source is what a replica knows.
type Source struct {
	Ledger *store.Ledger
	Nodes  func() []upstream.Node
	// StopsBy is set when the replica is told to stop.
	StopsBy *atomic.Pointer[time.Time]
	// Countdown, if there is one, keeps the likely waits from rising.
	Countdown *Countdown
}

// Status describes the present. It lists up to limit queued jobs for each lane,
// and as many recent jobs and IDs.
func (s Source) Status(viewer Viewer, limit int) Status {
	status := store.Read(s.Ledger, func(v core.View) Status { return s.of(v, viewer, limit) })
	status.Version = version.String()

	_, err := s.Ledger.Health()
	status.Store = Store{Kind: "embedded", Healthy: err == nil}
	if s.Ledger.Shared() {
		status.Store.Kind = "redis"
	}
	if err != nil && viewer.Audit {
		status.Store.Error = err.Error()
	}
	if err != nil && status.Drain != nil {
		status.Drain.Safe = false
	}
	for _, node := range s.Nodes() {
		described := Upstream{Node: node.Name, Healthy: node.Healthy, NoQuorum: node.NoQuorum}
		if viewer.Audit {
			described.URL, described.Error = node.URL, node.Error
		}
		status.Upstreams = append(status.Upstreams, described)
	}
	return status
}

// of describes the records alone.
func (s Source) of(v core.View, viewer Viewer, limit int) Status {
	r := report{view: explain.WithLine(v), viewer: viewer, limit: limit, lanes: map[job.Lane]*Lane{}}
	r.Status = Status{Now: v.Now, Viewer: viewer, Draining: v.Draining(), Watching: v.Policy.Watch, Jobs: []Job{}, Recent: []Job{}, Findings: []Finding{}}
	if r.Draining && (viewer.Audit || viewer.Modify) {
		r.Drain = drainOf(v, viewer)
	}
	if s.StopsBy != nil && s.StopsBy.Load() != nil {
		r.Stopping = stoppingOf(v, viewer, *s.StopsBy.Load())
	}
	if viewer.Audit {
		totals := v.Totals()
		r.Totals = &Totals{ConflictsPrevented: totals.Conflicts, RetriesHidden: totals.Retries}
	}
	r.addRecent()
	r.addStarted()
	r.addQueued(s.queue(r.view))
	r.addLanes()
	r.addHolds()
	r.addFindings()
	return r.Status
}

// report is a Status in the making.
type report struct {
	Status
	view   *explain.Table
	viewer Viewer
	limit  int
	lanes  map[job.Lane]*Lane
}

func (r *report) addRecent() {
	var finished []*job.Job
	for j := range r.view.All.Jobs() {
		if j.Finished() {
			finished = append(finished, j)
		}
	}
	slices.SortFunc(finished, func(a, b *job.Job) int { return cmp.Or(b.End.At.Compare(a.End.At), strings.Compare(a.ID, b.ID)) })
	for _, j := range finished {
		if r.viewer.Sees(j.Asked.Caller) && len(r.Recent) < r.limit {
			r.Recent = append(r.Recent, JobOf(j, r.viewer, r.view))
		}
	}
}

func (r *report) addStarted() {
	for _, j := range started(r.view.All) {
		if !r.viewer.Sees(j.Asked.Caller) {
			continue
		}
		r.Counts.Running++
		for _, l := range j.Step().Lanes {
			r.lane(l).Running++
		}
		r.Jobs = append(r.Jobs, JobOf(j, r.viewer, r.view))
	}
}

func (r *report) addHolds() {
	r.IDs = HoldsOf(r.view.All, r.viewer)
	for _, h := range r.IDs {
		if h.State == string(ids.Reserved) {
			r.Counts.Reserved++
		} else {
			r.Counts.Withheld++
		}
	}
	slices.SortFunc(r.IDs, func(a, b Hold) int { return cmp.Or(b.Since.Compare(a.Since), b.VMID-a.VMID) })
	r.IDs = r.IDs[:min(len(r.IDs), r.limit)]
}

func (r *report) addFindings() {
	for f := range finding.All(r.view.All) {
		if f.Suspected || !r.viewer.Sees(f.Caller) {
			continue
		}
		finding := Finding{
			ID: f.ID(), Kind: string(f.Kind), Caller: f.Caller, VMID: f.VMID, Title: f.Title, Cause: f.Cause, Cure: f.Cure,
			Since: f.Since, Dismissible: f.Dismissible() && r.viewer.Changes(f.Caller),
			Abandoned: slices.Contains([]finding.Kind{finding.Unclaimed, finding.Unconfigured, finding.NeverStarted}, f.Kind),
		}
		if r.viewer.Audit && f.Background != "" {
			finding.Cause += " " + f.Background
		}
		r.Findings = append(r.Findings, finding)
	}
	slices.SortFunc(r.Findings, func(a, b Finding) int { return cmp.Or(b.Since.Compare(a.Since), strings.Compare(a.ID, b.ID)) })
}

// IDs lists a page of the viewer's reserved and withheld IDs, lowest first.
func (s Source) IDs(viewer Viewer, offset, limit int) IDPage {
	return store.Read(s.Ledger, func(v core.View) IDPage {
		holds := HoldsOf(v, viewer)
		slices.SortFunc(holds, func(a, b Hold) int { return a.VMID - b.VMID })
		rest := holds[min(offset, len(holds)):]
		return IDPage{Now: v.Now, Total: len(holds), IDs: rest[:min(limit, len(rest))]}
	})
}

// HoldsOf lists the reserved and withheld IDs that the viewer may see, each once. A claim supersedes both.
func HoldsOf(v core.View, viewer Viewer) []Hold {
	holds := []Hold{}
	for h := range v.IDs().Holds() {
		if h == v.IDs().ShownHold(h.VMID) && viewer.Sees(h.Caller) && v.Locks().Claim(h.VMID) == nil {
			holds = append(holds, Hold{
				VMID: h.VMID, State: string(h.Reason), Caller: h.Caller, Since: h.Since, Until: h.Until, Releasable: viewer.Changes(h.Caller),
				Mark: MarkOf(h),
			})
		}
	}
	return holds
}

// MarkOf returns "" for nil. The time is part of a mark because the processes that share a token are one caller.
func MarkOf(h *ids.Hold) string {
	if h == nil {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendln(nil, h.Caller, h.Reason, h.Since.UnixNano()))
	return hex.EncodeToString(sum[:4])
}

// JobOf copies the fields that may be shown, one by one, so that nothing sealed gets out.
func JobOf(j *job.Job, viewer Viewer, table *explain.Table) Job {
	now := table.Now
	own := Job{
		ID: j.ID, Call: j.Asked.Kind, Caller: j.Asked.Caller, Client: j.Asked.Client, Node: j.ShownOn(), VMID: j.Asked.VMID, Source: j.Asked.Source, Name: j.Asked.Name,
		Lanes: make([]string, len(j.Step().Lanes)), State: string(j.State), Activity: table.Activity(j, viewer.Sees), TaskID: j.Reply.TaskID, Attempts: j.Tries,
		Created: j.Asked.At, Ended: j.End.At, WaitSeconds: seconds(j.TimeQueued(now)), RunSeconds: seconds(Ran(j, now)),
		Exit: j.End.Exit, Cause: causeOf(j), Orphans: j.Orphans, Parked: j.Control.Parked, Cancellable: j.Cancellable() && viewer.Changes(j.Asked.Caller),
		Steps: stepsOf(j), Undone: j.End.Undone,
	}
	for i, l := range j.Step().Lanes {
		own.Lanes[i] = l.String()
	}
	if j.State == job.Running {
		own.Percent = j.Attempt.Percent
	}
	if j.State == job.Queued {
		wait := table.RootCause(j)
		own.WaitsFor = &Wait{Lock: wait.Lock.String(), Holders: explain.Holders(wait, j, viewer.Sees)}
	}
	return own
}

// Ran returns the time that a job has spent started, in all its attempts.
func Ran(j *job.Job, now time.Time) time.Duration {
	return max(cmp.Or(j.End.At, now).Sub(j.Asked.At)-j.TimeQueued(now), 0)
}

func seconds(d time.Duration) float64 { return float64(max(d, 0).Milliseconds()) / 1000 }

// causeOf is a failed job's outcome, and empty for any other job.
func causeOf(j *job.Job) string {
	if j.State != job.Failed {
		return ""
	}
	return string(j.End.Outcome)
}
