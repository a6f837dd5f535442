package main

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestABadSettingStopsServeWithOneLine(t *testing.T) {
	sim, err := pvesim.Start(pvesim.Config{})
	require.NoError(t, err)
	defer sim.Close()
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	junk := filepath.Join(t.TempDir(), "junk.pem")
	require.NoError(t, os.WriteFile(junk, []byte("not a certificate"), 0o600))

	fingerprint := sim.Node("pve1").Fingerprint()
	trusted := []string{"--upstream", sim.URL(), "--upstream-fingerprint", fingerprint}
	for name, c := range map[string]struct{ args, says []string }{
		"no upstream":       {nil, []string{"--upstream"}},
		"bad URL":           {[]string{"--upstream", "ftp://127.0.0.1"}, []string{"--upstream", "https"}},
		"unknown signer":    {[]string{"--upstream", sim.URL()}, []string{fingerprint, "--upstream-fingerprint"}},
		"wrong fingerprint": {[]string{"--upstream", sim.URL(), "--upstream-fingerprint", strings.Repeat("ab", 32)}, []string{fingerprint, "--upstream-fingerprint"}},
		"not TLS":           {[]string{"--upstream", plain.Listener.Addr().String(), "--upstream-insecure"}, []string{"TLS"}},
		"bad CA file":       {[]string{"--upstream", sim.URL(), "--upstream-ca", junk}, []string{junk, "--upstream-ca"}},
		"bad certificate":   {slices.Concat(trusted, []string{"--tls-cert", junk, "--tls-key", junk}), []string{junk}},
		"port in use":       {slices.Concat(trusted, []string{"--listen", taken.Addr().String()}), []string{"in use", "--listen"}},
		"admin port in use": {slices.Concat(trusted, []string{"--admin-listen", taken.Addr().String()}), []string{"in use", "--admin-listen"}},
		"no Redis":          {slices.Concat(trusted, []string{"--redis-url", "redis://:hunter2@127.0.0.1:" + testenv.FreePort(t)}), []string{"Redis", "--redis-url"}},
	} {
		t.Run(name, func(t *testing.T) {
			safe := []string{"serve", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
			_, err := runRoot(t, slices.Concat(safe, c.args)...)
			for _, text := range c.says {
				require.ErrorContains(t, err, text)
			}
			require.NotRegexp(t, "\n|hunter2", err.Error())
			t.Log(err)
		})
	}
}
