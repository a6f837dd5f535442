package upstream

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"
)

// Identity is what a node's certificate says of where the node belongs. It outlasts
// a renewal, and has only characters that are safe to print. Two clusters look alike if they
// were copied from one installation, or if both their authorities and their nodes have the same names.
type Identity string

const clusterPrefix = "cluster-"

// WholeCluster reports whether every node of a cluster shares the identity, so
// that two such identities prove two clusters. Any other stands for one node.
func (id Identity) WholeCluster() bool { return strings.HasPrefix(string(id), clusterPrefix) }

// identify reads the certificate that the node at host showed.
func identify(host string, leaf *x509.Certificate) Identity {
	digest := func(prefix, text string) Identity {
		sum := sha256.Sum256([]byte(text))
		return Identity(fmt.Sprintf("%s%x", prefix, sum[:8]))
	}
	// Proxmox puts a random UUID in the name of each cluster's own CA.
	if slices.Contains(leaf.Issuer.Organization, "PVE Cluster Manager CA") {
		return digest(clusterPrefix, leaf.Issuer.String())
	}
	// Any other authority may serve many clusters, as may a wildcard certificate, so the
	// node's name counts too. A private address does not name a node: two sites can use it.
	name := host
	if net.ParseIP(host) != nil || leaf.VerifyHostname(host) != nil {
		name = leaf.Subject.CommonName
		if len(leaf.DNSNames) > 0 {
			name = slices.Min(leaf.DNSNames)
		}
		if name == "" || strings.HasPrefix(name, "*") {
			name += " at " + host
		}
	}
	// A public authority signs with a different intermediate from one renewal to the next.
	authority := cmp.Or(strings.Join(leaf.Issuer.Organization, ","), leaf.Issuer.CommonName)
	return digest("node-", authority+"\n"+strings.ToLower(name))
}

// Restrict makes the pool ask admit before each request, and send nothing to a node that it refuses.
func (p *Pool) Restrict(admit func(url string, id Identity) error) { p.admit.Store(&admit) }

// admitted goes by the connection, as an address can lead to another machine from one to the next.
func (p *Pool) admitted(c *conn) error {
	if admit := p.admit.Load(); admit != nil {
		return (*admit)(c.node.url, c.identity)
	}
	return nil
}
