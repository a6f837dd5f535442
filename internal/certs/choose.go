package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
)

// chooser gives each client the server certificate that has the name it asks for and no other
// later one, so that every copy of the root which knows that name accepts it.
type chooser struct {
	authority
	// forwarded, if set, has the addresses that were added later and are not this machine's.
	forwarded *x509.Certificate
	networks  []*net.IPNet
	published bool
}

// choose leaves the root out of the chain, as the client's own copy may be a different one.
func (c *chooser) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	leaf := c.leafFor(hello.ServerName)
	if leaf == nil {
		leaf = c.leafAt(ipOf(hello.Conn.LocalAddr()), ipOf(hello.Conn.RemoteAddr()))
	}
	return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: c.leafKey, Leaf: leaf}, nil
}

// leafAt serves a client that dials an address. It does not say which, so this goes by where it arrived.
func (c *chooser) leafAt(local, remote net.IP) *x509.Certificate {
	arrived := c.leafFor(local.String())
	// An address of this machine that was added later is surely meant to be dialled.
	if arrived != nil && (arrived != c.leaf || c.dialled(local, remote)) {
		return arrived
	}
	return cmp.Or(c.forwarded, c.leaf)
}

// dialled reports whether a client surely asked for the address at which it arrived, and was not forwarded there.
func (c *chooser) dialled(local, remote net.IP) bool {
	own := networkOf(c.networks, local)
	// An address that is not this machine's comes from a PROXY header, which names the one that was dialled.
	return own == nil || local.IsLoopback() || (!c.published && own.Contains(remote))
}

// networkOf returns nil for an address that is not this machine's.
func networkOf(networks []*net.IPNet, ip net.IP) *net.IPNet {
	if at := slices.IndexFunc(networks, func(n *net.IPNet) bool { return n.IP.Equal(ip) }); at >= 0 {
		return networks[at]
	}
	return nil
}

func ipOf(address net.Addr) net.IP {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return tcp.IP
	}
	return nil
}

// machineNetworks returns nothing if they cannot be read. The certificate is then still good for loopback.
func machineNetworks() (networks []*net.IPNet) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			networks = append(networks, network)
		}
	}
	return networks
}
