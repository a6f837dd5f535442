//go:build unix

package store

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestRedisThatHangsFailsCallsAndRecovers(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	s := openRedis(t, RedisOptions{URL: server.URL})
	v := commit(t, s, next(Version{}))
	unanswered := next(v, set("a", "1"))

	server.Pause()
	calls := []func() error{
		func() error { return s.Commit(t.Context(), unanswered) },
		func() error { return s.Wait(t.Context(), v) },
		func() error { _, err := s.Since(t.Context(), v); return err },
		func() error { _, err := s.Archived(t.Context(), "a"); return err },
		func() error { _, err := OpenRedis(t.Context(), RedisOptions{URL: server.URL}); return err },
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
	commit(t, s, unanswered)
	require.Equal(t, []string{unanswered.Stamp}, since(t, s, v).Stamps)
}

func TestRedisLeavesAPrimaryThatHangs(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t)
	s := openRedis(t, RedisOptions{URL: group.URL})
	commitSoon(t, s)
	old := group.PausePrimary()
	commitSoon(t, s, set("a", "1"))
	require.NotSame(t, old, group.Primary())
	require.Equal(t, "1", group.Primary().Do("hget", "{pvegate}:live", "a").Val())
}

func TestRedisOpensWithOneHostHung(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t)
	group.Sentinels[0].Pause()
	commit(t, openRedis(t, RedisOptions{URL: group.URL}), next(Version{}))

	cluster := testenv.Cluster(t)
	commit(t, openRedis(t, RedisOptions{URL: cluster.URL}), next(Version{}))
	for _, server := range cluster.Servers {
		if server.Do("dbsize").Val() == int64(0) {
			server.Pause()
			break
		}
	}
	for range 6 {
		require.EqualValues(t, 1, since(t, openRedis(t, RedisOptions{URL: cluster.URL}), Version{}).Version.Rev)
	}
}
