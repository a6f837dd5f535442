package upstream

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestNodeWithoutQuorumIsNotAskedWhileAnotherCanBe(t *testing.T) {
	c := newCluster(t, 2, hourlyQuorum, "a", "b", "c")
	c.Node("a").SetQuorum(false)
	c.SeedGuests("b", 100, 1)

	// Not even the first calls after a silence get its old view, in which 100 is free.
	var group errgroup.Group
	for range 10 {
		group.Go(func() error {
			answer, err := try(c.pool, c.signed(get(nextID)))
			if err == nil && !strings.Contains(answer, `"101"`) {
				err = fmt.Errorf("got %s", answer)
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	a := c.pool.Nodes()[0]
	require.True(t, a.Healthy && a.NoQuorum && !a.Ready())
	require.Equal(t, "b", c.via(nextID))
	require.Equal(t, "b", c.via("/api2/json/nodes/c/qemu"))
	require.Equal(t, "a", c.via("/api2/json/nodes/a/qemu"))
	require.Equal(t, "b", c.pool.LocalName())

	c.Node("a").SetQuorum(true)
	c.age(time.Hour)
	c.get(nextID)
	require.Equal(t, "a", c.via(nextID))
}

func TestNodeWithoutQuorumIsAskedIfNoOtherCanBe(t *testing.T) {
	c := newCluster(t, 2, hourlyQuorum, "a", "b", "c")
	c.Node("a").SetQuorum(false)
	c.get(nextID)
	c.Node("b").Down()
	require.Contains(t, c.get(nextID), `"100"`)
	require.False(t, c.pool.Nodes()[0].Ready() || c.pool.Nodes()[1].Ready())
}

func TestQuorumCostsOneCallEachInterval(t *testing.T) {
	for want, names := range map[int][]string{1: {"a"}, 3: {"a", "b", "c"}} {
		c := newCluster(t, len(names), hourlyQuorum, names...)
		for range 3 {
			for range 20 {
				c.get(nextID)
			}
			c.age(time.Hour)
		}
		require.Equal(t, want, c.Count(listNodes), names)
		require.Zero(t, c.Count(listStatus))
	}
}

func TestOnlyAnAcceptedCredentialIsBorrowed(t *testing.T) {
	c := newCluster(t, 2, hourlyQuorum, "a", "b", "c")
	c.token.Secret = "wrong"
	require.Contains(t, c.get(nextID), "401")
	require.Contains(t, c.get("/api2/json/access/domains"), "200")
	require.Contains(t, c.get("/"), "200")
	require.Zero(t, c.pool.nodes[0].quorumCheck.Load().began)
}

func TestClusterStatusSettlesWhatTheCountOfNodesCannot(t *testing.T) {
	// The simulated node keeps its quorum when others go down, as it would with extra votes.
	c := newCluster(t, 1, hourlyQuorum, "a", "b", "c")
	c.token = c.RootToken()
	c.Node("b").Down()
	c.Node("c").Down()
	c.get(nextID)
	require.Equal(t, 1, c.Count(listStatus))
	require.True(t, c.pool.Nodes()[0].Ready())

	c = newCluster(t, 1, hourlyQuorum, "a", "b")
	c.Node("a").SetQuorum(false)
	c.get(nextID)
	require.True(t, c.pool.Nodes()[0].Ready(), "half of the nodes may have a QDevice's vote")
	c.token = c.RootToken()
	c.age(time.Hour)
	c.get(nextID)
	require.True(t, c.pool.Nodes()[0].NoQuorum)
}

func TestRefusedWriteRevealsALackOfQuorumAndIsNotRepeated(t *testing.T) {
	c := newCluster(t, 2, hourlyQuorum, "a", "b", "c")
	c.token = c.RootToken()
	c.AddTemplate("a", 9000, "local-lvm")
	c.Node("a").SetQuorum(false)
	require.Contains(t, do(t, c.pool, c.signed(post("/api2/json/nodes/a/qemu/9000/clone"))), "no quorum")
	eventually(t, func() bool { return c.pool.Nodes()[0].NoQuorum })
	require.Equal(t, 1, c.Count(pvesim.RouteClone))
}

func TestLackOfQuorumIsForgottenWithoutRequests(t *testing.T) {
	c := newCluster(t, 1, func(l *limits) { hourlyQuorum(l); l.unhealthyEvery, l.quorumMemory = time.Millisecond, time.Hour }, "a", "b", "c")
	c.Node("a").SetQuorum(false)
	c.get(nextID)
	n := c.pool.nodes[0]
	n.forgetOldQuorum()
	require.False(t, n.ready())
	n.update(func(*Node) { n.quorumSeen = n.quorumSeen.Add(-time.Hour) })
	eventually(t, n.ready)
}
