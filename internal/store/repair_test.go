package store

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
)

// These tests run on synctest's clock, so their sleeps take no time.

func TestReplicasMergeWhatEachKnowsBeforeAnyDecides(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		first, second := open(t, s), open(t, s)
		first.promise("a", 200)
		first.cut.Store(true)
		second.promise("b", 201)

		empty := newStore(t)
		first.moveTo(empty)
		second.moveTo(empty)
		first.cut.Store(false)
		first.promise("rival", 201)
		require.Nil(t, first.job("rival"))
		require.NotNil(t, first.job("a"))
		require.NotNil(t, first.job("b"))
	})
}

func TestOldSnapshotBringsBackNothingThatHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRecorder(t)
		r := open(t, s)
		r.promise("a", 200)
		r.do(func(tx *core.Tx) { tx.Drain(true, "") })
		snapshot := s.fork(t)
		r.do(func(tx *core.Tx) { tx.Drain(false, "") })
		r.do(schedule)
		r.do(finish("a"))
		time.Sleep(r.Policy().RecentFor + time.Second)
		r.do((*core.Tx).Upkeep)

		r.moveTo(snapshot)
		require.Nil(t, r.job("a"))
		require.False(t, Read(r.Ledger, core.View.Draining))
	})
}

func TestReplicaThatSleptThroughALossPutsNothingBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		awake, sleeper := open(t, s), open(t, s)
		awake.promise("a", 200)
		require.NotNil(t, sleeper.job("a"))
		sleeper.cut.Store(true)
		time.Sleep(time.Second)
		awake.do(schedule)
		awake.do(finish("a"))
		time.Sleep(awake.Policy().RecentFor + time.Second)
		awake.do((*core.Tx).Upkeep)

		empty := newStore(t)
		awake.moveTo(empty)
		sleeper.moveTo(empty)
		awake.promise("b", 201)
		time.Sleep(awake.Policy().Lease + time.Second)
		sleeper.cut.Store(false)
		require.Nil(t, sleeper.job("a"), "it would be sent again")
		require.NotNil(t, sleeper.job("b"))
	})
}

func TestReplicaThatIsALittleBehindDoesNotReviveAnArchivedJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		forgetful := func(o *Options) { o.Policy.RecentFor = 0 }
		ahead, behind := open(t, s, forgetful), open(t, s, forgetful)
		ahead.promise("a", 200)
		require.NotNil(t, behind.job("a"))
		behind.cut.Store(true)
		empty := newStore(t)
		ahead.moveTo(empty)
		behind.moveTo(empty)
		ahead.do(schedule)
		ahead.do(finish("a"))
		time.Sleep(time.Millisecond)
		ahead.do((*core.Tx).Upkeep)

		behind.cut.Store(false)
		require.Nil(t, behind.job("a"))
	})
}

// In a failover two primaries take writes for a moment. Each starts the same job.
func TestJobNeverStepsBackWhenTwoHistoriesMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newRecorder(t)
		stale, moved := open(t, old), open(t, old)
		stale.promise("a", 200)
		require.NotNil(t, moved.job("a"))
		promoted := old.fork(t)
		moved.moveTo(promoted)
		moved.do(schedule)
		moved.do(func(tx *core.Tx) { tx.Begun(tx.Job("a").Run(), "the task") })
		time.Sleep(time.Second)
		stale.do(schedule)

		stale.moveTo(promoted)
		require.Equal(t, "the task", stale.job("a").Task())
		require.Equal(t, moved.Replica(), stale.job("a").Attempt.Owner)
	})
}

func TestWriteThatWasNeverAcknowledgedIsNotPutBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newRecorder(t)
		replicated := func(o *Options) { o.Replicated = true }
		witness, writer := open(t, old, replicated), open(t, old, replicated)
		witness.promise("a", 200)
		promoted := old.fork(t)
		writer.promise("unacknowledged", 201)
		writer.cut.Store(true)
		require.NotNil(t, witness.job("unacknowledged"))

		open(t, promoted, replicated).promise("acknowledged", 201)
		witness.moveTo(promoted)
		require.Nil(t, witness.job("unacknowledged"), "two jobs would claim one ID")
		require.NotNil(t, witness.job("acknowledged"))

		witness.moveTo(newStore(t))
		require.NotNil(t, witness.job("acknowledged"), "an emptied store is still refilled")
	})
}

func TestPauseCountsAsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, newStore(t))
		time.Sleep(time.Minute)
		steady, _ := r.Health()
		require.Greater(t, steady, r.Policy().Lease)

		r.do(func(*core.Tx) { r.synced = r.synced.Add(-r.Policy().Lease) }) // As if the machine had stood still.
		r.do(nil)
		steady, err := r.Health()
		require.NoError(t, err)
		require.Zero(t, steady)
	})
}
