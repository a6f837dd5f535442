package core

import (
	"maps"
	"time"
)

// Latest returns the time of the latest write.
func (s *State) Latest() (latest time.Time) {
	for _, r := range s.records {
		latest = later(latest, r.Written)
	}
	return latest
}

// Shift moves every time that a decision depends on, after the store's clock has
// stepped by d. So no lease, wait or reservation grows longer or shorter.
func (tx *Tx) Shift(d time.Duration) {
	shift := func(times ...*time.Time) {
		for _, t := range times {
			if !t.IsZero() {
				*t = t.Add(d)
			}
		}
	}
	shiftJob := func(j Job) *Job {
		shift(&j.Created, &j.QueuedAt, &j.NotBefore, &j.Sent, &j.PhaseSince, &j.Untraced, &j.BusySince, &j.Ended)
		return &j
	}
	tx.flag(SteppedKey, 0)
	for key, old := range maps.Clone(tx.state.records) {
		r := *old
		shift(&r.Written, &r.Expires)
		switch {
		case r.Job != nil:
			r.Job = shiftJob(*r.Job)
		case r.SentAtOnce != nil:
			r.SentAtOnce = shiftJob(*r.SentAtOnce)
		case r.Holder != nil:
			r.Holder = new(*r.Holder)
			shift(&r.Holder.Since, &r.Holder.Until, &r.Holder.Checked)
		case r.Pace != nil:
			r.Pace = new(*r.Pace)
			shift(&r.Pace.LastTurn)
		case r.Finding != nil:
			r.Finding = new(*r.Finding)
			shift(&r.Finding.Since, &r.Finding.Due)
		}
		tx.set(key, &r)
	}
}

// SteppedKey names the record that each Shift rewrites, which tells other replicas that the step has been dealt with.
const SteppedKey = "clock-stepped"
