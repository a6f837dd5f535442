package testenv

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// RedisCluster is three primaries that share the slots.
type RedisCluster struct {
	// URL is redis+cluster://hosts.
	URL     string
	Servers []*RedisServer
}

// Cluster starts a Redis Cluster and waits until it serves every slot.
func Cluster(t testing.TB) *RedisCluster {
	t.Helper()
	const size, slots = 3, 16384
	c := &RedisCluster{}
	var hosts []string
	for i := range size {
		busPort := FreePort(t)
		s := Redis(t, "--cluster-enabled", "yes", "--cluster-port", busPort)
		require.NoError(t, s.Do("cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1).Err())
		require.NoError(t, s.Do("cluster", "set-config-epoch", i+1).Err())
		for _, peer := range c.Servers {
			require.NoError(t, peer.Do("cluster", "meet", "127.0.0.1", s.port(), busPort).Err())
		}
		c.Servers = append(c.Servers, s)
		hosts = append(hosts, s.Addr)
	}
	for _, s := range c.Servers {
		await(t, "the cluster to form", func() bool { return s.says("cluster_state:ok", "cluster", "info") })
	}
	c.URL = "redis+cluster://" + strings.Join(hosts, ",")
	return c
}
