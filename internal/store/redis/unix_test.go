//go:build unix

package redis

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestRedisThatHangsFailsCallsAndRecovers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := testenv.Redis(t)
	s := openRedis(t, Options{URL: server.URL})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}))
	unanswered := storetest.Next(v, storetest.Set("a", "1"))

	server.Pause()
	calls := []func() error{
		func() error { return s.Commit(t.Context(), unanswered) },
		func() error { return s.Wait(t.Context(), v) },
		func() error { _, err := s.Since(t.Context(), v); return err },
		func() error { _, err := s.Archived(t.Context(), "a"); return err },
		func() error { _, err := Open(t.Context(), Options{URL: server.URL}); return err },
	}
	results, began := make(chan error), time.Now()
	for _, call := range calls {
		go func() { results <- call() }()
	}
	for range calls {
		require.ErrorContains(t, <-results, server.Addr)
	}
	require.Less(t, time.Since(began), 2*callTimeout)

	server.Resume()
	storetest.Commit(t, s, unanswered)
	require.Equal(t, unanswered.Version(), storetest.Since(t, s, v).Version)
}

func TestRedisLeavesAPrimaryThatHangs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	s := openRedis(t, Options{URL: group.URL})
	commitSoon(t, s)
	old := group.PausePrimary()
	commitSoon(t, s, storetest.Set("a", "1"))
	require.NotSame(t, old, group.Primary())
	require.Equal(t, "1", group.Primary().Do("hget", "{pvegate}:live", "a").Val())
}

func TestRedisOpensWithOneHostHung(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	group.Sentinels[0].Pause()
	storetest.Commit(t, openRedis(t, Options{URL: group.URL}), storetest.Next(store.Version{}))

	cluster := testenv.Cluster(t)
	storetest.Commit(t, openRedis(t, Options{URL: cluster.URL}), storetest.Next(store.Version{}))
	for _, server := range cluster.Servers {
		if server.Do("dbsize").Val() == int64(0) {
			server.Pause()
			break
		}
	}
	for range 6 {
		require.EqualValues(t, 1, storetest.Since(t, openRedis(t, Options{URL: cluster.URL}), store.Version{}).Version.Rev)
	}
}
