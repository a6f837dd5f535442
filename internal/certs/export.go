package certs

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pvegate/pvegate/internal/certfile"
)

// exportFile lets `pvegate cert` work without the store, which a running
// pvegate holds locked. It has no key in it.
const exportFile = "certificate.pem"

// Exported is the public part of the certificate that pvegate last presented.
type Exported struct {
	// PEM is what a client should trust: the chain's root if it has one, else the chain.
	PEM []byte
	// Fingerprint is the SHA-256 of the server's own certificate, as browsers show it.
	Fingerprint string
}

// ReadExported reads what a Source wrote to its ExportDir.
func ReadExported(dir string) (Exported, error) {
	path := filepath.Join(dir, exportFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Exported{}, fmt.Errorf("%w: run `pvegate serve` once, and this as the same user with the same --data-dir", err)
	}
	var der []byte
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		der = append(der, block.Bytes...)
	}
	chain, err := x509.ParseCertificates(der)
	if err != nil || len(chain) == 0 {
		return Exported{}, fmt.Errorf("%s holds no certificate: restart `pvegate serve`, which writes it", path)
	}
	if last := chain[len(chain)-1]; last.CheckSignatureFrom(last) == nil {
		data = encodeChain(last.Raw)
	}
	return Exported{PEM: data, Fingerprint: certfile.Fingerprint(chain[0])}, nil
}

func encodeChain(chain ...[]byte) []byte {
	var out []byte
	for _, der := range chain {
		out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return out
}

func namesOf(cert *x509.Certificate) []string {
	names := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}
