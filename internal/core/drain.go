package core

import (
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// resultOwedFor is how long a drain waits for a client to read a job's result.
const resultOwedFor = 10 * time.Minute

var draining = record.Define[record.Flag]("drain")

// Draining reports whether new requests are passed straight through.
func (v View) Draining() bool { return draining.Has(v.Records(), "") }

// Drained reports whether calls on a guest pass through because of a drain. They do not while they would overtake its jobs.
func (v View) Drained(vmid int) bool {
	return v.Draining() && !slices.ContainsFunc(v.Locks().Writes(vmid), func(j *job.Job) bool { return !j.Quiet() })
}

// Drain switches every replica to plain pass-through, or back.
func (tx *Tx) Drain(on bool, by string) {
	switch {
	case on == tx.Draining():
	case on:
		draining.Put(tx.Batch, "", record.Flag{})
		tx.Events.Add(event.DrainChanged, by, 0, "new requests pass straight through")
	default:
		draining.Remove(tx.Batch, "")
		tx.Events.Add(event.DrainChanged, by, 0, "new requests are governed again")
	}
}

// Outstanding counts what still needs pvegate: unfinished jobs, and unread results that Proxmox could not report
// correctly under the client's task ID.
func (v View) Outstanding() (jobs, results int) {
	for j := range v.Jobs() {
		if v.owesResult(j) {
			results++
		} else if !j.Finished() && !j.Quiet() {
			jobs++
		}
	}
	return jobs, results
}

func (v View) owesResult(j *job.Job) bool {
	return j.Finished() && j.OwedResult() && v.Now.Sub(j.End.At) < resultOwedFor
}
