package redis

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

// withTLS starts a server that has a TLS port too, and returns that port.
func withTLS(t *testing.T, cert testenv.Certificate, args string) (*testenv.RedisServer, string) {
	port := testenv.FreePort(t)
	return testenv.Redis(t, append(strings.Fields(args), "--tls-port", port, "--tls-auth-clients", "no",
		"--tls-cert-file", cert.CertFile, "--tls-key-file", cert.KeyFile, "--tls-ca-cert-file", cert.CertFile)...), port
}

func tlsRedis(t *testing.T) Options {
	cert := testenv.NewCertificate(t)
	_, port := withTLS(t, cert, "")
	return Options{URL: "rediss://127.0.0.1:" + port, CAFile: cert.CertFile}
}

func TestRedisSentinelOverTLS(t *testing.T) {
	cert := testenv.NewCertificate(t)
	_, primary := withTLS(t, cert, "--requirepass data")
	_, sentinel := withTLS(t, cert, "--sentinel monitor main 127.0.0.1 "+primary+" 1 --sentinel auth-pass main data --tls-replication yes --sentinel")
	s := openRedis(t, Options{URL: "rediss+sentinel://:data@127.0.0.1:" + sentinel + "/main/2", CAFile: cert.CertFile})
	require.Equal(t, storetest.Commit(t, s, storetest.Next(store.Version{})), storetest.Since(t, s, store.Version{}).Version)
}

func TestRedisClusterOverTLSWithLeastPrivilege(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cert := testenv.NewCertificate(t)
	server, port := withTLS(t, cert, "--cluster-enabled yes --tls-cluster yes --cluster-announce-ip 127.0.0.1 --cluster-port "+testenv.FreePort(t)+
		" --user gate on >secret +cluster|slots "+manualACL(t))
	require.NoError(t, server.Do("cluster", "addslotsrange", 0, 16383).Err())
	require.Eventually(t, func() bool { return server.Do("set", "ready", 1).Err() == nil }, 30*time.Second, 20*time.Millisecond)
	s := openRedis(t, Options{URL: "rediss+cluster://gate:secret@127.0.0.1:" + port, CAFile: cert.CertFile})
	require.Equal(t, storetest.Commit(t, s, storetest.Next(store.Version{})), storetest.Since(t, s, store.Version{}).Version)
	require.NoError(t, s.Wait(t.Context(), store.Version{}))
}
