package store

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/test/testenv"
)

func increment(tx *core.Tx) int {
	n, _ := strconv.Atoi(string(tx.Sealed("counter")))
	tx.Keep("counter", []byte(strconv.Itoa(n+1)))
	return n + 1
}

func TestEachDecisionAppliesOnceThoughCommitsRaceAndGoUnanswered(t *testing.T) {
	t.Parallel()
	const each = 40
	s := newStore(t)
	replicas := []replica{open(t, s), open(t, s), open(t, s)}
	counts := make([]int, each*len(replicas))
	var wg sync.WaitGroup
	for i, r := range replicas {
		r.mute.Store(2)
		for worker := range 4 {
			wg.Go(func() {
				for n := worker; n < each; n += 4 {
					counts[i*each+n], _ = Update(t.Context(), r.Ledger, increment)
				}
			})
		}
	}
	wg.Wait()
	slices.Sort(counts)
	for i, count := range counts {
		require.Equal(t, i+1, count)
	}
}

func TestReadsGoOnAndNotesWaitWhileTheStoreIsDown(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := open(t, newStore(t))
	r.promise("a", 200)
	r.cut.Store(true)
	require.ErrorIs(t, r.Fresh(t.Context()), errCut)

	j, err := r.JobByTask(t.Context(), spare("a"))
	require.NoError(t, err)
	require.Equal(t, 200, j.Asked.VMID)
	_, err = r.JobByTask(t.Context(), spare("b"))
	require.ErrorIs(t, err, ErrUnavailable, "it cannot know that there is no such job")

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, r.Do(gone, func(tx *core.Tx) { tx.Cancel("a", "abandoned") }), ErrUnavailable)
	r.Later(func(tx *core.Tx) { tx.Drain(true, "") })
	r.cut.Store(false)
	require.Equal(t, job.Queued, r.job("a").State)
	require.True(t, Read(r.Ledger, core.View.Draining))
}

func TestADecisionAtFaultFailsAloneAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*core.Tx){
		"a panic":              func(*core.Tx) { panic("at fault") },
		"a key that is long":   func(tx *core.Tx) { tx.Keep(strings.Repeat("k", 5000), []byte("v")) },
		"a value that is big":  func(tx *core.Tx) { tx.Keep("k", make([]byte, 5<<20)) },
		"a number with no end": func(tx *core.Tx) { tx.Saw(tx.Job("a").Run(), core.Progress{Percent: math.Inf(1)}) },
	} {
		r := open(t, newStore(t))
		r.promise("a", 200)
		r.do(schedule)
		r.cut.Store(true) // So that they all share a batch.
		for range 5 {
			r.Later(func(tx *core.Tx) { increment(tx) })
		}
		r.Later(func(tx *core.Tx) { increment(tx); fault(tx) })
		r.Later(func(tx *core.Tx) { increment(tx) })
		r.cut.Store(false)
		require.ErrorIs(t, r.Do(t.Context(), fault), ErrRejected, name)
		count, err := Update(t.Context(), r.Ledger, increment)
		require.NoError(t, err, name)
		require.Equal(t, 7, count, name)
	}
}

func TestAbandonedRequestsDoNotPileUpBehindAStuckWriter(t *testing.T) {
	t.Parallel()
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	var b backlog
	b.add(request{ctx: t.Context()})
	for range 10 * maxBatch {
		b.add(request{ctx: gone})
	}
	require.Less(t, b.len(), 2*maxBatch)
	require.Len(t, b.refill(nil), 1)
}

func TestRecordThatCannotBeReadStopsTheStartAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		`{"format":1,"job":{}}`:    `record "job/a" has the older format 1: stop every replica`,
		`{"value":{}}`:             `record "job/a" is damaged`,
		`{"format":3,"value":[1]}`: `record "job/a" has format 3 and this pvegate reads up to 2: run a newer pvegate`,
		`{"format":2,"value":`:     `record "job/a" is damaged`,
	} {
		s := newStore(t)
		written := []Record{{Key: "job/a", Value: []byte(value)}}
		require.NoError(t, s.Commit(t.Context(), Commit{Stamp: "x", Live: written}))
		_, err := Open(t.Context(), Options{Store: s, Secret: secret})
		require.ErrorContains(t, err, want)
		after, err := s.Since(t.Context(), Version{})
		require.NoError(t, err)
		require.Equal(t, written, after.Live)
	}
}

func TestSealedValueOpensOnlyInItsPlaceAndWithItsKey(t *testing.T) {
	t.Parallel()
	mine, err := NewSealer(secret)
	require.NoError(t, err)
	other, err := NewSealer(secret + "!")
	require.NoError(t, err)
	sealed := mine.Seal("job/a", []byte("token"))
	require.NotEqual(t, sealed, mine.Seal("job/a", []byte("token")))

	plain, err := mine.Unseal("job/a", sealed)
	require.NoError(t, err)
	require.Equal(t, "token", string(plain))
	_, err = mine.Unseal("job/b", sealed)
	require.Error(t, err)
	_, err = other.Unseal("job/a", sealed)
	require.Error(t, err)
	require.NotEqual(t, mine.Digest(plain), other.Digest(plain))
}
