// Package certfile reads the PEM files that settings name, and writes fingerprints.
package certfile

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
)

// Read returns the file that flag names, without the byte order marks that Windows editors add.
func Read(flag, path string) ([]byte, error) {
	// An error about the path would quote it, and it may be a private key.
	if strings.Contains(path, "-----BEGIN") {
		return nil, fmt.Errorf("%s holds PEM text: put that in a file, and give the file's path", flag)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w: check the path, and that pvegate's user may read it", flag, err)
	}
	return bytes.ReplaceAll(data, []byte("\ufeff"), nil), nil
}

// Roots returns the authorities in the file that flag names. With no path it returns nil, which
// crypto/tls takes for the system's. If the file has no certificate, the error ends with advice.
func Roots(flag, path, advice string) (*x509.CertPool, error) {
	if path == "" {
		return nil, nil
	}
	data, err := Read(flag, path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s: %s has no PEM certificate: %s", flag, path, advice)
	}
	return roots, nil
}

// Fingerprint returns a certificate's SHA-256 sum as Proxmox and browsers show it.
func Fingerprint(cert *x509.Certificate) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(cert.Raw)), " ", ":")
}
