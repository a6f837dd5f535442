//go:build packaging && linux

package packaging

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// Only separate processes can show this, as certmagic keeps challenges in globals.
func TestOneReplicaAnswersAnothersACMEChallengeAndBothShareTheCertificate(t *testing.T) {
	pebble, program := testenv.Program(t, "pebble"), unpack(t, release(t, "v1.0.0"))+"/pvegate"
	redis, own, dir := testenv.Redis(t), testenv.NewCertificate(t), t.TempDir()
	sim, node := startProxmox(t, "")
	writeFile(t, dir+"/pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
		"certificate": %q, "privateKey": %q, "tlsPort": 443, "keyAlgorithm": "ecdsa"}}`, own.CertFile, own.KeyFile))
	authority := start(t, command(dir, "PEBBLE_VA_NOSLEEP=1", pebble, "-config", "pebble.json"))
	pebbleClient := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: own.Roots}, DisableKeepAlives: true}}
	var root []byte
	for _, url := range []string{"https://127.0.0.1:14000/dir", "https://127.0.0.1:15000/roots/0"} {
		require.Eventually(t, func() bool {
			response, err := pebbleClient.Get(url)
			if err == nil {
				defer response.Body.Close()
				root, err = io.ReadAll(response.Body)
			}
			return err == nil
		}, patience, tick)
	}

	// Addresses stand in for names, so that no DNS is needed.
	serve := func(listen, domain string) {
		start(t, command(dir, "PVEGATE_SECRET_KEY="+strings.Repeat("k", 32), program, "serve",
			"--upstream", node.Addr(), "--upstream-fingerprint", node.Fingerprint(), "--redis-url", redis.URL, "--data-dir", t.TempDir(),
			"--listen", listen, "--admin-listen", "127.0.0.1:0",
			"--acme-domain", domain, "--acme-directory", "https://127.0.0.1:14000/dir", "--acme-ca", own.CertFile,
		)).printed(`(?s)Pebble Intermediate.*"serving"|"serving".*Pebble Intermediate`)
	}
	serve(":443", "127.0.0.2")
	// The authority looks for these two on port 443, where only the first replica listens.
	serve(":8443", "127.0.0.3")
	serve(":8444", "127.0.0.3")

	for _, addr := range []string{"127.0.0.2:443", "127.0.0.3:8443", "127.0.0.3:8444"} {
		newClient(t, sim, addr, "", string(root)).clone(t)
	}
	require.Equal(t, 2, strings.Count(readFile(t, authority.log), "Issued certificate serial"))
}
