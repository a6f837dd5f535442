package store

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// commitSoon commits on whatever version the store has, as soon as it can.
func commitSoon(t *testing.T, s Store, live ...Record) (v Version) {
	t.Helper()
	require.Eventually(t, func() bool {
		ch, err := s.Since(t.Context(), Version{})
		c := next(ch.Version, live...)
		v = c.version()
		return err == nil && s.Commit(t.Context(), c) == nil
	}, 30*time.Second, 20*time.Millisecond)
	return v
}

func requireUnknown(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorIs(t, err, ErrConflict)
}

func TestRedisIsSharedWithinAPrefix(t *testing.T) {
	server := testenv.Redis(t)
	a := openRedis(t, RedisOptions{URL: server.URL})
	require.True(t, a.Shared())
	v := commit(t, a, next(Version{}, set("a", "1")))
	require.Equal(t, v, since(t, openRedis(t, RedisOptions{URL: server.URL, Prefix: "pvegate"}), Version{}).Version)
	require.Zero(t, since(t, openRedis(t, RedisOptions{URL: server.URL, Prefix: "other"}), Version{}).Version)
	keys, err := server.Do("keys", "*").StringSlice()
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"{pvegate}:meta", "{pvegate}:live", "{pvegate}:log"}, keys)
}

// contents returns every key and value on the server.
func contents(t *testing.T, server *testenv.RedisServer) string {
	keys, err := server.Do("keys", "*").StringSlice()
	require.NoError(t, err)
	dumps := map[string]any{}
	for _, key := range keys {
		dumps[key] = server.Do("dump", key).Val()
	}
	return fmt.Sprint(dumps)
}

func TestRedisKeepsNoTraceOfADeletedValue(t *testing.T) {
	server := testenv.Redis(t, "--rdbcompression", "no")
	s := openRedis(t, RedisOptions{URL: server.URL})
	v := commit(t, s, next(Version{}, set("job", "sealed credential")))
	require.Contains(t, contents(t, server), "sealed credential")
	commit(t, s, next(v, Record{Key: "job"}))
	require.NotContains(t, contents(t, server), "sealed credential")
}

func TestRedisNoticesBeingEmptied(t *testing.T) {
	server := testenv.Redis(t)
	s := openRedis(t, RedisOptions{URL: server.URL})
	v := commit(t, s, next(Version{}, set("a", "1")))
	server.Flush()
	require.ErrorIs(t, s.Commit(t.Context(), next(v)), ErrConflict)
	ch := since(t, s, v)
	require.True(t, ch.Lost && ch.Full)
	require.Empty(t, ch.Live)
	commit(t, s, next(commit(t, s, next(ch.Version))))
	require.True(t, since(t, s, v).Lost, "the store has passed the old Rev on another path")
}

func TestRedisShowsAnEvictionToEveryReplica(t *testing.T) {
	server := testenv.Redis(t)
	for i, name := range []string{"meta", "live", "log", "archive", "order"} {
		t.Run(name, func(t *testing.T) {
			s := openRedis(t, RedisOptions{URL: server.URL, Prefix: name})
			v := toArchive(t, s, commit(t, s, next(Version{}, set("a", "1"))), set("old", "1"))
			require.Equal(t, int64(1), server.Do("del", redisKeys(name)[i]).Val())

			require.ErrorIs(t, s.Commit(t.Context(), next(v)), ErrConflict)
			ch := since(t, s, v)
			require.True(t, ch.Lost && ch.Full)
			require.Equal(t, name == "live", len(ch.Live) == 0)
			require.Equal(t, name == "archive", len(archivedKeys(t, s)) == 0)

			restored := commit(t, s, next(commit(t, s, next(ch.Version, set("a", "1")))))
			require.False(t, since(t, s, restored).Full)
			require.True(t, since(t, s, v).Lost, "a second replica must see the loss after the first has repaired it")
		})
	}
}

func TestRedisRefusesNewerFormat(t *testing.T) {
	server := testenv.Redis(t)
	s := openRedis(t, RedisOptions{URL: server.URL})
	v := commit(t, s, next(Version{}, set("a", "1")))
	require.NoError(t, server.Do("hset", "{pvegate}:meta", "format", 2, "live", "other meaning").Err())
	before := contents(t, server)

	_, err := OpenRedis(t.Context(), RedisOptions{URL: server.URL})
	require.ErrorContains(t, err, "format is version 2 and")
	require.ErrorContains(t, s.Commit(t.Context(), next(v)), "format is version 2")
	_, err = s.Since(t.Context(), v)
	require.ErrorContains(t, err, "format is version 2")
	require.Equal(t, before, contents(t, server))
}

func TestRedisOutOfMemoryAppliesNothing(t *testing.T) {
	server := testenv.Redis(t)
	s := openRedis(t, RedisOptions{URL: server.URL})
	v := commit(t, s, next(Version{}, set("a", "1")))
	require.NoError(t, server.Do("config", "set", "maxmemory", 1).Err())
	require.ErrorContains(t, s.Commit(t.Context(), next(v, Record{Key: "a"}, set("b", "1"))), "OOM")
	require.Equal(t, []Record{set("a", "1")}, since(t, s, Version{}).Live)
}

// relay forwards connections to wherever target points. With dropReply set it cuts the next reply.
type relay struct {
	url       string
	target    atomic.Pointer[string]
	dropReply atomic.Bool
}

func newRelay(t *testing.T, target string) *relay {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	r := &relay{url: "redis://" + l.Addr().String()}
	r.target.Store(&target)
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go r.serve(client)
		}
	}()
	return r
}

func (r *relay) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *r.target.Load())
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	for buffer := make([]byte, 4096); ; {
		n, err := server.Read(buffer)
		if err != nil || r.dropReply.Swap(false) {
			return
		}
		_, _ = client.Write(buffer[:n])
	}
}

func TestRedisRetryOfAnAppliedCommitIsNoConflict(t *testing.T) {
	relay := newRelay(t, testenv.Redis(t).Addr)
	s := openRedis(t, RedisOptions{URL: relay.url})
	v := commit(t, s, next(Version{}))
	relay.dropReply.Store(true)
	applied := commit(t, s, next(v, set("a", "1")))
	require.False(t, relay.dropReply.Load())
	require.Equal(t, []string{applied.Stamp}, since(t, s, v).Stamps)
}

func TestRedisReconnectsWhenItsServerIsDemoted(t *testing.T) {
	for _, replicas := range []int{0, 1} {
		old, successor := testenv.Redis(t), testenv.Redis(t)
		relay := newRelay(t, old.Addr)
		s := openRedis(t, RedisOptions{URL: relay.url, Replicas: replicas})
		relay.target.Store(&successor.Addr)
		host, port, _ := net.SplitHostPort(successor.Addr)
		require.NoError(t, old.Do("replicaof", host, port).Err())
		commitSoon(t, s, set("a", "1"))
		require.Equal(t, "1", successor.Do("hget", "{pvegate}:live", "a").Val())
	}
}

func TestRedisRecoversFromARestart(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	s := openRedis(t, RedisOptions{URL: server.URL})
	v := commit(t, s, next(Version{}, set("a", "1")))
	server.Stop()
	for range 30 {
		requireUnknown(t, s.Commit(t.Context(), next(v)))
	}
	require.ErrorContains(t, s.Wait(t.Context(), v), server.Addr)
	server.Start()
	commitSoon(t, s, set("b", "1"))
	ch := since(t, s, v)
	require.False(t, ch.Full)
	require.Equal(t, []Record{set("b", "1")}, ch.Live)
}

func TestRedisFollowsSentinelFailover(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t)
	s := openRedis(t, RedisOptions{URL: group.URL, Replicas: 1})
	v := commitSoon(t, s, set("a", "1"))

	group.Failover()
	commitSoon(t, s, set("b", "1"))
	require.Equal(t, "1", group.Primary().Do("hget", "{pvegate}:live", "b").Val())
	require.False(t, since(t, s, v).Lost)
}

func TestRedisOutlivesItsPrimary(t *testing.T) {
	t.Parallel()
	group := testenv.Sentinel(t)
	careful := openRedis(t, RedisOptions{URL: group.URL, Replicas: 1})
	s := openRedis(t, RedisOptions{URL: group.URL})
	v := commitSoon(t, careful, set("a", "1"))

	group.KillPrimary()
	last := commitSoon(t, s, set("b", "1"))
	require.False(t, since(t, s, v).Lost, "an acknowledged commit is on the new primary")

	alone := next(last)
	require.ErrorContains(t, careful.Commit(t.Context(), alone), "0 of 1 replicas")
	require.ErrorContains(t, careful.Commit(t.Context(), alone), "0 of 1 replicas", "a repeat is no better acknowledged")
}

func TestRedisClusterWaitsOnTheKeysOwnServer(t *testing.T) {
	t.Parallel()
	cluster := testenv.Cluster(t)
	s := openRedis(t, RedisOptions{URL: cluster.URL, Replicas: 1})
	c := next(Version{})
	require.ErrorContains(t, s.Commit(t.Context(), c), "0 of 1 replicas")
	require.Equal(t, c.version(), since(t, s, Version{}).Version)
}

func TestRedisWarnsOfRiskySettings(t *testing.T) {
	logOf := func(args string) string {
		var log bytes.Buffer
		openRedis(t, RedisOptions{URL: testenv.Redis(t, strings.Fields(args)...).URL, Log: zerolog.New(&log)})
		return log.String()
	}
	require.Empty(t, logOf("--maxmemory-policy volatile-lru"))
	require.Contains(t, logOf("--maxmemory-policy allkeys-lru"), "noeviction")
	require.Contains(t, logOf("--appendonly no"), "appendonly")
	require.Contains(t, logOf("--user default on nopass ~* +@all -info"), "cannot check")
}
