package store

import "time"

const (
	// The store is too far if farReadings in a row each take longer than farAway, which a busy
	// moment does not explain. The warning is repeated after farRepeat.
	farAway     = 10 * time.Millisecond
	farReadings = 20
	farRepeat   = time.Hour
)

// warnings is what the writer remembers in order to tell the operator of a trouble once.
type warnings struct {
	// slowReadings counts the latest readings of the store that were all slow.
	slowReadings int
	toldFar      time.Time
	// lapsed says that this replica had jobs and no lease when it last looked.
	lapsed bool
}

// watchDistance is told how long each reading of the store took.
func (l *Ledger) watchDistance(took time.Duration) {
	if l.warnings.slowReadings++; took <= farAway {
		l.warnings.slowReadings = 0
	}
	if l.warnings.slowReadings >= farReadings && time.Since(l.warnings.toldFar) > farRepeat {
		l.warnings.toldFar = time.Now()
		l.log.Warn().Str("round_trip", took.Round(time.Millisecond).String()).
			Msg("Redis is too far from this replica, which slows every replica down: run it within " + farAway.String() + " of Redis")
	}
}

// watchLease must look before the mirror catches up, which may show the jobs as another's already.
func (l *Ledger) watchLease() {
	v := l.state.At(l.Now(), l.Policy())
	jobs, known := v.JobsAt(l.replica), l.warnings.lapsed
	if l.warnings.lapsed = jobs > 0 && v.LeaseEnd(l.replica).IsZero(); l.warnings.lapsed && !known {
		l.log.Warn().Int("jobs", jobs).Str("lease", v.Policy.Lease.String()).
			Msg("this replica lost its lease, as it was paused or could not commit in time: other replicas may take over its jobs")
	}
}
