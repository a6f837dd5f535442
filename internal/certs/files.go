package certs

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"time"
)

// loadFiles reads by content, not by modification time: Kubernetes and certbot
// replace certificates by moving symbolic links.
func loadFiles(certFile, keyFile string) (*tls.Certificate, error) {
	chain, err := readPEM("--tls-cert", certFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("--tls-key", keyFile)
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

func readPEM(flag, path string) ([]byte, error) {
	if strings.Contains(path, "-----BEGIN") {
		return nil, fmt.Errorf("%s holds PEM text: put that in a file, and give the file's path", flag)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: check the path, and that pvegate's user may read it", flag, err)
	}
	return bytes.ReplaceAll(data, []byte("\ufeff"), nil), nil
}
