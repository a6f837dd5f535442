package certs

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	authorityFormat = 1
	rootYears       = 30
	// Apple's systems refuse a server certificate that lasts over 825 days.
	leafLifetime = 820 * 24 * time.Hour
	// backdate allows for clients whose clocks are behind.
	backdate = 24 * time.Hour
)

// authority is a private root and the server certificate it signed. Clients
// trust the root, so that a renewal or a new name does not disturb them.
type authority struct {
	root, leaf       *x509.Certificate
	rootKey, leafKey *ecdsa.PrivateKey
}

// authorityRecord is the stored form, in DER.
type authorityRecord struct {
	Format  int    `json:"format"`
	Root    []byte `json:"root"`
	RootKey []byte `json:"root_key"`
	Leaf    []byte `json:"leaf"`
	LeafKey []byte `json:"leaf_key"`
}

func newAuthority(names []string, now time.Time) (a authority, err error) {
	if a.rootKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return a, err
	}
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return a, err
	}
	// The root can sign server certificates and nothing else. It has no name
	// constraints, as those could not grow with --tls-name.
	root := &x509.Certificate{
		// Trust stores look roots up by subject, so two installations must differ.
		Subject:               pkix.Name{CommonName: "pvegate CA " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.AddDate(rootYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	if a.root, err = a.sign(root, root, a.rootKey); err != nil {
		return a, err
	}
	err = a.issue(names, now)
	return a, err
}

// issue replaces the server certificate. Its key stays, for clients that pin that.
func (a *authority) issue(names []string, now time.Time) (err error) {
	leaf := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "pvegate"},
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(leafLifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	a.leaf, err = a.sign(leaf, a.root, a.leafKey)
	return err
}

func (a authority) sign(template, parent *x509.Certificate, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), a.rootKey)
	if err != nil {
		return nil, fmt.Errorf("cannot sign a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

func (a authority) certificate() *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{a.leaf.Raw, a.root.Raw}, PrivateKey: a.leafKey, Leaf: a.leaf}
}

func (a authority) encode() ([]byte, error) {
	rootKey, rootErr := x509.MarshalECPrivateKey(a.rootKey)
	leafKey, leafErr := x509.MarshalECPrivateKey(a.leafKey)
	if err := cmp.Or(rootErr, leafErr); err != nil {
		return nil, err
	}
	return json.Marshal(authorityRecord{Format: authorityFormat, Root: a.root.Raw, RootKey: rootKey, Leaf: a.leaf.Raw, LeafKey: leafKey})
}

func decodeAuthority(data []byte) (a authority, _ error) {
	var record authorityRecord
	var errs [5]error
	errs[0] = json.Unmarshal(data, &record)
	if record.Format > authorityFormat {
		return a, errors.New("the stored certificate was written by a newer pvegate: upgrade this one")
	}
	a.root, errs[1] = x509.ParseCertificate(record.Root)
	a.rootKey, errs[2] = x509.ParseECPrivateKey(record.RootKey)
	a.leaf, errs[3] = x509.ParseCertificate(record.Leaf)
	a.leafKey, errs[4] = x509.ParseECPrivateKey(record.LeafKey)
	if cmp.Or(errs[:]...) != nil {
		return a, errors.New("the stored certificate is damaged: restore the store from a backup, or set --tls-cert and --tls-key")
	}
	return a, nil
}
