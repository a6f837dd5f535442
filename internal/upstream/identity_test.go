package upstream

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIdentityOutlastsRenewalAndTellsClustersApart(t *testing.T) {
	seen := func(host string, issuer pkix.Name, names ...string) Identity {
		return identify(host, &x509.Certificate{Issuer: issuer, DNSNames: names})
	}
	own := func(uuid string) pkix.Name {
		return pkix.Name{CommonName: "Proxmox Virtual Environment", OrganizationalUnit: []string{uuid}, Organization: []string{"PVE Cluster Manager CA"}}
	}
	public := func(intermediate string) pkix.Name {
		return pkix.Name{CommonName: intermediate, Organization: []string{"Let's Encrypt"}}
	}
	const a, b, wildcard = "a.example.com", "b.example.com", "*.example.com"
	// Each row is one identity, and no two rows are the same.
	distinct := map[Identity]string{}
	for name, row := range map[string][]Identity{
		"a cluster's nodes":          {seen("pve1", own("1"), "pve1"), seen("192.0.2.2", own("1"), "pve2")},
		"another with the same name": {seen("pve1", own("2"), "pve1")},
		"renewals":                   {seen(a, public("R10"), a), seen(a, public("E5"), "0.example.com", a), seen("192.0.2.1", public("R11"), a)},
		"another at that address":    {seen("192.0.2.1", public("R10"), b), seen(b, public("R10"), wildcard)},
		"a shared wildcard":          {seen("c.example.com", public("R10"), wildcard)},
		"a wildcard by address":      {seen("192.0.2.1", public("R10"), wildcard)},
		"and by another":             {seen("192.0.2.2", public("R10"), wildcard)},
		"one site's authority":       {seen("pve1", pkix.Name{CommonName: "North CA"}, "pve1")},
		"another site's":             {seen("pve1", pkix.Name{CommonName: "South CA"}, "pve1")},
	} {
		require.Empty(t, distinct[row[0]], name)
		distinct[row[0]] = name
		for _, id := range row {
			require.Equal(t, row[0], id, name)
		}
	}
	require.True(t, seen("pve1", own("1")).WholeCluster())
	require.False(t, seen(a, public("R10"), a).WholeCluster())
}
