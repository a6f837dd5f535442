package gateway

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/admin/dashboard"
	"github.com/pvegate/pvegate/internal/certfile"
)

// caPath is where clients download the authority of the self-signed certificate.
const caPath = dashboard.Root + "ca.pem"

// greet logs what a new user needs next: where to point clients, and how they come to trust pvegate.
func (g *Gateway) greet() {
	url := g.clientURL()
	g.log.Info().Str("url", url).Str("dashboard", url+dashboard.Root).Msg("give clients this URL in place of Proxmox's")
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
	// In a container, clients use the port that is published. Compose has it as [ADDRESS:]PORT
	// in this variable, and Kubernetes sets it to tcp://ADDRESS:PORT for the Service.
	published := os.Getenv("PVEGATE_PORT")
	if n, err := strconv.ParseUint(published[strings.LastIndex(published, ":")+1:], 10, 16); err == nil && n > 0 {
		port = strconv.FormatUint(n, 10)
	}
	return "https://" + net.JoinHostPort(cmp.Or(g.certs.Name(), host), port)
}
