package redis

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

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

// commitSoon commits on whatever version the store has, as soon as it can.
func commitSoon(t *testing.T, s store.Backend, live ...store.Record) (v store.Version) {
	t.Helper()
	require.Eventually(t, func() bool {
		ch, err := s.Since(t.Context(), store.Version{})
		c := storetest.Next(ch.Version, live...)
		v = c.Version()
		return err == nil && s.Commit(t.Context(), c) == nil
	}, 30*time.Second, 20*time.Millisecond)
	return v
}

func requireUnknown(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorIs(t, err, store.ErrConflict)
	require.NotErrorIs(t, err, store.ErrRefused)
}

func TestRedisIsSharedWithinAPrefix(t *testing.T) {
	server := testenv.Redis(t)
	a := openRedis(t, Options{URL: server.URL})
	require.True(t, a.Shared())
	v := storetest.Commit(t, a, storetest.Next(store.Version{}, storetest.Set("a", "1")))
	require.Equal(t, v, storetest.Since(t, openRedis(t, Options{URL: server.URL, Prefix: "pvegate"}), store.Version{}).Version)
	require.Zero(t, storetest.Since(t, openRedis(t, Options{URL: server.URL, Prefix: "other"}), store.Version{}).Version)
	keys, err := server.Do("keys", "*").StringSlice()
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"{pvegate}:meta", "{pvegate}:live", "{pvegate}:log", "{pvegate}:sizes"}, keys)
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
	s := openRedis(t, Options{URL: server.URL})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}, storetest.Set("job", "sealed credential")))
	require.Contains(t, contents(t, server), "sealed credential")
	storetest.Commit(t, s, storetest.Next(v, store.Record{Key: "job"}))
	require.NotContains(t, contents(t, server), "sealed credential")
}

func TestRedisNoticesBeingEmptied(t *testing.T) {
	server := testenv.Redis(t)
	s := openRedis(t, Options{URL: server.URL})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}, storetest.Set("a", "1")))
	server.Flush()
	require.ErrorIs(t, s.Commit(t.Context(), storetest.Next(v)), store.ErrConflict)
	ch := storetest.Since(t, s, v)
	require.True(t, ch.Lost && ch.Full)
	require.Empty(t, ch.Live)
	storetest.Commit(t, s, storetest.Next(storetest.Commit(t, s, storetest.Next(ch.Version))))
	require.True(t, storetest.Since(t, s, v).Lost, "the store has passed the old Rev on another path")
}

func TestRedisShowsAnEvictionToEveryReplica(t *testing.T) {
	server := testenv.Redis(t)
	for i, name := range []string{"meta", "live", "log", "archive", "order"} {
		t.Run(name, func(t *testing.T) {
			s := openRedis(t, Options{URL: server.URL, Prefix: name})
			v := storetest.ToArchive(t, s, storetest.Commit(t, s, storetest.Next(store.Version{}, storetest.Set("a", "1"))), storetest.Set("old", "1"))
			require.Equal(t, int64(1), server.Do("del", keyNames(name)[i]).Val())

			require.ErrorIs(t, s.Commit(t.Context(), storetest.Next(v)), store.ErrConflict)
			ch := storetest.Since(t, s, v)
			require.True(t, ch.Lost && ch.Full)
			require.Equal(t, name == "live", len(ch.Live) == 0)
			require.Equal(t, name == "archive", len(storetest.ArchivedKeys(t, s)) == 0)

			restored := storetest.Commit(t, s, storetest.Next(storetest.Commit(t, s, storetest.Next(ch.Version, storetest.Set("a", "1")))))
			require.False(t, storetest.Since(t, s, restored).Full)
			require.True(t, storetest.Since(t, s, v).Lost, "a second replica must see the loss after the first has repaired it")
		})
	}
}

func TestRedisKeepsAnOlderFormatUntilACommitSetsIt(t *testing.T) {
	server := testenv.Redis(t)
	storetest.Commit(t, openRedis(t, Options{URL: server.URL}), storetest.Next(store.Version{}, storetest.Set("a", "1")))
	require.NoError(t, server.Do("hset", "{pvegate}:meta", "format", 1).Err())
	require.NoError(t, server.Do("del", "{pvegate}:log").Err()) // Mending this is a write too.
	s := openRedis(t, Options{URL: server.URL})
	c := storetest.Next(storetest.Since(t, s, store.Version{}).Version)
	c.KeepFormat = true
	v := storetest.Commit(t, s, c)
	require.Equal(t, "1", server.Do("hget", "{pvegate}:meta", "format").Val())
	storetest.Commit(t, s, storetest.Next(v))
	require.Equal(t, "2", server.Do("hget", "{pvegate}:meta", "format").Val())
}

func TestRedisRefusesNewerFormat(t *testing.T) {
	server := testenv.Redis(t)
	s := openRedis(t, Options{URL: server.URL})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}, storetest.Set("a", "1")))
	require.NoError(t, server.Do("hset", "{pvegate}:meta", "format", 3, "live", "other meaning").Err())
	before := contents(t, server)

	_, err := Open(t.Context(), Options{URL: server.URL})
	require.ErrorContains(t, err, "format is version 3 and")
	require.ErrorContains(t, s.Commit(t.Context(), storetest.Next(v)), "format is version 3")
	_, err = s.Since(t.Context(), v)
	require.ErrorContains(t, err, "format is version 3")
	require.Equal(t, before, contents(t, server))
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
	s := openRedis(t, Options{URL: relay.url})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}))
	relay.dropReply.Store(true)
	applied := storetest.Commit(t, s, storetest.Next(v, storetest.Set("a", "1")))
	require.False(t, relay.dropReply.Load())
	require.Equal(t, applied, storetest.Since(t, s, v).Version)
}

func TestRefusedCommitIsNotApplied(t *testing.T) {
	for cause, command := range map[string][]any{
		"OOM":        {"config", "set", "maxmemory", 1},
		"NOREPLICAS": {"config", "set", "min-replicas-to-write", 1},
		"READONLY":   {"replicaof", "127.0.0.1", testenv.Redis(t, "--requirepass", "other").Addr[len("127.0.0.1:"):]},
	} {
		server := testenv.Redis(t)
		s := openRedis(t, Options{URL: server.URL})
		v := storetest.Commit(t, s, storetest.Next(store.Version{}, storetest.Set("a", "1")))
		require.NoError(t, server.Do(command...).Err())
		for _, c := range []store.Commit{storetest.Next(v, store.Record{Key: "a"}, storetest.Set("b", "1")), storetest.Next(v)} {
			err := s.Commit(t.Context(), c)
			require.ErrorIs(t, err, store.ErrRefused)
			require.ErrorContains(t, err, cause)
		}
		require.Equal(t, []store.Record{storetest.Set("a", "1")}, storetest.Since(t, s, store.Version{}).Live)
	}
}

func TestRefusalAfterALostReplyLeavesTheOutcomeUnknown(t *testing.T) {
	testenv.Slow(t)
	for _, replicas := range []int{0, 1} {
		server, refusing := testenv.Redis(t), testenv.Redis(t, "--min-replicas-to-write", "1")
		relay := newRelay(t, server.Addr)
		direct := openRedis(t, Options{URL: server.URL})
		require.ErrorIs(t, direct.Commit(t.Context(), storetest.Next(store.Version{Rev: 1})), store.ErrConflict) // It loads the script.
		s := openRedis(t, Options{URL: relay.url, Replicas: replicas})
		relay.target.Store(&refusing.Addr)
		relay.dropReply.Store(true)
		c := storetest.Next(store.Version{}, storetest.Set("a", "1"))
		requireUnknown(t, s.Commit(t.Context(), c))
		requireUnknown(t, s.Commit(t.Context(), c))
		require.Equal(t, c.Version(), storetest.Since(t, direct, store.Version{}).Version)
	}
}

func TestRedisReconnectsWhenItsServerIsDemoted(t *testing.T) {
	testenv.Slow(t)
	for _, replicas := range []int{0, 1} {
		old, successor := testenv.Redis(t), testenv.Redis(t)
		relay := newRelay(t, old.Addr)
		s := openRedis(t, Options{URL: relay.url, Replicas: replicas})
		relay.target.Store(&successor.Addr)
		host, port, _ := net.SplitHostPort(successor.Addr)
		require.NoError(t, old.Do("replicaof", host, port).Err())
		commitSoon(t, s, storetest.Set("a", "1"))
		require.Equal(t, "1", successor.Do("hget", "{pvegate}:live", "a").Val())
	}
}

func TestRedisRecoversFromARestart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	server := testenv.Redis(t)
	s := openRedis(t, Options{URL: server.URL})
	v := storetest.Commit(t, s, storetest.Next(store.Version{}, storetest.Set("a", "1")))
	server.Stop()
	for range 30 {
		require.Error(t, s.Commit(t.Context(), storetest.Next(v)))
	}
	require.ErrorIs(t, s.Commit(t.Context(), storetest.Next(v)), store.ErrRefused)
	require.ErrorContains(t, s.Wait(t.Context(), v), server.Addr)
	server.Start()
	commitSoon(t, s, storetest.Set("b", "1"))
	ch := storetest.Since(t, s, v)
	require.False(t, ch.Full)
	require.Equal(t, []store.Record{storetest.Set("b", "1")}, ch.Live)
}

func TestRedisFollowsSentinelFailover(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	s := openRedis(t, Options{URL: group.URL, Replicas: 1})
	v := commitSoon(t, s, storetest.Set("a", "1"))

	group.Failover()
	commitSoon(t, s, storetest.Set("b", "1"))
	require.Equal(t, "1", group.Primary().Do("hget", "{pvegate}:live", "b").Val())
	require.False(t, storetest.Since(t, s, v).Lost)
}

func TestRedisOutlivesItsPrimary(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	careful := openRedis(t, Options{URL: group.URL, Replicas: 1})
	s := openRedis(t, Options{URL: group.URL})
	v := commitSoon(t, careful, storetest.Set("a", "1"))

	group.KillPrimary()
	last := commitSoon(t, s, storetest.Set("b", "1"))
	require.False(t, storetest.Since(t, s, v).Lost, "an acknowledged commit is on the new primary")

	alone := storetest.Next(last)
	require.ErrorContains(t, careful.Commit(t.Context(), alone), "0 of 1 replicas")
	require.ErrorContains(t, careful.Commit(t.Context(), alone), "0 of 1 replicas", "a repeat is no better acknowledged")
}

func TestRedisClusterWaitsOnTheKeysOwnServer(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cluster := testenv.Cluster(t)
	s := openRedis(t, Options{URL: cluster.URL, Replicas: 1})
	c := storetest.Next(store.Version{})
	require.ErrorContains(t, s.Commit(t.Context(), c), "0 of 1 replicas")
	require.Equal(t, c.Version(), storetest.Since(t, s, store.Version{}).Version)
}

func TestRedisWarnsOfRiskySettings(t *testing.T) {
	logOf := func(args string) string {
		var log bytes.Buffer
		openRedis(t, Options{URL: testenv.Redis(t, strings.Fields(args)...).URL, Log: zerolog.New(&log)})
		return log.String()
	}
	require.Empty(t, logOf("--maxmemory-policy volatile-lru"))
	require.Contains(t, logOf("--maxmemory-policy allkeys-lru"), "noeviction")
	require.Contains(t, logOf("--appendonly no"), "appendonly")
	require.Contains(t, logOf("--user default on nopass ~* +@all -info"), "cannot check")
}
