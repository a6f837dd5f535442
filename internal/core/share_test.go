package core

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

// fill queues a caller's jobs of one size until it is refused, and counts them.
func (w *world) fill(t *testing.T, caller string, size int) (admitted int) {
	for ; ; admitted++ {
		j := w.copyTo(caller, 1000+w.jobs, sharedLane)
		j.Step().Sealed = make([]byte, size)
		if _, err := w.apply(j); err != nil {
			require.ErrorContains(t, err, "the queue is full")
			return admitted
		}
	}
}

func TestACallerGetsAShareOfWhatTheOthersLeaveOfTheQueue(t *testing.T) {
	w := newWorld()
	w.policy.QueueLength = 32
	require.Equal(t, []int{24, 6, 1, 1, 0}, []int{w.fill(t, "a", 1), w.fill(t, "b", 1), w.fill(t, "c", 1), w.fill(t, "d", 1), w.fill(t, "e", 1)})

	w = newWorld()
	w.policy.QueueBytes = 1600
	require.Equal(t, []int{8, 4, 0, 2}, []int{w.fill(t, "a", 100), w.fill(t, "b", 100), w.fill(t, "large", 401), w.fill(t, "c", 100)})
}

func TestACallerReservesHalfOfARangeUnlessItIsItsOwn(t *testing.T) {
	w, bounds := newWorld(), limits.Span{From: 1000, To: 1299}
	w.policy.Callers = map[string]limits.Team{"owner": {IDs: limits.Range{Span: limits.Span{From: 2000, To: 2299}}}}
	reserve := func(caller string, bounds limits.Span) (n int, err error) {
		for ; err == nil; n++ {
			_, err = w.offer(ids.Search{Asker: w.asker(caller), Bounds: bounds, Next: 100})
		}
		return n - 1, err
	}
	n, err := reserve("alice", bounds)
	require.Equal(t, 150, n)
	require.ErrorIs(t, err, ids.ErrReservations)
	n, err = reserve("owner", limits.Span{From: 2000, To: 2299})
	require.Equal(t, 300, n)
	require.ErrorAs(t, err, new(ids.ExhaustedError))

	w.pass(time.Minute)
	_, err = w.offer(ids.Search{Asker: w.asker("alice"), Bounds: bounds, Next: 100})
	require.NoError(t, err, "it gives up an old reservation for a new one")
	_, free := w.view().IDs().Offerable(limits.Range{}, bounds, nil)
	require.Equal(t, 150, free)
}

func TestAnIDThatMayNotBeWithheldKeepsALateDeleterFromItsNextGuest(t *testing.T) {
	w := newWorld()
	w.policy.Reservations, w.policy.Callers = 2, map[string]limits.Team{"bob": {IDs: limits.Range{Span: limits.Span{From: 900, To: 999}}}}
	for _, c := range []struct {
		vmid     int
		withheld bool
		why      string
	}{{900, false, "another's range"}, {500, true, "the first"}, {501, true, "the second"}, {502, false, "over its share"}} {
		j := w.write("alice", c.vmid, job.Removes)
		j.Asked.Client = lateDelete
		w.runToEnd(t, must(w.apply(j)), job.Succeeded)
		require.Equal(t, c.withheld, w.check(c.vmid, "bob") == ids.Taken, c.why)
		require.Equal(t, !c.withheld, w.view().IDs().CheckGuard(c.vmid, "alice", lateDelete, "") != nil, c.why)
	}
}

func TestChecksKeepAnIDForTwoMinutesInARowAtMost(t *testing.T) {
	w := newWorld()
	for range 12 {
		require.Equal(t, ids.Free, w.check(500, "alice"))
		require.Equal(t, ids.Taken, w.check(500, "bob"))
		w.pass(10 * time.Second)
	}
	for range 30 {
		require.Equal(t, ids.Free, w.check(500, "alice"))
		require.True(t, w.view().IDs().Available(500))
		w.pass(10 * time.Second)
	}
	w.pass(2 * time.Minute)
	require.Equal(t, ids.Free, w.check(500, "alice"))
	require.Equal(t, ids.Taken, w.check(500, "bob"), "after a pause its check counts again")
}

func TestALowPriorityStillGetsATurnEveryFiveMinutes(t *testing.T) {
	w := newWorld()
	w.policy.Copies, w.policy.Callers = map[string]int{sharedLane.Storage: 1}, map[string]limits.Team{"high": {Name: "high", Priority: 1}}
	for i := range 40 {
		must(w.apply(w.copyTo([]string{"high", "low"}[i%2], 1000+i, sharedLane)))
	}
	order := ""
	for range 14 {
		running := slices.Collect(w.view().Started())[0]
		order += running.Asked.Caller[:1]
		w.pass(time.Minute)
		w.runToEnd(t, running, job.Succeeded)
	}
	require.Equal(t, "hhhhhhlhhhhhlh", order)
}
