package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/test/testenv"
)

func writeFile(t *testing.T, path string, data []byte) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, data, 0o700))
	return path
}

func TestClientsVerifyTheExportedCertificate(t *testing.T) {
	r := start(t, Options{Names: []string{"gate.example", "192.0.2.7"}}, newShelf())
	exported := r.exported(t)
	for _, name := range []string{"localhost", "127.0.0.1", "::1", "gate.example", "192.0.2.7"} {
		require.Equal(t, exported.Fingerprint, certfile.Fingerprint(r.await(t, name, exported.PEM, nil)))
	}
	_, _, err := r.handshake("other.example", exported.PEM)
	require.Error(t, err)

	// Python 3.13 made the strict checks its default.
	const script = `import http.client, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[1])
context.verify_flags |= ssl.VERIFY_X509_STRICT
connection = http.client.HTTPSConnection(sys.argv[2], context=context)
connection.request("GET", "/")
print(connection.getresponse().read().decode(), end="")`
	right := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), exported.PEM)
	wrong := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), start(t, Options{}, newShelf()).exported(t).PEM)
	for program, args := range map[string]func(ca string) []string{
		"curl": func(ca string) []string {
			return []string{"-sS", "--noproxy", "*", "--cacert", ca, "https://" + r.addr}
		},
		"python3": func(ca string) []string { return []string{"-c", script, ca, r.addr} },
	} {
		t.Run(program, func(t *testing.T) {
			path := testenv.Program(t, program)
			output, err := exec.Command(path, args(right)...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			require.Equal(t, "HTTP/1.1", string(output))
			require.Error(t, exec.Command(path, args(wrong)...).Run())
		})
	}
}

func TestTrustSurvivesRestartsNewNamesAndRenewal(t *testing.T) {
	shelf := newShelf()
	// Made so long ago that it is an hour from renewal.
	shelf.ahead = -leafLifetime + renewBefore + time.Hour
	first := start(t, Options{Names: []string{"a.example"}}, shelf)
	trusted := first.exported(t).PEM
	original := first.await(t, "a.example", trusted, nil)
	first.Close()
	shelf.change(func() { shelf.ahead = 0 })

	restarted := start(t, Options{}, shelf)
	require.Equal(t, original, restarted.await(t, "a.example", trusted, nil))

	shelf.change(func() { shelf.ahead = 2 * time.Hour })
	renewed := restarted.await(t, "a.example", trusted, original)
	require.True(t, renewed.NotAfter.After(original.NotAfter))
	shelf.change(func() { shelf.ahead = 0 })

	wider := start(t, Options{Names: []string{"b.example"}}, shelf)
	require.Equal(t, renewed, wider.await(t, "a.example", trusted, nil))
	restarted.await(t, "b.example", wider.exported(t).PEM, nil)
}

func TestReplicasThatStartTogetherShareOneCertificate(t *testing.T) {
	shelf := newShelf()
	certs := make([]*tls.Certificate, 8)
	var group errgroup.Group
	for i := range certs {
		group.Go(func() (err error) {
			certs[i], err = (&selfSigner{shelf: shelf}).load(t.Context())
			return err
		})
	}
	require.NoError(t, group.Wait())
	for _, cert := range certs {
		require.Equal(t, certs[0].Certificate, cert.Certificate)
	}
}

func TestTheCertificateOutlivesAStoreThatFailsOrIsEmptied(t *testing.T) {
	shelf := newShelf()
	r := start(t, Options{}, shelf)
	exported := r.exported(t)

	shelf.change(func() { shelf.down = errors.New("connection refused") })
	r.log.await(t, "connection refused")
	r.await(t, "localhost", exported.PEM, nil)

	shelf.change(func() { shelf.down, shelf.values = nil, map[string][]byte{} })
	require.Eventually(t, func() bool { stored, _ := shelf.Get(t.Context(), selfSignedKey); return stored != nil }, patience, tick)
	require.Equal(t, exported, start(t, Options{}, shelf).exported(t))
}

func TestARecordThatCannotBeReadIsLeftAlone(t *testing.T) {
	for record, want := range map[string]string{`{"format":2}`: "newer pvegate", `{"format":1`: "damaged"} {
		shelf := newShelf()
		shelf.values[selfSignedKey] = []byte(record)
		_, err := Open(t.Context(), Options{}, shelf, zerolog.Nop())
		require.ErrorContains(t, err, want)
		require.Equal(t, record, string(shelf.values[selfSignedKey]))
	}
}

func TestTheRootVouchesForServersOnly(t *testing.T) {
	a, err := newAuthority(machineNames(), time.Now())
	require.NoError(t, err)
	usage := []x509.ExtKeyUsage{x509.ExtKeyUsageCodeSigning}
	signer, err := a.sign(&x509.Certificate{NotBefore: a.leaf.NotBefore, NotAfter: a.leaf.NotAfter, ExtKeyUsage: usage}, a.root, a.leafKey)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(a.root)
	_, err = signer.Verify(x509.VerifyOptions{Roots: roots, KeyUsages: usage})
	require.ErrorContains(t, err, "incompatible key usage")
}
