package gateway

import (
	"cmp"
	"net"

	"github.com/pvegate/pvegate/internal/admin/dashboard"
	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/internal/config"
)

// caPath is where clients download the authority of the self-signed certificate.
const caPath = dashboard.Root + "ca.pem"

// greet logs what a new user needs next: where to point clients, and how they come to trust pvegate.
func (g *Gateway) greet() {
	url := g.clientURL()
	g.log.Info().Str("url", url).Str("dashboard", url+dashboard.Root).Msg("give clients this URL in place of Proxmox's")
	if g.Ledger.Policy().Watch {
		g.log.Info().Msg("watching: every call passes through as it is, and `pvegate report` says what went wrong")
	} else {
		g.log.Info().Msg("governing: IDs are reserved, and calls wait their turn")
	}
	if root := g.certs.Authority(); root != nil {
		g.log.Info().Str("download", url+caPath).Str("fingerprint", certfile.Fingerprint(root)).
			Msg("clients must trust pvegate's CA: download it and compare its fingerprint, or run `pvegate cert`")
	} else {
		g.log.Info().Msg("clients must trust the authority that issues pvegate's certificate; they already do if it is a public one")
	}
}

// clientURL is the best guess at the address that clients use.
func (g *Gateway) clientURL() string {
	host, port, _ := net.SplitHostPort(g.Addr().String())
	if net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return "https://" + net.JoinHostPort(cmp.Or(g.certs.Name(), host), config.PublishedPort(port))
}
