package store

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// opener opens a new, empty store.
type opener func(t *testing.T, keep Retention) Store

// leastPrivilege is every right that the store needs.
const leastPrivilege = "~{*}:* +eval +evalsha +time +del +hget +hmget +hgetall +hkeys +hlen +hset +hdel " +
	"+xadd +xlen +xrange +xread +zadd +zcard +zcount +zrange +zrevrangebyscore +zpopmin +wait"

func openEmbedded(t *testing.T, path string, keep Retention) Store {
	t.Helper()
	s, err := OpenEmbedded(path, keep)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func openRedis(t testing.TB, o RedisOptions) Store {
	t.Helper()
	s, err := OpenRedis(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func onRedis(o RedisOptions) opener {
	return func(t *testing.T, keep Retention) Store {
		return openRedis(t, RedisOptions{URL: o.URL, CAFile: o.CAFile, Replicas: o.Replicas, Prefix: rand.Text(), Keep: keep})
	}
}

var backends = map[string]func(t *testing.T) opener{
	"embedded": func(*testing.T) opener {
		return func(t *testing.T, keep Retention) Store {
			s := openEmbedded(t, filepath.Join(t.TempDir(), "state.db"), keep)
			s.(*embedded).file.db.NoSync = true
			return s
		}
	},
	"redis":  func(t *testing.T) opener { return onRedis(RedisOptions{URL: testenv.Redis(t).URL + "/3"}) },
	"valkey": func(t *testing.T) opener { return onRedis(RedisOptions{URL: testenv.Valkey(t).URL}) },
	"tls":    func(t *testing.T) opener { return onRedis(tlsRedis(t)) },
	"socket": func(t *testing.T) opener {
		// A socket's path has room for about 100 bytes, which t.TempDir can exceed.
		dir, err := os.MkdirTemp("", "redis")
		require.NoError(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		socket := filepath.Join(dir, "sock")
		testenv.Redis(t, "--unixsocket", socket)
		return onRedis(RedisOptions{URL: "unix://" + socket + "?db=1"})
	},
	"acl": func(t *testing.T) opener {
		user := strings.Fields("--requirepass admin --user gate on >p@ss/word " + leastPrivilege)
		return onRedis(RedisOptions{URL: "redis://gate:p%40ss%2Fword@" + testenv.Redis(t, user...).Addr})
	},
	"sentinel": func(t *testing.T) opener {
		group := testenv.Sentinel(t, "--requirepass", "watch")
		return onRedis(RedisOptions{URL: group.URL + "?sentinel_password=watch"})
	},
	"cluster": func(t *testing.T) opener { return onRedis(RedisOptions{URL: testenv.Cluster(t).URL}) },
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			open := start(t)
			for name, test := range contract {
				t.Run(name, func(t *testing.T) { test(t, open) })
			}
		})
	}
}

func set(key, value string) Record { return Record{key, []byte(value)} }

func next(base Version, live ...Record) Commit {
	return Commit{Base: base, Stamp: rand.Text(), Live: live}
}

func commit(t testing.TB, s Store, c Commit) Version {
	t.Helper()
	require.NoError(t, s.Commit(t.Context(), c))
	return c.version()
}

func toArchive(t testing.TB, s Store, base Version, records ...Record) Version {
	t.Helper()
	c := next(base)
	c.Archive = records
	return commit(t, s, c)
}

func since(t testing.TB, s Store, v Version) Changes {
	t.Helper()
	ch, err := s.Since(t.Context(), v)
	require.NoError(t, err)
	return ch
}

func archivedKeys(t *testing.T, s Store) (keys []string) {
	t.Helper()
	require.NoError(t, s.ScanArchive(t.Context(), func(r Record) bool {
		keys = append(keys, r.Key)
		return true
	}))
	return keys
}

func BenchmarkCommitAndSince(b *testing.B) {
	run := func(b *testing.B, s Store) {
		var v Version
		for b.Loop() {
			c := next(v, Record{"job", make([]byte, 1024)})
			c.Archive = []Record{{c.Stamp, make([]byte, 512)}}
			commit(b, s, c)
			v = since(b, s, v).Version
		}
	}
	keep := Retention{Records: 1000}
	b.Run("embedded", func(b *testing.B) {
		s, err := OpenEmbedded(filepath.Join(b.TempDir(), "state.db"), keep)
		require.NoError(b, err)
		defer s.Close()
		run(b, s)
	})
	b.Run("redis", func(b *testing.B) { run(b, openRedis(b, RedisOptions{URL: testenv.Redis(b).URL, Keep: keep})) })
}
