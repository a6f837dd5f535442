package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVersionComesFromTheLinkerThenFromGo(t *testing.T) {
	built := func(version string) *debug.BuildInfo { return &debug.BuildInfo{Main: debug.Module{Version: version}} }
	require.Equal(t, "v1.2.0", describe("v1.2.0", built("(devel)")))
	require.Equal(t, "v1.1.0+dirty", describe("", built("v1.1.0+dirty")))
	require.Equal(t, "devel", describe("", built("(devel)")))
	require.Equal(t, "devel", describe("", nil))
}
