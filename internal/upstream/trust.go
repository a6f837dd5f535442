package upstream

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/certfile"
)

// trustError is a fault that waiting does not cure. Its text names the fix.
type trustError string

func (e trustError) Error() string { return string(e) }

const errNotTLS = trustError("it does not speak TLS: give --upstream the port of Proxmox's API, usually 8006")

// verify decides on a node's certificate. Either a pinned fingerprint or an authority is enough.
func (p *Pool) verify(u *url.URL, chain []*x509.Certificate) error {
	err := p.verifyChain(u.Hostname(), chain)
	if o := p.options; o.FirstSeen != nil && !o.Insecure && o.CAFile == "" && len(o.Fingerprints) == 0 {
		return o.FirstSeen.check(u, certfile.Fingerprint(chain[0]), err == nil, o.Log)
	}
	return err
}

func (p *Pool) verifyChain(host string, chain []*x509.Certificate) error {
	leaf := chain[0]
	if p.options.Insecure || slices.Contains(p.options.Fingerprints, sha256.Sum256(leaf.Raw)) {
		return nil
	}
	cause := "it matches no fingerprint given"
	if p.roots != nil || len(p.options.Fingerprints) == 0 {
		options := x509.VerifyOptions{DNSName: host, Roots: p.roots, Intermediates: x509.NewCertPool()}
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
