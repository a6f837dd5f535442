package certs

import (
	"crypto/tls"
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/certfile"
)

// loadFiles reads by content, not by modification time: Kubernetes and certbot
// replace certificates by moving symbolic links.
func loadFiles(certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := certfile.Read("--tls-cert", certFile)
	if err != nil {
		return nil, err
	}
	key, err := certfile.Read("--tls-key", keyFile)
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s with %s (%w): give a PEM chain, server certificate first, and its PEM key with no passphrase", certFile, keyFile, err)
	}
	if expiry := cert.Leaf.NotAfter; time.Now().After(expiry) {
		return nil, fmt.Errorf("the certificate in %s expired on %s: renew it", certFile, expiry.Format(time.DateOnly))
	}
	return &cert, nil
}
