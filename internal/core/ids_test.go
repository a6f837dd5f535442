package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

func TestReservationsLapse(t *testing.T) {
	w := newWorld()
	offered, err := w.offer(ids.Search{Asker: w.asker("alice"), Bounds: limits.Span{From: 100, To: 999}, Next: 100})
	require.NoError(t, err)
	require.Equal(t, ids.Free, w.check(500, "alice"))

	w.pass(59 * time.Second)
	require.Equal(t, ids.Taken, w.check(500, "bob"))
	_, err = w.create("bob", offered)
	require.ErrorContains(t, err, "reserved for another caller")

	w.pass(time.Second)
	require.Equal(t, ids.Free, w.check(500, "bob"))
	w.pass(14*time.Minute - time.Second)
	require.Equal(t, ids.Taken, w.check(offered, "bob"))
	w.pass(time.Second)
	require.Equal(t, ids.Free, w.check(offered, "bob"))
}

func TestAnOldReservationRefusesNoClaim(t *testing.T) {
	w := newWorld()
	offered, _ := w.offer(ids.Search{Asker: w.asker("alice"), Bounds: limits.Span{From: 100, To: 999}, Next: 100})
	w.pass(time.Minute)
	_, err := w.create("bob", offered)
	require.NoError(t, err)
	_, err = w.create("alice", offered)
	require.ErrorContains(t, err, "another request is creating it")
}

func TestOnlyUnusedReservationsCountAgainstTheLimit(t *testing.T) {
	w := newWorld()
	w.policy.Reservations = 1
	require.Equal(t, ids.Free, w.check(500, "alice"))
	require.Equal(t, ids.OverLimit, w.check(501, "alice"))
	_, err := w.create("alice", 500)
	require.NoError(t, err)
	require.Equal(t, ids.Free, w.check(501, "alice"))
}

func TestWithheldIDs(t *testing.T) {
	destroy := func(t *testing.T, w *world) {
		w.runToEnd(t, must(w.apply(w.write("alice", 500, job.Removes))), job.Succeeded)
	}
	fail := func(t *testing.T, w *world) {
		w.runToEnd(t, must(w.create("alice", 500)), job.FailedInProxmox)
	}
	for lasts, withhold := range map[time.Duration]func(*testing.T, *world){15 * time.Minute: destroy, 24 * time.Hour: fail} {
		t.Run("read taken for "+lasts.String(), func(t *testing.T) {
			w := newWorld()
			withhold(t, w)
			w.pass(lasts - time.Second)
			require.Equal(t, ids.Taken, w.check(500, "alice"))
			w.pass(time.Second)
			require.Equal(t, ids.Free, w.check(500, "bob"))
		})
		t.Run("end when the owner checks and at once reads, not after "+lasts.String(), func(t *testing.T) {
			w := newWorld()
			withhold(t, w)
			letGo := func(caller string) (done bool) {
				w.do(func(tx *Tx) { done = tx.IDs().LetGo(500, caller) })
				return done
			}
			require.False(t, letGo("alice"), "a read alone")
			w.check(500, "bob")
			require.False(t, letGo("bob"), "another caller")
			w.check(500, "alice")
			w.pass(10 * time.Second)
			require.False(t, letGo("alice"), "too long after the check")
			w.check(500, "alice")
			w.check(501, "alice")
			require.False(t, letGo("alice"), "a scan of the range")
			w.check(500, "alice")
			require.True(t, letGo("alice"))
			require.Equal(t, ids.Free, w.check(500, "bob"))
		})
	}
}

func TestAnAnswerFromBeforeAGuestWasMadeIsNotTrusted(t *testing.T) {
	w := newWorld()
	slow := w.asker("bob")
	j := must(w.create("alice", 500))
	w.pass(5 * time.Second)
	w.runToEnd(t, j, job.Succeeded)
	w.do(func(tx *Tx) { require.Equal(t, ids.Taken, tx.IDs().Check(500, slow, false)) })
}

func TestAUsedIDComesUpAgainOnlyWhenTheRangeWraps(t *testing.T) {
	w := newWorld()
	w.do(func(tx *Tx) { tx.IDs().SawGuest(111, w.asker("alice")) })
	var vmids []int
	for range 14 {
		id, err := w.offer(ids.Search{Asker: w.asker("alice"), Bounds: limits.Span{From: 100, To: 113}, Next: 100})
		require.NoError(t, err)
		vmids = append(vmids, id)
	}
	require.Equal(t, []int{110, 112, 113, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 111}, vmids)
	_, err := w.offer(ids.Search{Asker: w.asker("alice"), Bounds: limits.Span{From: 100, To: 113}, Next: 100})
	require.EqualError(t, err, "unable to get any free VMID in range [100, 113]")
}

func TestStridesMissNoFreeIDInATightRange(t *testing.T) {
	for free := 101; free <= 160; free++ {
		w := newWorld()
		search := ids.Search{Asker: w.asker("alice"), Bounds: limits.Span{From: 101, To: 160}, Next: 100}
		for id := 0; id != free; search.Misses = append(search.Misses, id) {
			var err error
			id, err = w.offer(search)
			require.NoError(t, err)
			require.NotContains(t, search.Misses, id)
		}
	}
}

func TestTheGuardLastsAMinute(t *testing.T) {
	w := newWorld()
	_, err := w.create("alice", 500)
	require.NoError(t, err)
	for caller, client := range map[string]string{"bob": tidy, "carol": plain} {
		loser := w.write(caller, 500, job.Makes)
		loser.Asked.Client = client
		_, err = w.apply(loser)
		require.Error(t, err)
	}
	w.pass(59 * time.Second)
	require.Error(t, w.view().IDs().CheckGuard(500, "bob", tidy, "anywhere"))
	require.NoError(t, w.view().IDs().CheckGuard(500, "bob", plain, ""), "another program with the same credential")
	require.NoError(t, w.view().IDs().CheckGuard(500, "carol", plain, ""), "a client that deletes nothing after an error")
	require.NoError(t, w.view().IDs().CheckGuard(500, "alice", tidy, ""))
	w.pass(time.Second)
	require.NoError(t, w.view().IDs().CheckGuard(500, "bob", tidy, ""))
}
