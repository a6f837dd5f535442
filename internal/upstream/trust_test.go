package upstream

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/test/testenv"
)

func start(t *testing.T, o Options) (*Pool, error) {
	p, err := New(o)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p, p.Start(t.Context())
}

func TestCertificateMustBeTrusted(t *testing.T) {
	node, other := newFakeNode(t, "a", nil), testenv.NewCertificate(t)
	pin, otherPin := sha256.Sum256(node.cert.TLS.Leaf.Raw), sha256.Sum256(other.TLS.Leaf.Raw)
	shown := certfile.Fingerprint(node.cert.TLS.Leaf)
	require.Equal(t, strings.ToUpper(hex.EncodeToString(pin[:])), strings.ReplaceAll(shown, ":", ""))

	for _, o := range []Options{
		{Insecure: true}, {CAFile: node.cert.CertFile}, {Fingerprints: [][32]byte{otherPin, pin}},
		{CAFile: other.CertFile, Fingerprints: [][32]byte{pin}}, {CAFile: node.cert.CertFile, Fingerprints: [][32]byte{otherPin}},
	} {
		o.URLs = []*url.URL{node.url}
		p, err := start(t, o)
		require.NoError(t, err)
		identity := p.Nodes()[0].Identity
		require.NotEmpty(t, identity)
		require.Equal(t, []Node{{URL: node.url.String(), Name: "a", Healthy: true, Identity: identity}}, p.Nodes())
	}

	wrongName := &url.URL{Scheme: "https", Host: "localhost:" + node.url.Port()}
	for _, o := range []Options{
		{URLs: []*url.URL{node.url}},
		{URLs: []*url.URL{node.url}, CAFile: other.CertFile},
		{URLs: []*url.URL{node.url}, Fingerprints: [][32]byte{otherPin}},
		{URLs: []*url.URL{wrongName}, CAFile: node.cert.CertFile},
	} {
		p, err := start(t, o)
		require.ErrorContains(t, err, "--upstream-fingerprint "+shown)
		require.ErrorContains(t, err, "--upstream-ca")
		require.NotContains(t, err.Error(), "\n")
		_ = requireFails(t, p, post("/x"), false)
	}
	require.Zero(t, node.calls.Load())
}

func TestPeerWithoutTLSStopsTheStart(t *testing.T) {
	plain := httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	_, err := start(t, Options{URLs: []*url.URL{{Scheme: "https", Host: plain.Listener.Addr().String()}}, Insecure: true})
	require.ErrorContains(t, err, "does not speak TLS")
}

func TestUnreachableNodeIsOnlyAWarning(t *testing.T) {
	node := newFakeNode(t, "a", nil)
	node.listener.Close()
	var log bytes.Buffer
	p, err := start(t, Options{URLs: []*url.URL{node.url}, Log: zerolog.New(&log)})
	require.NoError(t, err)
	p.Close()
	require.Equal(t, 1, strings.Count(log.String(), `"level":"warn"`))
	require.Empty(t, p.LocalName())
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	good := []*url.URL{{Scheme: "https", Host: "pve:8006"}}
	for _, o := range []Options{
		{}, {URLs: []*url.URL{{Scheme: "http", Host: "pve:8006"}}}, {URLs: good, CAFile: "missing"}, {URLs: good, CAFile: "pool.go"},
	} {
		_, err := New(o)
		require.ErrorContains(t, err, "--upstream")
	}
}
