package testenv

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const primaryName = "main"

// SentinelGroup is a primary and a replica that three sentinels watch.
type SentinelGroup struct {
	// URL is redis+sentinel://hosts/name.
	URL       string
	Servers   []*RedisServer
	Sentinels []*RedisServer

	t testing.TB
}

// Sentinel starts a group that is ready to fail over. sentinelArgs go to each sentinel.
func Sentinel(t testing.TB, sentinelArgs ...string) *SentinelGroup {
	t.Helper()
	primary := Redis(t)
	g := &SentinelGroup{t: t, Servers: []*RedisServer{primary, Redis(t, "--replicaof", "127.0.0.1", primary.port())}}
	// A sentinel looks for replicas when it starts, and then only every ten seconds.
	g.awaitReplica()
	config := fmt.Sprintf(`sentinel monitor %[1]s 127.0.0.1 %[2]s 2
sentinel down-after-milliseconds %[1]s 2000
sentinel failover-timeout %[1]s 4000
`, primaryName, primary.port())
	var hosts []string
	for range 3 {
		s := startServer(t, primary.program, config, sentinelArgs)
		g.Sentinels = append(g.Sentinels, s)
		hosts = append(hosts, s.Addr)
	}
	g.URL = "redis+sentinel://" + strings.Join(hosts, ",") + "/" + primaryName
	return g
}

// Primary returns the server that most sentinels name.
func (g *SentinelGroup) Primary() *RedisServer {
	g.t.Helper()
	var primary *RedisServer
	await(g.t, "the sentinels to name a primary", func() bool {
		primary = g.namedBy(len(g.Sentinels)/2 + 1)
		return primary != nil
	})
	return primary
}

func (g *SentinelGroup) namedBy(quorum int) *RedisServer {
	votes := map[string]int{}
	for _, s := range g.running() {
		if addr, _ := s.Do("sentinel", "get-master-addr-by-name", primaryName).StringSlice(); len(addr) == 2 {
			votes[net.JoinHostPort(addr[0], addr[1])]++
		}
	}
	for _, s := range g.Servers {
		if votes[s.Addr] >= quorum {
			return s
		}
	}
	return nil
}

func (g *SentinelGroup) running() []*RedisServer {
	return slices.DeleteFunc(slices.Clone(g.Sentinels), func(s *RedisServer) bool { return s.process == nil })
}

// Failover makes the replica the primary, and returns once the sentinels agree on it.
// As in production, the old primary takes writes for a moment longer, and they are lost.
func (g *SentinelGroup) Failover() {
	g.t.Helper()
	g.awaitReplica()
	old := g.Primary()
	await(g.t, "a sentinel to begin the failover", func() bool {
		return g.running()[0].Do("sentinel", "failover", primaryName).Err() == nil
	})
	// The sentinels would take eight seconds more to demote it.
	require.NoError(g.t, old.Do("replicaof", "127.0.0.1", g.awaitSuccessor(old).port()).Err())
}

// RestartPrimary kills the primary and starts it again from its append-only file.
// On a slow machine the sentinels may replace it meanwhile.
func (g *SentinelGroup) RestartPrimary() {
	g.t.Helper()
	g.awaitReplica()
	primary := g.Primary()
	primary.Stop()
	if i := slices.Index(primary.args, "--replicaof"); i >= 0 { // It was promoted since.
		primary.args = slices.Concat(primary.args[:i], primary.args[i+3:])
	}
	primary.Start()
}

// KillPrimary kills the primary and waits until the sentinels have replaced it.
// It returns the dead server, which rejoins as a replica some seconds after Start.
func (g *SentinelGroup) KillPrimary() *RedisServer {
	g.t.Helper()
	return g.losePrimary((*RedisServer).Stop)
}

func (g *SentinelGroup) losePrimary(fault func(*RedisServer)) *RedisServer {
	g.t.Helper()
	g.awaitReplica()
	for _, s := range g.running() {
		await(g.t, "the sentinels to meet", func() bool { return s.says("slaves=1,sentinels=3", "info", "sentinel") })
	}
	old := g.Primary()
	fault(old)
	g.awaitSuccessor(old)
	return old
}

func (g *SentinelGroup) awaitReplica() {
	g.t.Helper()
	await(g.t, "the replica to catch up", func() bool {
		return slices.ContainsFunc(g.Servers, func(s *RedisServer) bool { return s.says("state=online", "info", "replication") }) &&
			slices.ContainsFunc(g.Servers, func(s *RedisServer) bool { return s.says("master_link_status:up", "info", "replication") })
	})
}

func (g *SentinelGroup) awaitSuccessor(old *RedisServer) *RedisServer {
	g.t.Helper()
	var next *RedisServer
	await(g.t, "a new primary", func() bool {
		next = g.namedBy(len(g.running()))
		return next != nil && next != old
	})
	return next
}
