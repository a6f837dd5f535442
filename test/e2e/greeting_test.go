package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// downloadCA asks as a client that does not trust pvegate yet, and has no login.
func downloadCA(t *testing.T, r *rig.Rig) (status int, body []byte) {
	stranger := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	response, err := stranger.Get(r.URL(0) + "/pvegate/ca.pem")
	require.NoError(t, err)
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, body
}

func TestTheLogLeadsToACAThatVerifiesPvegate(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: `tls-name: ["*.example.com", gate.example.com]`})
	url := strings.Replace(r.URL(0), "127.0.0.1", "gate.example.com", 1)
	require.Contains(t, r.Log(), fmt.Sprintf(`"url":"%s","dashboard":"%[1]s/pvegate/"`, url))

	status, body := downloadCA(t, r)
	require.Equal(t, http.StatusOK, status)
	block, rest := pem.Decode(body)
	require.Empty(t, rest, "nothing but the one certificate")
	ca, err := x509.ParseCertificate(block.Bytes)
	require.NoError(t, err)
	require.Contains(t, r.Log(), fmt.Sprintf(`"download":"%s/pvegate/ca.pem","fingerprint":"%s"`, url, certfile.Fingerprint(ca)))

	roots := x509.NewCertPool()
	roots.AddCert(ca)
	conn, err := tls.Dial("tcp", r.Gates[0].Addr().String(), &tls.Config{RootCAs: roots, ServerName: "gate.example.com"})
	require.NoError(t, err)
	require.NoError(t, conn.Close())
}

func TestNoCAIsOfferedForACertificateFromElsewhere(t *testing.T) {
	t.Parallel()
	own := testenv.NewCertificate(t)
	for host, yaml := range map[string]string{
		"127.0.0.1": fmt.Sprintf("{tls-cert: %q, tls-key: %q}", own.CertFile, own.KeyFile),
		// The authority never answers, so a self-signed certificate stands in.
		"gate.example.com": fmt.Sprintf(`{acme-domain: gate.example.com, acme-directory: "https://127.0.0.1:%s"}`, testenv.FreePort(t)),
	} {
		r := rig.Start(t, rig.Options{YAML: yaml})
		require.Contains(t, r.Log(), `"url":"https://`+host+":")
		require.Contains(t, r.Log(), "the authority that issues")
		require.NotContains(t, r.Log(), "ca.pem")
		status, _ := downloadCA(t, r)
		require.Equal(t, http.StatusNotFound, status)
	}
}

func TestTheLogNamesThePortThatAContainerPublishes(t *testing.T) {
	for _, published := range []string{"8016", "127.0.0.1:8016", "tcp://10.96.0.7:8016"} {
		t.Setenv("PVEGATE_PORT", published)
		require.Contains(t, rig.Start(t, rig.Options{}).Log(), `"url":"https://127.0.0.1:8016"`)
	}
}
