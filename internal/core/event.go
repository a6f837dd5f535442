package core

import "time"

// Decision names something that the rules decided. The set is small and fixed,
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
	CapChanged   Decision = "copy-cap-changed"
	DrainChanged Decision = "drain-changed"
)

// Event reports one decision, after the store has it.
type Event struct {
	Decision Decision
	Caller   string
	VMID     int
	// Job is the job as the decision left it, if there is one.
	Job *Job
	// Wait is how long that job has spent queued.
	Wait   time.Duration
	Detail string
}

func (tx *Tx) report(d Decision, caller string, vmid int, detail string) {
	tx.events = append(tx.events, Event{Decision: d, Caller: caller, VMID: vmid, Detail: detail})
}

func (tx *Tx) reportJob(d Decision, j *Job, detail string) {
	tx.events = append(tx.events, Event{
		Decision: d, Caller: j.Caller, VMID: j.VMID, Job: j, Wait: j.Wait(tx.Now), Detail: detail,
	})
}
