// Package certs supplies the certificate that pvegate presents: the operator's
// files, one from an ACME authority, or one that pvegate signs itself.
package certs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The ACME challenge types.
const (
	ChallengeTLSALPN = "tls-alpn-01"
	ChallengeHTTP    = "http-01"
	ChallengeDNS     = "dns-01"
)

// Options choose the certificate. The zero value is the self-signed default.
type Options struct {
	// CertFile and KeyFile are the operator's own PEM files.
	CertFile, KeyFile string
	// Names are DNS names and addresses to add to the self-signed certificate.
	Names []string
	// Published means that pvegate is in a container, whose own address clients do not dial.
	Published bool
	ACME      ACME
	// ExportDir receives a public copy of the chain in use. Empty writes none.
	ExportDir string
}

// ACME describes how to get a certificate from an authority. It is in use when
// Domains is not empty.
type ACME struct {
	Domains   []string
	Email     string
	Directory string
	// CAFile holds the roots that verify Directory. Empty means the system's.
	CAFile string
	// Challenge is empty to choose dns-01 when a DNS provider is set, else tls-alpn-01.
	Challenge       string
	HTTPListen      string
	CloudflareToken string
	DNSHook         string
	DNSResolvers    []string
	// DNSWait replaces the check that a record is visible with a fixed pause.
	DNSWait time.Duration
}

// Shelf is where replicas keep what they share. It holds private keys.
type Shelf interface {
	// Get returns nil, nil for an absent key.
	Get(ctx context.Context, key string) ([]byte, error)
	// Swap stores next if the key holds old. Nil means absent, in both.
	Swap(ctx context.Context, key string, old, next []byte) (bool, error)
	Keys(ctx context.Context, prefix string) ([]string, error)
	// Now is the store's clock, the same for every replica.
	Now() time.Time
}

// Validate reports options that contradict each other.
func (o Options) Validate() error {
	files, acme := o.CertFile != "", len(o.ACME.Domains) > 0
	switch {
	case files != (o.KeyFile != ""):
		return errors.New("--tls-cert and --tls-key go together: set both, to the same file if it holds both")
	case files && acme:
		return errors.New("--tls-cert and --acme-domain each choose the certificate: set only one")
	case (files || acme) && len(o.Names) > 0:
		return errors.New("--tls-name cannot add names to a certificate from --tls-cert or --acme-domain: set only one")
	case !acme && (o.ACME.Challenge != "" || o.ACME.hasDNSProvider()):
		return errors.New("an ACME challenge is set, but no name to certify: set --acme-domain")
	case acme:
		return o.ACME.validate()
	}
	return nil
}

func (a ACME) validate() error {
	dns := a.challenge() == ChallengeDNS
	wildcard := slices.IndexFunc(a.Domains, func(d string) bool { return strings.HasPrefix(d, "*.") })
	switch {
	case a.CloudflareToken != "" && a.DNSHook != "":
		return errors.New("PVEGATE_ACME_CLOUDFLARE_TOKEN and --acme-dns-hook each choose the DNS provider: set only one")
	case dns && !a.hasDNSProvider():
		return errors.New("dns-01 needs a DNS provider: set PVEGATE_ACME_CLOUDFLARE_TOKEN or --acme-dns-hook")
	case !dns && a.hasDNSProvider():
		return fmt.Errorf("%s does not use the DNS provider that is set: remove it, or set --acme-challenge dns-01", a.Challenge)
	case !dns && wildcard >= 0:
		return fmt.Errorf("only dns-01 can prove %s: set PVEGATE_ACME_CLOUDFLARE_TOKEN or --acme-dns-hook", a.Domains[wildcard])
	}
	return nil
}

func (a ACME) hasDNSProvider() bool { return a.CloudflareToken != "" || a.DNSHook != "" }

func (a ACME) challenge() string {
	switch {
	case a.Challenge != "":
		return a.Challenge
	case a.hasDNSProvider():
		return ChallengeDNS
	}
	return ChallengeTLSALPN
}
