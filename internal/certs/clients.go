package certs

import (
	"crypto/x509"
	"net/http"
	"slices"
	"strings"
)

// Name returns the first name that the operator has given pvegate, or "". A wildcard names no host.
func (o Options) Name() string { return firstHost(slices.Concat(o.ACME.Domains, o.Names)) }

func firstHost(names []string) string {
	if at := slices.IndexFunc(names, func(name string) bool { return !strings.HasPrefix(name, "*") }); at >= 0 {
		return names[at]
	}
	return ""
}

// Name returns the name by which clients should reach pvegate, or "" if the operator has given none.
func (s *Source) Name() string {
	if s.options.CertFile != "" {
		return firstHost(namesOf(s.current.Load().Leaf))
	}
	return s.options.Name()
}

// Authority returns the root that pvegate made for itself, or nil if the certificate is to come
// from someone else. Nobody should learn to trust the one that stands in until ACME has answered.
func (s *Source) Authority() *x509.Certificate {
	if s.options.CertFile != "" || len(s.options.ACME.Domains) > 0 {
		return nil
	}
	root, _ := x509.ParseCertificate(s.current.Load().Certificate[1]) // It was parsed when it was loaded.
	return root
}

// ServeAuthority sends that root. It needs no login, since it holds only a public key and the names by which pvegate is reached.
func (s *Source) ServeAuthority(w http.ResponseWriter, _ *http.Request) {
	root := s.Authority()
	if root == nil {
		http.Error(w, "this pvegate has no CA of its own: trust the authority that issued its certificate", http.StatusNotFound)
		return
	}
	// As application/x-x509-ca-cert, a browser would offer to trust it for every site.
	w.Header().Set("Content-Type", "application/x-pem-file")
	w.Header().Set("Content-Disposition", `attachment; filename="pvegate-ca.pem"`)
	w.Header().Set("Cache-Control", "no-cache")
	_, _ = w.Write(encodeChain(root.Raw)) // It fails only if the client has gone.
}
