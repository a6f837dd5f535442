package store

import (
	"context"
	"time"
)

const (
	// askTurnAfter lets replicas that are near the store settle their races by trying again,
	// which keeps nobody waiting.
	askTurnAfter = 20 * time.Millisecond
	// turnSlack covers the pause between two tries.
	turnSlack = 10 * time.Millisecond
	// rivalFor is how long after another replica's commit a next one is expected.
	rivalFor = time.Second / 2
)

// race is how the writer is faring against other replicas.
type race struct {
	// firstTry is when it began on the present batch, and thisTry when it last began again.
	firstTry, thisTry time.Time
	// reading is how long the last reading of the store took, and rivalSeen when one last showed another's commit.
	reading   time.Duration
	rivalSeen time.Time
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

// turnBeforeReading is the turn that a far replica asks for with its reading, while others are busy. It would lose
// its first try, and so spares two round trips. A trial on the mirror shows whether it will have anything to commit.
func (l *Ledger) turnBeforeReading(batch []request) time.Duration {
	turn := 2*l.race.reading + turnSlack
	far := l.race.reading >= askTurnAfter && l.warnings.slowReadings >= 3 // One slow reading may be a busy moment.
	if !far || time.Since(l.race.rivalSeen) > rivalFor || turn > l.Policy().Lease/8 {
		return 0
	}
	if changes, _ := l.run(inOrder(batch), ""); len(changes) == 0 { // A fault shows again in the real run.
		return 0
	}
	return turn
}

func (l *Ledger) since(ctx context.Context, turn time.Duration) (Changes, error) {
	if giver, gives := l.store.(TurnGiver); gives && turn > 0 {
		return giver.SinceInTurn(ctx, l.version, turn)
	}
	return l.store.Since(ctx, l.version)
}
