package upstream

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/certfile"
)

// trustError is a fault that waiting does not cure. Its text names the fix.
type trustError string

func (e trustError) Error() string { return string(e) }

const errNotTLS = trustError("it does not speak TLS: give --upstream the port of Proxmox's API, usually 8006")

// trust decides on certificates. Either a pin or an authority is enough.
type trust struct {
	insecure bool
	pins     [][32]byte
	// roots is nil for the system's.
	roots     *x509.CertPool
	firstSeen *FirstSeen
	log       zerolog.Logger
}

func newTrust(o Options) (*trust, error) {
	roots, err := certfile.Roots("--upstream-ca", o.CAFile, "copy /etc/pve/pve-root-ca.pem from a node")
	t := &trust{insecure: o.Insecure, pins: o.Fingerprints, roots: roots, log: o.Log}
	if !o.Insecure && o.CAFile == "" && len(o.Fingerprints) == 0 {
		t.firstSeen = o.FirstSeen
	}
	return t, err
}

func (t *trust) verify(u *url.URL, chain []*x509.Certificate) error {
	err := t.verifyChain(u.Hostname(), chain)
	if t.firstSeen != nil {
		return t.firstSeen.check(u, certfile.Fingerprint(chain[0]), err == nil, t.log)
	}
	return err
}

func (t *trust) verifyChain(host string, chain []*x509.Certificate) error {
	leaf := chain[0]
	if t.insecure || slices.Contains(t.pins, sha256.Sum256(leaf.Raw)) {
		return nil
	}
	cause := "it matches no fingerprint given"
	if t.roots != nil || len(t.pins) == 0 {
		options := x509.VerifyOptions{DNSName: host, Roots: t.roots, Intermediates: x509.NewCertPool()}
		for _, cert := range chain[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := leaf.Verify(options)
		if err == nil {
			return nil
		}
		// The text can hold names that the peer chose.
		quoted := strconv.Quote(strings.TrimPrefix(err.Error(), "x509: "))
		cause = quoted[1 : len(quoted)-1]
	}
	return trustError(fmt.Sprintf("its certificate is not trusted (%s): if this is the node's SHA-256 fingerprint, "+
		"pass --upstream-fingerprint %s, or pass the cluster's CA file with --upstream-ca", cause, certfile.Fingerprint(leaf)))
}
