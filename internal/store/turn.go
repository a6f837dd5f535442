package store

import "time"

const (
	// askTurnAfter lets replicas that are near the store settle their races by trying again,
	// which keeps nobody waiting.
	askTurnAfter = 20 * time.Millisecond
	// turnSlack covers the pause between two tries.
	turnSlack = 10 * time.Millisecond
)

// race is how the writer is faring against other replicas.
type race struct {
	// firstTry is when it began on the present batch, and thisTry when it last began again.
	firstTry, thisTry time.Time
}

// turnWanted is the Turn of a commit that is about to be sent. It lasts for two tries, as it may
// begin in the middle of one. A replica that needs a large part of a lease for one try gets none.
func (l *Ledger) turnWanted() time.Duration {
	// A try is a reading and then a commit, so the whole takes about twice as long as it has so far.
	try, longest := 2*time.Since(l.race.thisTry), l.Policy().Lease/8
	if time.Since(l.race.firstTry) < askTurnAfter || try > longest {
		return 0
	}
	return min(2*try+turnSlack, longest)
}
