package testenv

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim/port"
)

// FreeAddr returns a loopback address that is the test's own until it ends, whether or not a server
// listens there. Use it in place of port 0 for a server that the test stops, and for an address that must refuse.
func FreeAddr(t testing.TB) string {
	t.Helper()
	addr, release, err := port.Reserve()
	require.NoError(t, err)
	t.Cleanup(release)
	return addr
}

// FreePort returns the port of a FreeAddr.
func FreePort(t testing.TB) string {
	t.Helper()
	_, number, _ := net.SplitHostPort(FreeAddr(t))
	return number
}
