package core

import (
	"slices"
	"strings"
	"time"
)

// Decision names something that was decided. The set is small and fixed,
// so it can label a metric.
type Decision string

// The decisions.
const (
	IDReserved  Decision = "reserved"
	IDRefused   Decision = "read-as-taken"
	IDConflict  Decision = "conflict"
	IDWithheld  Decision = "withheld"
	IDReleased  Decision = "released"
	IDExhausted Decision = "range-exhausted"

	JobQueued    Decision = "queued"
	JobRefused   Decision = "refused"
	JobJoined    Decision = "joined"
	JobIssued    Decision = "task-id-issued"
	JobStarted   Decision = "started"
	JobRetried   Decision = "retried"
	JobRequeued  Decision = "requeued"
	JobTakenOver Decision = "taken-over"
	JobUnwatched Decision = "unwatched"
	JobDone      Decision = "done"
	JobFailed    Decision = "failed"

	DiskOrphaned Decision = "disk-orphaned"
	DiskFreed    Decision = "disk-freed"
	StorageFull  Decision = "storage-full"
	CapChanged   Decision = "copy-cap-changed"
	DrainChanged Decision = "drain-changed"
)

const (
	eventsPrefix = "events/"
	// eventsFor bounds how long events wait for a reader, should none come.
	eventsFor = 24 * time.Hour
)

// Event reports one decision. It is stored in the commit that makes the decision,
// and read from there, so that no reader can delay or undo one and a crash loses none.
type Event struct {
	Decision Decision `json:"decision"`
	Caller   string   `json:"caller,omitempty"`
	VMID     int      `json:"vmid,omitempty"`
	JobID    string   `json:"job,omitempty"`
	Detail   string   `json:"detail,omitempty"`
	// Cause is why the job failed.
	Cause Cause `json:"cause,omitempty"`
	// Job is the job as the decision left it, and Wait how long it had been queued.
	// An event that has been through the store has the job as it is now, or nil.
	Job  *Job          `json:"-"`
	Wait time.Duration `json:"-"`
}

// Report is the events of one commit. It stays in the store until it has been read.
type Report struct {
	Key     string  `json:"-"`
	Replica string  `json:"replica"`
	Events  []Event `json:"events"`
}

func (tx *Tx) report(d Decision, caller string, vmid int, detail string) {
	tx.events = append(tx.events, Event{Decision: d, Caller: caller, VMID: vmid, Detail: detail})
}

func (tx *Tx) reportJob(d Decision, j *Job, detail string) {
	tx.events = append(tx.events, Event{
		Decision: d, Caller: j.Caller, VMID: j.VMID, JobID: j.ID, Detail: clip(detail), Cause: j.Cause, Job: j, Wait: j.Wait(tx.Now),
	})
}

// Reports returns, oldest first, the reports that a replica should read: its own,
// and those of others that have lain unread for so long that their replica must be gone.
func (v View) Reports(replica string, abandonedAfter time.Duration, read map[string]bool) []Report {
	var reports []Report
	for key, r := range v.state.reports {
		if read[key] || (r.Report.Replica != replica && v.Now.Sub(r.Written) < abandonedAfter) {
			continue
		}
		report := Report{Key: key, Replica: r.Report.Replica, Events: slices.Clone(r.Report.Events)}
		for i, e := range report.Events {
			if e.Job == nil && e.JobID != "" {
				report.Events[i].Job = v.Job(e.JobID)
			}
		}
		reports = append(reports, report)
	}
	slices.SortFunc(reports, func(a, b Report) int { return strings.Compare(a.Key, b.Key) })
	return reports
}

// HasReport reports whether a report is still stored.
func (v View) HasReport(key string) bool { return v.state.reports[key] != nil }

// Discard removes reports that have been read.
func (tx *Tx) Discard(keys []string) {
	for _, key := range keys {
		tx.remove(key)
	}
}
