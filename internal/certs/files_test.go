package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/certfile"
)

// pair is a certificate for gate.example, in PEM.
type pair struct{ root, cert, key []byte }

func newPair(t *testing.T, made time.Time) pair {
	t.Helper()
	a, err := newAuthority([]string{"gate.example", "127.0.0.1"}, made)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(a.leafKey)
	require.NoError(t, err)
	return pair{encodeChain(a.root.Raw), encodeChain(a.leaf.Raw), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})}
}

func (p pair) write(t *testing.T) Options {
	dir := t.TempDir()
	return Options{CertFile: writeFile(t, filepath.Join(dir, "cert.pem"), p.cert), KeyFile: writeFile(t, filepath.Join(dir, "key.pem"), p.key)}
}

func TestFilesAreReloadedOnceBothHaveChanged(t *testing.T) {
	old, next := newPair(t, time.Now()), newPair(t, time.Now())
	o := old.write(t)
	r := start(t, o, nil)
	require.Equal(t, old.cert, r.exported(t).PEM)

	writeFile(t, o.CertFile, next.cert)
	r.log.await(t, "does not match")
	r.await(t, "gate.example", old.root, nil)

	writeFile(t, o.KeyFile, next.key)
	cert := r.await(t, "gate.example", next.root, nil)
	r.log.await(t, certfile.Fingerprint(cert))
	require.Equal(t, certfile.Fingerprint(cert), r.exported(t).Fingerprint)
}

func TestOneFileSavedOnWindowsMayHoldBoth(t *testing.T) {
	p := newPair(t, time.Now())
	both := bytes.ReplaceAll(bytes.Join([][]byte{[]byte("\ufeff"), p.key, p.cert}, nil), []byte("\n"), []byte("\r\n"))
	path := writeFile(t, filepath.Join(t.TempDir(), "both.pem"), both)
	r := start(t, Options{CertFile: path, KeyFile: path}, nil)
	r.await(t, "gate.example", p.root, nil)
	require.Equal(t, p.cert, r.exported(t).PEM)
}

func TestBadOptionsStopStartUpWithOneLine(t *testing.T) {
	good := newPair(t, time.Now())
	files := good.write(t)
	acme := func(o ACME) Options {
		o.Domains, o.Directory = []string{"gate.example"}, "https://"+listen(t).Addr().String()
		return Options{ACME: o}
	}
	for want, o := range map[string]Options{
		"no such file":           {CertFile: filepath.Join(t.TempDir(), "absent"), KeyFile: files.KeyFile},
		"may have been switched": {CertFile: files.KeyFile, KeyFile: files.CertFile},
		"holds PEM text":         {CertFile: files.CertFile, KeyFile: string(good.key)},
		"does not match":         pair{cert: good.cert, key: newPair(t, time.Now()).key}.write(t),
		"expired on":             newPair(t, time.Now().Add(-2*leafLifetime)).write(t),
		"has no PEM certificate": acme(ACME{CAFile: files.KeyFile}),
		"an executable file":     acme(ACME{DNSHook: filepath.Join(t.TempDir(), "absent")}),
		"already in use":         acme(ACME{Challenge: ChallengeHTTP, HTTPListen: listen(t).Addr().String()}),
	} {
		_, err := Open(t.Context(), o, newShelf(), zerolog.Nop())
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "\n")
	}
}
