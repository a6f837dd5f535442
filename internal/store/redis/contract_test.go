package redis

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

// manualACL returns the rights that the manual tells an operator to give.
func manualACL(t *testing.T) string {
	page, err := os.ReadFile("../../../docs/install.md")
	require.NoError(t, err)
	rights := regexp.MustCompile("~{pvegate}:[^`]+").Find(page)
	require.NotEmpty(t, rights)
	return string(rights)
}

func openRedis(t testing.TB, o Options) store.Backend {
	t.Helper()
	s, err := Open(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func onRedis(o Options) storetest.Opener {
	return func(t *testing.T, keep store.Retention) store.Backend {
		return openRedis(t, Options{URL: o.URL, CAFile: o.CAFile, Replicas: o.Replicas, Prefix: rand.Text(), Keep: keep})
	}
}

var backends = map[string]func(t *testing.T) storetest.Opener{
	"redis":  func(t *testing.T) storetest.Opener { return onRedis(Options{URL: testenv.Redis(t).URL + "/3"}) },
	"valkey": func(t *testing.T) storetest.Opener { return onRedis(Options{URL: testenv.Valkey(t).URL}) },
	"tls":    func(t *testing.T) storetest.Opener { return onRedis(tlsRedis(t)) },
	"socket": func(t *testing.T) storetest.Opener {
		// A socket's path has room for about 100 bytes, which t.TempDir can exceed.
		dir, err := os.MkdirTemp("", "redis")
		require.NoError(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		socket := filepath.Join(dir, "sock")
		testenv.Redis(t, "--unixsocket", socket)
		return onRedis(Options{URL: "unix://" + socket + "?db=1"})
	},
	"acl": func(t *testing.T) storetest.Opener {
		server := testenv.Redis(t, strings.Fields("--user gate on >p@ss/word "+manualACL(t))...)
		return func(t *testing.T, keep store.Retention) store.Backend {
			server.Flush()
			return openRedis(t, Options{URL: "redis://gate:p%40ss%2Fword@" + server.Addr + "/5", Keep: keep})
		}
	},
	"sentinel": func(t *testing.T) storetest.Opener {
		group := testenv.Sentinel(t, "--requirepass", "watch")
		return onRedis(Options{URL: group.URL + "?sentinel_password=watch"})
	},
	"cluster": func(t *testing.T) storetest.Opener { return onRedis(Options{URL: testenv.Cluster(t).URL}) },
}

func TestContract(t *testing.T) {
	t.Parallel()
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name != "redis" {
				t.Skip("each way to reach Redis takes some seconds")
			}
			t.Parallel()
			storetest.Run(t, start(t))
		})
	}
}

func BenchmarkCommitAndSince(b *testing.B) {
	storetest.Benchmark(b, openRedis(b, Options{URL: testenv.Redis(b).URL, Keep: store.Retention{Records: 1000}}))
}
