package store

import "time"

type health struct {
	err   error
	since time.Time
	// readable means that the store answers, and only the writes fail.
	readable bool
}

// Health returns the store's last error, or nil if it works, and for how long that
// has been so. A pause of this process or a repair starts the count again.
func (l *Ledger) Health() (time.Duration, error) {
	h := l.health.Load()
	return time.Since(h.since), h.err
}

// RefusesWrites reports whether the store answers, yet this replica cannot commit.
func (l *Ledger) RefusesWrites() bool { return l.health.Load().readable }

func (l *Ledger) setHealth(err error, readable bool) {
	old := l.health.Load()
	switch {
	case l.life.Err() != nil, err == nil && old.err == nil:
	case err == nil:
		l.log.Info().Str("down_for", time.Since(old.since).Round(time.Millisecond).String()).Msg("the store is back")
		l.health.Store(&health{since: time.Now()})
	case old.err == nil:
		l.log.Error().Err(err).Msg("the store is down: governed calls wait, and all others pass through")
		l.health.Store(&health{err, time.Now(), readable})
	default:
		l.health.Store(&health{err, old.since, readable})
	}
}
