package pvesim_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestNobodyIsGivenThePortOfANodeThatIsDown(t *testing.T) {
	t.Parallel()
	sim, err := pvesim.Start(pvesim.Config{Nodes: []string{"a", "b", "c", "d", "e", "f", "g", "h"}})
	require.NoError(t, err)
	defer sim.Close()
	down := map[string]bool{}
	for _, node := range sim.Nodes() {
		node.Down()
		down[node.Addr()] = true
	}
	// Linux picks among about 7,000 ports, so it would pick one of these about ten times if they were free.
	for range 10_000 {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, l.Close())
		require.False(t, down[l.Addr().String()], "%s was given away", l.Addr())
	}
	node := sim.Node("a")
	_, err = net.Dial("tcp", node.Addr())
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
	require.NoError(t, node.Up())
	require.True(t, down[node.Addr()], "it has the address that it had")
}
