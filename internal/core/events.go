package core

import (
	"slices"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

var (
	reports = record.Define[event.Report]("events")
	totals  = record.Define[Totals]("totals")
)

// eventsFor bounds how long events wait for a reader, should none come.
const eventsFor = 24 * time.Hour

// Totals counts, across replicas and restarts, what pvegate has spared its users.
type Totals struct {
	Conflicts int `json:"conflicts"`
	Retries   int `json:"retries"`
}

// Totals returns the running counts.
func (v View) Totals() Totals { return totals.Value(v.Records(), "") }

func (tx *Tx) reportJob(d event.Decision, j *job.Job, detail string) {
	tx.Events = append(tx.Events, event.Event{
		Decision: d, Caller: j.Asked.Caller, VMID: j.Asked.VMID, JobID: j.ID, Detail: job.Clip(detail),
		Outcome: j.End.Outcome, Job: j, Wait: j.TimeQueued(tx.Now),
	})
}

func (tx *Tx) storeEvents(commit string) {
	if len(tx.Events) == 0 {
		return
	}
	reports.PutFor(tx.Batch, commit, event.Report{Replica: tx.Replica, Events: tx.Events}, eventsFor)
	counted := tx.Totals()
	for _, e := range tx.Events {
		switch e.Decision {
		case event.IDConflict:
			counted.Conflicts++
		case event.JobRetried:
			counted.Retries++
		}
	}
	if counted != tx.Totals() {
		totals.Put(tx.Batch, "", counted)
	}
}

// Reports returns, oldest first, the reports that a replica should read: its own,
// and those of others that have lain unread for so long that their replica must be gone.
func (v View) Reports(replica string, abandonedAfter time.Duration, read map[string]bool) []event.Report {
	var unread []event.Report
	for name, stored := range reports.All(v.Records()) {
		if read[name] || (stored.Replica != replica && v.Now.Sub(reports.Record(v.Records(), name).Written) < abandonedAfter) {
			continue
		}
		report := event.Report{Key: name, Replica: stored.Replica, Events: slices.Clone(stored.Events)}
		for i, e := range report.Events {
			if e.Job == nil && e.JobID != "" {
				report.Events[i].Job = v.Job(e.JobID)
			}
		}
		unread = append(unread, report)
	}
	slices.SortFunc(unread, func(a, b event.Report) int { return strings.Compare(a.Key, b.Key) })
	return unread
}

// HasReport reports whether a report is still stored.
func (v View) HasReport(key string) bool { return reports.Has(v.Records(), key) }

// Discard removes a report that has been read.
func (tx *Tx) Discard(key string) { reports.Remove(tx.Batch, key) }
