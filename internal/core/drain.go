package core

import (
	"slices"
	"time"
)

// resultOwedFor is how long a drain waits for a client to read a job's result.
const resultOwedFor = 10 * time.Minute

// Draining reports whether new requests are passed straight through.
func (v View) Draining() bool { return v.get(drainKey) != none }

// Drained reports whether a drain passes the calls on a guest through. While it has jobs, they would jump its line.
func (v View) Drained(vmid int) bool {
	return v.Draining() && !slices.ContainsFunc(v.Writes(vmid), func(j *Job) bool { return !j.Quiet() })
}

// Drain switches every replica to plain pass-through, or back.
func (tx *Tx) Drain(on bool, by string) {
	switch {
	case on == tx.Draining():
	case on:
		tx.flag(drainKey, 0)
		tx.report(DrainChanged, by, 0, "new requests pass straight through")
	default:
		tx.remove(drainKey)
		tx.report(DrainChanged, by, 0, "new requests are governed again")
	}
}

// Outstanding counts what still needs pvegate: unfinished jobs, and results that
// a client has yet to read under a task ID that Proxmox would not answer truly.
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

func (v View) owesResult(j *Job) bool {
	return j.Finished() && j.OwedResult() && v.Now.Sub(j.Ended) < resultOwedFor
}
