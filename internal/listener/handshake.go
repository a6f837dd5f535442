package listener

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"github.com/pires/go-proxyproto"
)

const (
	acmeProtocol    = "acme-tls/1"
	plainHTTPAnswer = "This port speaks HTTPS. Use https:// in the URL.\n"
)

// looksLikeHTTP matches the five bytes that TLS took for a record header.
var looksLikeHTTP = regexp.MustCompile(`^(GET |PUT |POST |HEAD |DELET|OPTIO|PATCH)`)

// http1Only copies config without HTTP/2, which has no reason phrases.
func http1Only(config *tls.Config) *tls.Config {
	c := config.Clone()
	c.MinVersion = max(c.MinVersion, tls.VersionTLS12)
	c.NextProtos = []string{"http/1.1"}
	if slices.Contains(config.NextProtos, acmeProtocol) {
		c.NextProtos = append(c.NextProtos, acmeProtocol)
	}
	return c
}

// setUp brings a new connection to its first request, and hands it to net/http.
func (c *conn) setUp() {
	if err := c.handshake(); err != nil {
		// Health checks connect and hang up.
		if !errors.Is(err, io.EOF) {
			c.server.log.Debug().Stringer("client", c.remote).Err(err).Msg("handshake failed")
		}
		c.tcp.Close()
		c.server.forget(c)
		return
	}
	if c.state.NegotiatedProtocol == acmeProtocol || c.awaitRequest() != nil {
		c.Close()
		return
	}
	_ = c.server.http.Serve(&oneConn{conn: c}) // It returns as soon as it has started the connection's goroutine.
}

func (c *conn) handshake() error {
	_ = c.tcp.SetDeadline(time.Now().Add(c.server.limits.handshake))
	var stream net.Conn = c.tcp
	peer := c.remote.(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
	if slices.ContainsFunc(c.server.trusted, func(p netip.Prefix) bool { return p.Contains(peer) }) {
		// The header is optional. The handshake's deadline covers it, so the library is to set none.
		stream = proxyproto.NewConn(c.tcp, proxyproto.WithPolicy(proxyproto.USE), proxyproto.SetReadHeaderTimeout(0))
		if client, ok := stream.RemoteAddr().(*net.TCPAddr); ok { // This reads the header. A bad one fails the handshake.
			c.remote = client
		}
	}

	secure := tls.Server(stream, c.server.tls)
	if err := secure.Handshake(); err != nil {
		if bad, ok := errors.AsType[tls.RecordHeaderError](err); ok && bad.Conn != nil && looksLikeHTTP.Match(bad.RecordHeader[:]) {
			c.refusePlainHTTP()
		}
		return err
	}
	c.Conn, c.state = secure, secure.ConnectionState()
	if since := c.idleSince.Load(); since > 0 {
		c.idleSince.CompareAndSwap(since, clock())
	}
	c.secured.Store(true)
	return c.tcp.SetDeadline(time.Time{})
}

func (c *conn) refusePlainHTTP() {
	fmt.Fprintf(c.tcp, "HTTP/1.1 400 this port speaks HTTPS\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		len(plainHTTPAnswer), plainHTTPAnswer)
	// Closing on unread bytes would reset the connection and could lose the answer.
	_ = c.tcp.CloseWrite()
	_, _ = io.CopyN(io.Discard, c.tcp, 1<<20)
}

// awaitRequest gives an unused connection the idle timeout. Go's clients dial spare connections
// and pool them, and net/http would close those after the much shorter header timeout.
func (c *conn) awaitRequest() error {
	_ = c.tcp.SetReadDeadline(time.Now().Add(c.server.limits.idle))
	first := make([]byte, 1)
	_, err := io.ReadFull(c, first)
	c.unread = first
	return err
}
