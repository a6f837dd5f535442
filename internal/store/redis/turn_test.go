package redis

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

// askTurn loses a race, and asks for a turn of that length.
func askTurn(t *testing.T, s store.Backend, length time.Duration) {
	t.Helper()
	stale := storetest.Next(store.Version{})
	stale.Turn = length
	require.ErrorIs(t, s.Commit(t.Context(), stale), store.ErrConflict)
}

func requireKeptOut(t *testing.T, v store.Version, replicas ...store.Backend) {
	t.Helper()
	for _, s := range replicas {
		require.ErrorIs(t, s.Commit(t.Context(), storetest.Next(v, storetest.Set("early", "1"))), store.ErrConflict)
		require.Equal(t, v, storetest.Since(t, s, v).Version)
	}
}

func TestTurnsAreServedInOrderAndEndWithTheirCommit(t *testing.T) {
	o := Options{URL: testenv.Redis(t).URL}
	near, first, second := openRedis(t, o), openRedis(t, o), openRedis(t, o)
	v := storetest.Commit(t, near, storetest.Next(store.Version{}))
	for range 2 { // To ask again gains nothing, and a turn excuses no stale base.
		askTurn(t, first, time.Hour)
		askTurn(t, second, time.Hour)
	}
	requireKeptOut(t, v, near, second)
	v = storetest.Commit(t, first, storetest.Next(v))
	requireKeptOut(t, v, near, first)
	v = storetest.Commit(t, second, storetest.Next(v))

	uncontested := storetest.Next(v)
	uncontested.Turn = time.Hour
	storetest.Commit(t, near, storetest.Next(storetest.Commit(t, first, uncontested)))
}

func TestTheTurnsOfReplicasThatDiedRunOut(t *testing.T) {
	o := Options{URL: testenv.Redis(t).URL}
	s := openRedis(t, o)
	commitSoon(t, s)
	for range 3 {
		askTurn(t, openRedis(t, o), 50*time.Millisecond)
	}
	commitSoon(t, s)
}

func TestAClockThatIsSetBackProlongsNoTurn(t *testing.T) {
	server := testenv.Redis(t)
	s := openRedis(t, Options{URL: server.URL})
	tomorrow := strconv.FormatInt(time.Now().AddDate(0, 0, 1).UnixMilli(), 10)
	require.NoError(t, server.Do("hset", "{pvegate}:meta", "turns", `[["dead",50,`+tomorrow+`]]`).Err())
	commitSoon(t, s)
}

// Told of a conflict, the ledger would decide again, while the copy that went missing could still be applied.
func TestACommitInDoubtIsNotTurnedAwayWhileItsBaseIsCurrent(t *testing.T) {
	server := testenv.Redis(t)
	relay := newRelay(t, server.Addr)
	s, other := openRedis(t, Options{URL: relay.url}), openRedis(t, Options{URL: server.URL})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}))
	askTurn(t, other, time.Hour)
	relay.dropReply.Store(true)
	v = storetest.Commit(t, s, storetest.Next(v))
	requireKeptOut(t, v, s)
}

// distant is a store whose every call takes a while in each direction.
type distant struct{ store.Backend }

const eachWay = 25 * time.Millisecond

func (d distant) Since(ctx context.Context, v store.Version) (store.Changes, error) {
	time.Sleep(eachWay)
	defer time.Sleep(eachWay)
	return d.Backend.Since(ctx, v)
}

func (d distant) Commit(ctx context.Context, c store.Commit) error {
	time.Sleep(eachWay)
	defer time.Sleep(eachWay)
	return d.Backend.Commit(ctx, c)
}

func TestADistantReplicaCommitsWhileNearOnesAreBusy(t *testing.T) {
	o := Options{URL: testenv.Redis(t).URL}
	open := func(s store.Backend) *store.Ledger {
		l, err := store.Open(t.Context(), store.Options{Store: s, Secret: "a secret key for tests, 32 or more characters", Policy: limits.Default(), Log: zerolog.Nop()})
		require.NoError(t, err)
		t.Cleanup(l.Close)
		return l
	}
	write := func(tx *core.Tx) { tx.Keep("value", []byte(rand.Text())) }
	far := open(distant{openRedis(t, o)})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var busy sync.WaitGroup
	defer busy.Wait()
	defer cancel()
	for range 2 {
		near := open(openRedis(t, o))
		busy.Go(func() {
			for ctx.Err() == nil {
				_ = near.Do(ctx, write) // It fails once the test is over.
			}
		})
	}
	for range 5 {
		require.NoError(t, far.Do(ctx, write))
	}
}

func TestATurnCanBeAskedForWithAReading(t *testing.T) {
	o := Options{URL: testenv.Redis(t).URL}
	near, far := openRedis(t, o), openRedis(t, o)
	v := storetest.Commit(t, near, storetest.Next(store.Version{}))
	read, err := far.(store.TurnGiver).SinceInTurn(t.Context(), store.Version{}, time.Hour)
	require.NoError(t, err)
	require.Equal(t, v, read.Version)
	requireKeptOut(t, v, near)
	storetest.Commit(t, near, storetest.Next(storetest.Commit(t, far, storetest.Next(v))))
}
