package conformance

import (
	"context"
	"crypto/x509"
	"testing"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/test/testenv"
)

// startPvegate starts this checkout's pvegate in front of a guard, with an empty store and
// the default settings, and returns its client. It stops when the test ends.
func startPvegate(ctx context.Context, t *testing.T, c cluster, g *guard) client {
	t.Helper()
	flags := pflag.NewFlagSet("conformance", pflag.ContinueOnError)
	config.AddFlags(flags)
	settings, err := config.Load(flags, []string{
		"PVEGATE_UPSTREAM=" + g.url(), "PVEGATE_UPSTREAM_CA=" + g.certificate.CertFile, "PVEGATE_ID_RANGE=" + c.ids.String(),
		"PVEGATE_LISTEN=127.0.0.1:0", "PVEGATE_ADMIN_LISTEN=127.0.0.1:0", "PVEGATE_DATA_DIR=" + t.TempDir(), "PVEGATE_STOP_WAIT=0",
	})
	require.NoError(t, err)

	var log testenv.Log
	gate, err := gateway.Start(t.Context(), gateway.Options{Settings: settings, Log: zerolog.New(&log).With().Timestamp().Logger()})
	require.NoError(t, err)
	t.Cleanup(func() {
		gate.Close()
		if t.Failed() && ctx.Err() == nil {
			t.Log("pvegate's log:\n" + log.String())
		}
	})

	exported, err := certs.ReadExported(settings.TLS.ExportDir)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(exported.PEM)
	return newClient(ctx, c, "https://"+gate.Addr().String(), roots)
}
