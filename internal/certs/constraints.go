package certs

import (
	"crypto/x509"
	"net"
	"slices"
	"strings"
)

// constrain lets a root sign for these names only. They always include a DNS name and an
// address, which matters because a kind of name that a root does not list is not limited at all.
func constrain(root *x509.Certificate, names []string) {
	root.PermittedDNSDomainsCritical = true
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			if short := ip.To4(); short != nil {
				ip = short
			}
			root.PermittedIPRanges = append(root.PermittedIPRanges, &net.IPNet{IP: ip, Mask: net.CIDRMask(8*len(ip), 8*len(ip))})
			continue
		}
		root.PermittedDNSDomains = append(root.PermittedDNSDomains, strings.TrimPrefix(name, "*."))
		// To permit a name permits all below it. On a machine called "dev" that would be a whole top-level domain.
		if !slices.ContainsFunc(names, func(other string) bool { return needsBelow(other, name) }) {
			root.ExcludedDNSDomains = append(root.ExcludedDNSDomains, "."+name)
		}
	}
}

// needsBelow reports whether a verifier could refuse one name if all below another were excluded.
func needsBelow(name, other string) bool {
	domain, wildcard := strings.CutPrefix(name, "*")
	return strings.HasSuffix(name, "."+other) || (wildcard && strings.HasSuffix(other, domain))
}

func sameConstraints(a, b *x509.Certificate) bool {
	return slices.Equal(a.PermittedDNSDomains, b.PermittedDNSDomains) &&
		slices.EqualFunc(a.PermittedIPRanges, b.PermittedIPRanges, func(x, y *net.IPNet) bool { return x.IP.Equal(y.IP) })
}
