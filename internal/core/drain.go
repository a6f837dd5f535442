package core

import (
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

const (
	// pollsWithin is how long a client gets to come for a result. Those that poll do so every 10 s or less.
	pollsWithin = 20 * time.Second
	// resultOwedFor bounds the wait for one result, however many others its caller reads meanwhile.
	resultOwedFor = 10 * time.Minute
)

var draining = record.Define[record.Flag]("drain")

// Draining reports whether an operator has begun a drain.
func (v View) Draining() bool { return draining.Has(v.Records(), "") }

// StandsAside reports whether new requests are passed straight through, as in a drain and in watch mode.
func (v View) StandsAside() bool { return v.Policy.Watch || v.Draining() }

// LeavesAlone reports whether a call with these needs passes through for that reason. It does not while it would overtake a job on a guest or a file.
func (v View) LeavesAlone(needs ...job.Need) bool {
	return v.StandsAside() && !slices.ContainsFunc(needs, func(need job.Need) bool {
		for j := range v.Locks().Rivals(need) {
			if !j.Quiet() {
				return true
			}
		}
		return false
	})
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

// Work is what still needs pvegate.
type Work struct {
	// Jobs are unfinished. Results are finished jobs whose clients are still expected to read a result that
	// Proxmox could not report correctly under their task ID.
	Jobs, Results []*job.Job
	// ResultsFor is how long the last of the Results is still awaited, if nobody comes for any.
	ResultsFor time.Duration
	// Unread are results that are no longer awaited. Their clients have gone, or else are only paused.
	Unread []*job.Job
}

// Outstanding returns what a drain or a stop waits for. A caller's results are awaited for as long as it
// goes on reading some, since a controller with many machines takes a while to get round them all.
func (v View) Outstanding() (w Work) {
	lastNews := map[string]time.Time{}
	var owed []*job.Job
	for j := range v.Jobs() {
		switch caller := j.Asked.Caller; {
		case !j.Finished() && !j.Quiet():
			w.Jobs = append(w.Jobs, j)
		case v.justRead(j):
			lastNews[caller] = record.Later(lastNews[caller], v.Stored(j))
		case v.owesResult(j) && !v.Policy.Client(j.Asked.Client).Person:
			owed = append(owed, j)
		}
	}
	for _, j := range owed {
		if left := record.Later(j.End.At, lastNews[j.Asked.Caller]).Add(pollsWithin).Sub(v.Now); left > 0 {
			w.Results, w.ResultsFor = append(w.Results, j), max(w.ResultsFor, left)
		} else {
			w.Unread = append(w.Unread, j)
		}
	}
	return w
}

func (v View) owesResult(j *job.Job) bool {
	return j.Finished() && j.OwedResult() && v.Now.Sub(j.End.At) < resultOwedFor
}

func (v View) justRead(j *job.Job) bool { return j.Reply.Seen && v.Now.Sub(v.Stored(j)) < pollsWithin }
