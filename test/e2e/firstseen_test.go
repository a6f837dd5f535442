package e2e

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
)

func TestTheFirstCertificateSeenIsTrustedAndNoLaterOne(t *testing.T) {
	t.Parallel()
	first, err := pvesim.Start(pvesim.Config{})
	require.NoError(t, err)
	node := first.Node("pve1")
	environ := []string{"PVEGATE_UPSTREAM=" + node.Addr(), "PVEGATE_DATA_DIR=" + t.TempDir(), "PVEGATE_LISTEN=127.0.0.1:0", "PVEGATE_ADMIN_LISTEN=127.0.0.1:0"}
	start := func(more ...string) (string, error) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		config.AddFlags(flags)
		settings, err := config.Load(flags, slices.Concat(environ, more))
		require.NoError(t, err)
		var log bytes.Buffer
		g, err := gateway.Start(t.Context(), gateway.Options{Settings: settings, Log: zerolog.New(zerolog.SyncWriter(&log)).Level(zerolog.WarnLevel)})
		if err == nil {
			g.Close()
		}
		return log.String(), err
	}
	const optIn = "PVEGATE_UPSTREAM_TRUST_FIRST_SEEN=true"

	_, err = start()
	require.ErrorContains(t, err, "not trusted", "it is not the default")
	log, err := start(optIn)
	require.NoError(t, err)
	require.Contains(t, log, node.Fingerprint())
	log, err = start(optIn)
	require.NoError(t, err)
	require.Empty(t, log)

	first.Close()
	second, err := pvesim.Start(pvesim.Config{Listen: map[string]string{"pve1": node.Addr()}})
	require.NoError(t, err)
	defer second.Close()
	renewed := second.Node("pve1").Fingerprint()
	_, err = start(optIn)
	require.ErrorContains(t, err, "not the one first seen")
	require.ErrorContains(t, err, renewed)
	// The second simulator has another CA too, so the store takes it for another cluster.
	_, err = start(optIn, "PVEGATE_UPSTREAM_FINGERPRINT="+renewed)
	require.ErrorContains(t, err, "--upstream-same-cluster")
	_, identity, _ := strings.Cut(err.Error(), "--upstream-same-cluster ")
	_, err = start(optIn, "PVEGATE_UPSTREAM_FINGERPRINT="+renewed, "PVEGATE_UPSTREAM_SAME_CLUSTER="+identity)
	require.NoError(t, err)
}
