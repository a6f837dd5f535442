package store

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
)

func TestAStepOfTheStoresClockChangesNoLease(t *testing.T) {
	for _, step := range []time.Duration{3 * time.Hour, -time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t)
			holder, other := open(t, s), open(t, s)
			takeOver := func(tx *core.Tx) {
				tx.Upkeep()
				tx.Reap(false)
				schedule(tx)
			}
			holder.promise("a", 200)
			holder.do(schedule)
			holder.skew.Store(int64(step))
			other.skew.Store(int64(step))
			time.Sleep(holder.Policy().Lease - time.Second)
			other.do(takeOver)
			require.Equal(t, holder.Replica(), other.job("a").Attempt.Owner, step)
			require.WithinDuration(t, time.Now().Add(step), holder.Now(), time.Second)

			time.Sleep(time.Second)
			other.do(takeOver)
			require.Equal(t, other.Replica(), other.job("a").Attempt.Owner, step)
			holder.do(finish("a"))
			require.Equal(t, job.Sending, other.job("a").State, "only the new owner may end it")
		})
	}
}

func TestAClockThatWasSetBackDuringAStopKeepsNoLeaseAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t)
		dead := open(t, s)
		dead.promise("a", 200)
		dead.do(schedule)
		dead.Ledger.Close()
		next := open(t, s, func(o *Options) { o.Store.(*line).skew.Store(int64(-time.Hour)) })
		time.Sleep(next.Policy().Lease)
		next.do(func(tx *core.Tx) { tx.Reap(false) })
		require.Empty(t, next.job("a").Attempt.Owner)
	})
}

func TestDrainAwaitsAResultOnlyWhileItsCallerIsReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, newStore(t), func(o *Options) { o.Policy.Recent = 0 })
		owedAfter := func(d time.Duration) int {
			time.Sleep(d)
			r.do((*core.Tx).Upkeep)
			return Read(r.Ledger, func(v core.View) int { return len(v.Outstanding().Results) })
		}
		for i, id := range []string{"read", "unread"} {
			r.promise(id, 200+i)
			r.do(schedule)
			r.do(finish(id))
		}
		r.do(func(tx *core.Tx) { tx.Drain(true, "") })
		require.Equal(t, 2, owedAfter(15*time.Second))
		r.do(func(tx *core.Tx) { tx.MarkSeen("read") })
		require.Equal(t, 1, owedAfter(15*time.Second))
		require.Zero(t, owedAfter(5*time.Second))
		require.Equal(t, []*job.Job{r.job("unread")}, Read(r.Ledger, core.View.Outstanding).Unread)
		require.Zero(t, owedAfter(10*time.Minute))
		require.Nil(t, r.job("unread"))
	})
}

func TestJobEndsThoughItsNodeAnswersOnlyProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, newStore(t), func(o *Options) { o.Policy.QueueWait = 10 * time.Second })
		r.promise("a", 200)
		for i := 0; i < 20 && !r.job("a").Finished(); i++ {
			time.Sleep(r.Policy().Backoff)
			r.do(func(tx *core.Tx) {
				for o := range tx.Locks().Obstacles() {
					tx.Locks().Lift(o)
				}
				schedule(tx)
				tx.Conclude(tx.Job("a").Run(), core.Result{Outcome: job.Unreachable})
			})
		}
		require.Equal(t, job.NodeDown, r.job("a").End.Outcome)
	})
}

func TestRestoredHoldOfAnEndedDestroyDoesNotLastForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newRecorder(t)
		r := open(t, s)
		held := func() bool {
			r.do((*core.Tx).Upkeep)
			return Read(r.Ledger, func(v core.View) bool { return v.IDs().ShownHold(200) != nil })
		}
		r.do(func(tx *core.Tx) {
			_, _ = tx.Admit(core.Application{Job: job.Job{ID: "a", Asked: job.Request{VMID: 200, Effect: job.Removes}}})
		})
		require.True(t, held())
		snapshot := s.fork(t)
		r.do(func(tx *core.Tx) { tx.Cancel("a", "called off") })
		r.moveTo(snapshot)
		require.False(t, held())
	})
}
