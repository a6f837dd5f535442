package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

func storedAuthority(t *testing.T, shelf *memoryShelf) authority {
	t.Helper()
	record, err := shelf.Get(t.Context(), selfSignedKey)
	require.NoError(t, err)
	a, err := decodeAuthority(record)
	require.NoError(t, err)
	return a
}

// shelfOfAnUnconstrainedCA is as releases without name constraints left it. It returns their copy of the CA too.
func shelfOfAnUnconstrainedCA(t *testing.T, names ...string) (*memoryShelf, []byte) {
	t.Helper()
	a, err := newAuthority(names, time.Now())
	require.NoError(t, err)
	open := *a.root
	open.PermittedDNSDomains, open.ExcludedDNSDomains, open.PermittedIPRanges = nil, nil, nil
	a.root, err = a.sign(&open, &open, a.rootKey)
	require.NoError(t, err)
	shelf := newShelf()
	shelf.values[selfSignedKey], err = a.encode()
	require.NoError(t, err)
	return shelf, encodeChain(a.root.Raw)
}

func TestWhoeverHasTheCAsKeyCanSignOnlyForPvegatesNames(t *testing.T) {
	t.Parallel()
	upgraded, _ := shelfOfAnUnconstrainedCA(t, "localhost", "127.0.0.1")
	for _, shelf := range []*memoryShelf{newShelf(), upgraded} {
		trusted := start(t, Options{Names: []string{"dev", "gate.example", "192.0.2.7", "*.lab.example"}}, shelf).exported(t).PEM
		roots, a := x509.NewCertPool(), storedAuthority(t, shelf)
		roots.AppendCertsFromPEM(trusted)
		ca := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), trusted)
		for name, permitted := range map[string]bool{
			"gate.example": true, "192.0.2.7": true, "dev": true, "a.lab.example": true,
			"registry.example": false, "go.dev": false, "a.gate.example": false, "agate.example": false, "*.example": false,
			"192.0.2.8": false, "10.9.8.7": false, "2001:db8::1": false,
		} {
			template := &x509.Certificate{NotBefore: a.leaf.NotBefore, NotAfter: a.leaf.NotAfter, DNSNames: []string{name}}
			if ip := net.ParseIP(name); ip != nil {
				template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
			}
			template.Subject.CommonName = "server"
			signed, err := a.sign(template, a.root, a.leafKey)
			require.NoError(t, err)
			_, err = signed.Verify(x509.VerifyOptions{Roots: roots})
			require.Equal(t, permitted, err == nil, "Go, %s: %v", name, err)
			file := writeFile(t, filepath.Join(t.TempDir(), "signed.pem"), encodeChain(signed.Raw))
			said, err := exec.Command(testenv.Program(t, "openssl"), "verify", "-CAfile", ca, file).CombinedOutput()
			require.Equal(t, permitted, err == nil, "OpenSSL, %s: %s", name, said)
		}
	}
}

// verifiers connect to address as host, and trust only the CA in a file.
var verifiers = map[string]func(ca, host, address string) []string{
	"curl": func(ca, host, address string) []string {
		return []string{"-sS", "--noproxy", "*", "--cacert", ca, "--connect-to", "::" + address, "https://" + host}
	},
	"python3": func(ca, host, address string) []string {
		const script = `import socket, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[1])
context.verify_flags |= ssl.VERIFY_X509_STRICT
context.wrap_socket(socket.create_connection(sys.argv[3].split(":")), server_hostname=sys.argv[2])`
		return []string{"-c", script, ca, host, address}
	},
}

func TestEveryCopyOfTheCAServesItsNamesAfterEachLaterChange(t *testing.T) {
	t.Parallel()
	type held struct {
		pem   []byte
		hosts []string
	}
	hosts := []string{"localhost", "127.0.0.1", "first.example"}
	shelf, unconstrained := shelfOfAnUnconstrainedCA(t, hosts...)
	var copies []held
	var replicas []replica
	// Each replica has only its own names. Names below and above earlier ones change what the CA excludes.
	for _, change := range []struct{ names, hosts []string }{
		{},
		{[]string{"b.example"}, []string{"b.example"}},
		{[]string{"x.b.example", "under_score.example"}, []string{"x.b.example", "under_score.example"}},
		{[]string{"192.0.2.7", "*.first.example"}, []string{"any.first.example"}},
		{[]string{"*.corp.example", "one.corp.example", "corp.example"}, []string{"one.corp.example", "two.corp.example", "corp.example"}},
	} {
		r := start(t, Options{Names: change.names}, shelf)
		hosts = slices.Concat(hosts, change.hosts)
		replicas, copies = append(replicas, r), append(copies, held{r.exported(t).PEM, hosts})
		for _, r := range replicas {
			for _, c := range append(copies, held{unconstrained, hosts}) {
				for _, host := range c.hosts {
					r.await(t, host, c.pem, nil)
				}
			}
		}
	}
	_, _, err := replicas[0].handshake("b.example", copies[0].pem)
	require.ErrorContains(t, err, "not authorized to sign for this name")

	for program, args := range verifiers {
		t.Run(program, func(t *testing.T) {
			testenv.Slow(t)
			path := testenv.Program(t, program)
			for i, c := range append(copies, held{unconstrained, hosts}) {
				ca := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), c.pem)
				for _, host := range c.hosts {
					said, err := exec.Command(path, args(ca, host, replicas[0].addr)...).CombinedOutput()
					require.NoError(t, err, "copy %d at %s: %s", i, host, said)
				}
			}
		})
	}
}

func TestAClientThatDialsAnAddressGetsTheCertificateForIt(t *testing.T) {
	t.Parallel()
	const first, later, forwarded, balancer = "10.0.0.5", "10.0.1.5", "192.0.2.7", "192.0.2.10"
	shelf, _ := shelfOfAnUnconstrainedCA(t, "localhost", "127.0.0.1", first, balancer)
	load := func(names ...string) *chooser {
		signer := &selfSigner{shelf: shelf, names: names, log: zerolog.Nop()}
		_, err := signer.load(t.Context())
		require.NoError(t, err)
		return signer.last.Load()
	}
	oldest, middle := load().root, load(later).root
	c := load(forwarded)
	c.networks = []*net.IPNet{{IP: net.ParseIP(first), Mask: net.CIDRMask(24, 32)}, {IP: net.ParseIP(later), Mask: net.CIDRMask(24, 32)}}
	for _, client := range []struct {
		dials, arrivesAt, from string
		trusts                 *x509.Certificate
		published              bool
	}{
		{"127.0.0.1", "127.0.0.1", "127.0.0.1", oldest, true},
		{first, first, "10.0.0.9", oldest, false},
		{first, first, "198.51.100.1", c.root, false},
		{balancer, balancer, "198.51.100.1", oldest, true}, // By its PROXY header.
		{later, later, "198.51.100.1", middle, false},
		{forwarded, forwarded, "198.51.100.1", c.root, false},
		{forwarded, first, "198.51.100.1", c.root, false},
		{forwarded, first, "10.0.0.1", c.root, true},
		{forwarded, "172.17.0.3", "172.17.0.1", c.root, false},
	} {
		c.published = client.published
		cert, err := c.choose(&tls.ClientHelloInfo{Conn: between{local: client.arrivesAt, remote: client.from}})
		require.NoError(t, err)
		roots := x509.NewCertPool()
		roots.AddCert(client.trusts)
		_, err = cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: client.dials})
		require.NoError(t, err, fmt.Sprint(client.dials, " at ", client.arrivesAt, " from ", client.from))
	}
}

// between is a connection of which only the addresses are used.
type between struct {
	net.Conn
	local, remote string
}

func (b between) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.ParseIP(b.local)} }
func (b between) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(b.remote)} }
