package store

import "time"

// clockReading pairs the store's time with this process's monotonic clock.
type clockReading struct{ store, local time.Time }

// Now is the store's time. It keeps running while the process is paused or the
// store is down.
func (l *Ledger) Now() time.Time {
	c := l.clock.Load()
	return c.store.Add(time.Since(c.local))
}

// readClock takes the store's time from a call made at asked. Pairing it with the
// start of the call makes a lease look shorter to its holder, never longer.
func (l *Ledger) readClock(now, asked time.Time) {
	if l.clock.Load() == nil || time.Since(asked) < 500*time.Millisecond {
		l.clock.Store(&clockReading{now.Round(0).UTC(), asked})
	}
}
