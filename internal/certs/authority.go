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
	"slices"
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

// authority is a private root and the server certificates that it has signed. Clients trust
// the root, so a renewal does not disturb them.
//
// The root may sign for pvegate's names only. For a new name it is made again, with the same key and
// subject, so an earlier copy still verifies what it signs. But that copy refuses a certificate in which
// any name is new to it. So leaf keeps the first names for good, and each later name has one of its own.
type authority struct {
	root, leaf *x509.Certificate
	// later are in the order in which they were made. Each also has the first names.
	later            []*x509.Certificate
	rootKey, leafKey *ecdsa.PrivateKey
}

// authorityRecord is the stored form, in DER.
type authorityRecord struct {
	Format  int      `json:"format"`
	Root    []byte   `json:"root"`
	RootKey []byte   `json:"root_key"`
	Leaf    []byte   `json:"leaf"`
	LeafKey []byte   `json:"leaf_key"`
	Later   [][]byte `json:"later,omitempty"`
}

func newAuthority(names []string, now time.Time) (a authority, err error) {
	if a.rootKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return a, err
	}
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return a, err
	}
	if err = a.signRoot(names, now); err != nil {
		return a, err
	}
	a.leaf, err = a.issue(names, now)
	return a, err
}

// signRoot makes a root that can sign server certificates for these names, and nothing else. It keeps one that already is so.
func (a *authority) signRoot(names []string, now time.Time) (err error) {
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
	constrain(root, names)
	if old := a.root; old != nil {
		if sameConstraints(old, root) {
			return nil
		}
		root.RawSubject, root.SubjectKeyId, root.NotBefore, root.NotAfter = old.RawSubject, old.SubjectKeyId, old.NotBefore, old.NotAfter
	}
	a.root, err = a.sign(root, root, a.rootKey)
	return err
}

// update adds a server certificate for each set of names that has none, renews those that are
// due, and fits the root to them all.
func (a *authority) update(wanted [][]string, now time.Time) (err error) {
	leaves := a.leaves()
	for i, leaf := range leaves {
		if leaf.NotAfter.Sub(now) <= renewBefore {
			if leaves[i], err = a.issue(namesOf(leaf), now); err != nil {
				return err
			}
		}
	}
	a.leaf, a.later = leaves[0], leaves[1:]
	for _, names := range wanted {
		if a.leafWith(names) != nil {
			continue
		}
		leaf, err := a.issue(sortedSet(slices.Concat(namesOf(a.leaf), names)), now)
		if err != nil {
			return err
		}
		a.later = append(a.later, leaf)
	}
	return a.signRoot(a.names(), now)
}

func (a authority) leaves() []*x509.Certificate {
	return append([]*x509.Certificate{a.leaf}, a.later...)
}

func (a authority) names() (names []string) {
	for _, leaf := range a.leaves() {
		names = append(names, namesOf(leaf)...)
	}
	return sortedSet(names)
}

// leafWith returns the server certificate that has these names, the first ones and no others, or nil.
func (a authority) leafWith(names []string) *x509.Certificate {
	names = sortedSet(slices.Concat(namesOf(a.leaf), names))
	return a.find(func(leaf *x509.Certificate) bool { return slices.Equal(sortedSet(namesOf(leaf)), names) })
}

// leafFor returns the earliest server certificate that is good for a host, or nil.
func (a authority) leafFor(host string) *x509.Certificate {
	return a.find(func(leaf *x509.Certificate) bool { return leaf.VerifyHostname(host) == nil })
}

func (a authority) find(fits func(*x509.Certificate) bool) *x509.Certificate {
	leaves := a.leaves()
	if at := slices.IndexFunc(leaves, fits); at >= 0 {
		return leaves[at]
	}
	return nil
}

// issue makes a server certificate. The key is always the same, for clients that pin it.
func (a authority) issue(names []string, now time.Time) (*x509.Certificate, error) {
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
	return a.sign(leaf, a.root, a.leafKey)
}

func (a authority) sign(template, parent *x509.Certificate, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), a.rootKey)
	if err != nil {
		return nil, fmt.Errorf("cannot sign a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// chainFor returns the whole chain of the server certificate for a host.
func (a authority) chainFor(host string) *tls.Certificate {
	leaf := cmp.Or(a.leafFor(host), a.leaf)
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw, a.root.Raw}, PrivateKey: a.leafKey, Leaf: leaf}
}

func (a authority) encode() ([]byte, error) {
	rootKey, rootErr := x509.MarshalECPrivateKey(a.rootKey)
	leafKey, leafErr := x509.MarshalECPrivateKey(a.leafKey)
	if err := cmp.Or(rootErr, leafErr); err != nil {
		return nil, err
	}
	record := authorityRecord{Format: authorityFormat, Root: a.root.Raw, RootKey: rootKey, Leaf: a.leaf.Raw, LeafKey: leafKey}
	for _, leaf := range a.later {
		record.Later = append(record.Later, leaf.Raw)
	}
	return json.Marshal(record)
}

func decodeAuthority(data []byte) (a authority, _ error) {
	var record authorityRecord
	var errs [6]error
	errs[0] = json.Unmarshal(data, &record)
	if record.Format > authorityFormat {
		return a, errors.New("the stored certificate was written by a newer pvegate: upgrade this one")
	}
	a.root, errs[1] = x509.ParseCertificate(record.Root)
	a.rootKey, errs[2] = x509.ParseECPrivateKey(record.RootKey)
	a.leaf, errs[3] = x509.ParseCertificate(record.Leaf)
	a.leafKey, errs[4] = x509.ParseECPrivateKey(record.LeafKey)
	a.later, errs[5] = x509.ParseCertificates(slices.Concat(record.Later...))
	if cmp.Or(errs[:]...) != nil {
		return a, errors.New("the stored certificate is damaged: restore the store from a backup, or set --tls-cert and --tls-key")
	}
	return a, nil
}
