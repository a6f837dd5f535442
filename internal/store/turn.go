package store

import "time"

const (
	// askTurnAfter lets replicas that are near the store settle their races by trying again,
	// which keeps nobody waiting.
	askTurnAfter = 20 * time.Millisecond
	// turnSlack covers the pause between two tries.
	turnSlack = 10 * time.Millisecond

	// The store is too far if farReadings in a row each take longer than farAway, which a busy
	// moment does not explain. The warning is repeated after farRepeat.
	farAway     = 10 * time.Millisecond
	farReadings = 20
	farRepeat   = time.Hour
)

// race is how the writer is faring against other replicas.
type race struct {
	// firstTry is when it began on the present batch, and thisTry when it last began again.
	firstTry, thisTry time.Time
	// slowReadings counts the latest readings of the store that were all slow.
	slowReadings int
	warned       time.Time
	// lapsed says that this replica had jobs and no lease when it last looked.
	lapsed bool
}

// turnWanted is the Turn of a commit that is about to be sent.
func (l *Ledger) turnWanted() time.Duration {
	// A try is a reading and a commit, so this one is half over. A turn can begin in the middle of one.
	try, longest := 2*time.Since(l.race.thisTry), l.Policy().Lease/8
	if time.Since(l.race.firstTry) < askTurnAfter || try > longest {
		return 0
	}
	return min(2*try+turnSlack, longest)
}

// watchDistance is told how long each reading of the store took.
func (l *Ledger) watchDistance(took time.Duration) {
	if l.race.slowReadings++; took <= farAway {
		l.race.slowReadings = 0
	}
	if l.race.slowReadings >= farReadings && time.Since(l.race.warned) > farRepeat {
		l.race.warned = time.Now()
		l.log.Warn().Str("round_trip", took.Round(time.Millisecond).String()).
			Msg("Redis is too far from this replica, which slows every replica down: run it within " + farAway.String() + " of Redis")
	}
}

// watchLease must look before the copy catches up, which may show the jobs as another's already.
func (l *Ledger) watchLease() {
	v := l.state.At(l.Now(), l.Policy())
	jobs, known := v.JobsAt(l.replica), l.race.lapsed
	if l.race.lapsed = jobs > 0 && v.LeaseEnd(l.replica).IsZero(); l.race.lapsed && !known {
		l.log.Warn().Int("jobs", jobs).Str("lease", v.Policy.Lease.String()).
			Msg("this replica lost its lease, as it was paused or could not commit in time: other replicas may take over its jobs")
	}
}
