package store

import (
	"time"

	"github.com/pvegate/pvegate/internal/core"
)

const (
	// A reading of the store's clock counts only if it came within quickReading.
	quickReading = 500 * time.Millisecond
	// leastStep tells a clock that was set from one that drifts, or was read late.
	leastStep = 2 * time.Second
)

// clockReading pairs the store's time with this process's monotonic clock.
type clockReading struct{ store, local time.Time }

// Now is the store's time. It keeps running while the process is paused or the
// store is down.
func (l *Ledger) Now() time.Time {
	c := l.clock.Load()
	return c.store.Add(time.Since(c.local))
}

// readClock takes the store's time from a call made at asked, which also brought
// these changes. Pairing it with the start of the call makes a lease look shorter
// to its holder, never longer.
//
// If the clock has stepped, the old one runs on and l.step is set, until the writer
// has moved the records' times by as much.
func (l *Ledger) readClock(now, asked time.Time, changes []core.Change) {
	reading := &clockReading{now.Round(0).UTC(), asked}
	var latest time.Time
	moved := false
	for _, change := range changes {
		if r := change.Record; r != nil {
			if r.Written.After(latest) {
				latest = r.Written
			}
			if change.Key == core.SteppedKey {
				known := l.state.Record(change.Key)
				moved = known == nil || !known.Written.Equal(r.Written)
			}
		}
	}
	last := l.clock.Load()
	if last == nil && latest.Sub(now) > leastStep { // It was set back while no replica ran.
		last, moved = &clockReading{latest, asked}, false
		l.clock.Store(last)
	}
	if last == nil || moved {
		l.step = 0
		l.clock.Store(reading)
		return
	}
	if time.Since(asked) > quickReading {
		return
	}
	expected := last.store.Add(asked.Sub(last.local))
	l.step = reading.store.Sub(expected)
	// If others have written by the new time, it was this machine that stood still.
	if l.step.Abs() < leastStep || (l.step > 0 && latest.Sub(expected) > l.step/2) {
		l.step = 0
		l.clock.Store(reading)
	}
}

// followStep moves the records' times with the store's clock.
func (l *Ledger) followStep() error {
	if err := l.decide(func(tx *core.Tx) { tx.Shift(l.step) }); err != nil {
		return err
	}
	l.log.Warn().Str("step", l.step.Round(time.Second).String()).Msg("the store's clock has stepped; all stored times have moved with it")
	old := l.clock.Load()
	l.clock.Store(&clockReading{old.store.Add(l.step), old.local})
	l.synced, l.step = l.synced.Add(l.step), 0
	return nil
}
