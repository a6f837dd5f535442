// Package event names what the core decides. Whatever only watches pvegate, such as the log, reads these events.
package event

import (
	"time"

	"github.com/pvegate/pvegate/internal/core/job"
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

	GuestElsewhere Decision = "guest-elsewhere"
	LockLeft       Decision = "lock-left"

	DiskOrphaned Decision = "disk-orphaned"
	DiskFreed    Decision = "disk-freed"
	StorageFull  Decision = "storage-full"
	CapChanged   Decision = "copy-cap-changed"
	DrainChanged Decision = "drain-changed"
)

// Event reports one decision. It is stored in the commit that makes the decision,
// and read from there, so that no reader can delay or undo one and a crash loses none.
type Event struct {
	Decision Decision `json:"decision"`
	Caller   string   `json:"caller,omitempty"`
	VMID     int      `json:"vmid,omitempty"`
	JobID    string   `json:"job,omitempty"`
	Detail   string   `json:"detail,omitempty"`
	// Node is where an orphaned disk lies.
	Node string `json:"node,omitempty"`
	// Outcome is how the job has ended.
	Outcome job.Outcome `json:"outcome,omitempty"`
	// Job is the job as the decision left it, and Wait how long it had been queued.
	// An event that has been through the store has the job as it is now, or nil.
	Job  *job.Job      `json:"-"`
	Wait time.Duration `json:"-"`
}

// Report is the events of one commit. It stays in the store until it has been read.
type Report struct {
	Key     string  `json:"-"`
	Replica string  `json:"replica"`
	Events  []Event `json:"events"`
}

// List is the events of a batch of decisions.
type List []Event

// Add reports a decision that is about no job.
func (l *List) Add(d Decision, caller string, vmid int, detail string) {
	*l = append(*l, Event{Decision: d, Caller: caller, VMID: vmid, Detail: detail})
}
