package gateway

import (
	"fmt"
	"net"
	"net/http"

	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/listener"
)

const followListen = "for pvegate.socket to follow listen, run `systemctl daemon-reload`, then stop and start pvegate"

// listen opens the clients' port. An inherited socket serves unless the operator has asked
// for another address: it may be from before that change, and open to more than is wanted.
func (g *Gateway) listen(s config.Settings, handler http.Handler) (err error) {
	o := listener.Options{Addr: s.Listen, TLS: g.certs.TLSConfig(), TrustedProxies: s.TrustedProxies, Handler: handler, Log: g.log}
	socket := g.options.Socket
	stale := socket != nil && s.ListenGiven && !isAt(socket.Addr().(*net.TCPAddr), s.Listen)
	if stale {
		g.log.Warn().Stringer("socket", socket.Addr()).Str("listen", s.Listen).Msg("the inherited socket is not used: " + followListen)
		_ = socket.Close()
	} else {
		o.Inherited = socket
	}
	if g.server, err = listener.Listen(o); err != nil && stale {
		return fmt.Errorf("%w; %s", err, followListen)
	} else if err != nil {
		return err
	}
	g.closers = append(g.closers, func() { _ = g.server.Close() })
	return nil
}

func isAt(socket *net.TCPAddr, listen string) bool {
	want, err := net.ResolveTCPAddr("tcp", listen)
	if err != nil || want.Port != socket.Port && want.Port != 0 {
		return false
	}
	return want.IP.Equal(socket.IP) || socket.IP.IsUnspecified() && (want.IP == nil || want.IP.IsUnspecified())
}

// Addr is where clients connect.
func (g *Gateway) Addr() net.Addr { return g.server.Addr() }
