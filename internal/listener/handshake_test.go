package listener

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

func TestPortInUseIsNamed(t *testing.T) {
	addr := serve(t, echo, nil).Addr().String()
	_, err := Listen(Options{Addr: addr, TLS: &tls.Config{}, Handler: http.NotFoundHandler()})
	require.ErrorContains(t, err, addr+": the port is already in use")
}

func TestOnlyHTTP1AndACMEAreOffered(t *testing.T) {
	s := serve(t, echo, func(o *Options, _ *limits) {
		o.TLS.NextProtos, o.TLS.MinVersion = []string{"h2", acmeProtocol}, tls.VersionTLS10
	})
	s.client.NextProtos = []string{"h2", "http/1.1"}
	require.Equal(t, "http/1.1", s.dial().Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol)

	s.client.NextProtos = []string{acmeProtocol}
	c := s.dial()
	require.Equal(t, acmeProtocol, c.Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol)
	c.requireClosed()

	s.client.MinVersion, s.client.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	_, err := s.secure(s.dialTCP())
	require.ErrorContains(t, err, "protocol version")
}

func TestPlainHTTPIsToldToUseHTTPS(t *testing.T) {
	got := serve(t, echo, nil).dialTCP().send(post("/", strings.Repeat("x", 50_000))).receive()
	require.Equal(t, response{"400 this port speaks HTTPS", plainHTTPAnswer, true}, got)
}

func TestRequestKnowsItsConnection(t *testing.T) {
	s := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, ConnID(r), r.TLS.HandshakeComplete) }, nil)
	a, b := s.dial(), s.dial()
	first := a.send(post("/", "")).receive().body
	require.Contains(t, first, "true")
	require.Equal(t, first, a.send(post("/", "")).receive().body)
	require.NotEqual(t, first, b.send(post("/", "")).receive().body)
	require.Zero(t, ConnID(&http.Request{}))
}

func TestProxyHeaderIsBelievedFromTrustedPeersOnly(t *testing.T) {
	const v1, v2 = "PROXY TCP4 192.0.2.1 192.0.2.2 1000 8006\r\n", "\r\n\r\n\x00\r\nQUIT\n"
	trusting := func(prefix string) *testServer {
		return serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) },
			func(o *Options, _ *limits) { o.TrustedProxies = []netip.Prefix{netip.MustParsePrefix(prefix)} })
	}
	s := trusting("127.0.0.0/8")
	for header, want := range map[string]string{
		v1: "192.0.2.1:1000",
		v2 + "\x21\x11\x00\x0c\xc0\x00\x02\x07\xc0\x00\x02\x02\x03\xe8\x1f\x46": "192.0.2.7:1000",
		v2 + "\x20\x00\x00\x00": "127.0.0.1:",
		"PROXY UNKNOWN\r\n":     "127.0.0.1:",
		"":                      "127.0.0.1:",
	} {
		c, err := s.secure(s.dialTCP().send(header))
		require.NoError(t, err)
		require.Contains(t, c.send(post("/", "")).receive().body, want)
	}
	_, err := s.secure(s.dialTCP().send("PROXY TCP4 nonsense\r\n"))
	require.Error(t, err)

	s = trusting("192.0.2.0/24")
	_, err = s.secure(s.dialTCP().send(v1))
	require.Error(t, err)
}

func TestACertificateIsChosenByTheAddressesInAProxyHeader(t *testing.T) {
	seen := make(chan string, 1)
	s := serve(t, echo, func(o *Options, _ *limits) {
		o.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
		o.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			seen <- fmt.Sprint(hello.Conn.RemoteAddr(), " to ", hello.Conn.LocalAddr())
			return nil, nil
		}
	})
	_, err := s.secure(s.dialTCP().send("PROXY TCP4 192.0.2.1 192.0.2.2 1000 8006\r\n"))
	require.NoError(t, err)
	require.Equal(t, "192.0.2.1:1000 to 192.0.2.2:8006", <-seen)
}

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestServerErrorsAreLoggedAtDebugLevel(t *testing.T) {
	log := make(lines, 1)
	s := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusOK)
		w.WriteHeader(http.StatusOK)
	}, func(o *Options, _ *limits) { o.Log = zerolog.New(log) })
	s.dial().send(post("/", "")).receive()
	require.Regexp(t, `"level":"debug".*superfluous`, <-log)
}

// These never reach the handler, although Proxmox would take some of them.
func TestRequestsThatNetHTTPAnswersItself(t *testing.T) {
	s := serve(t, echo, nil)
	for head, status := range map[string]string{
		"GET /a%zz HTTP/1.1\r\nHost: x":                              "400",
		"GET /a% HTTP/1.1\r\nHost: x":                                "400",
		"GET /a?b=\x01 HTTP/1.1\r\nHost: x":                          "400",
		"GET /a b HTTP/1.1\r\nHost: x":                               "400",
		"GET api2/json HTTP/1.1\r\nHost: x":                          "400",
		"GET / HTTP/1.1":                                             "400",
		"GET / HTTP/1.1\r\nHost: x\r\nHost: y":                       "400",
		"GET / HTTP/1.1\r\nHost: x\r\nA b: c":                        "400",
		"GET / HTTP/1.1\r\nHost: x\r\nContent-Length: x":             "400",
		"GET / HTTP/1.1\r\nHost: x\r\nExpect: other":                 "417",
		"GET / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: gzip":       "501",
		"GET / HTTP/2.0\r\nHost: x":                                  "505",
		"GET / HTTP/1.1\r\nHost: " + strings.Repeat("x", 40_000):     "431",
		"GET //a/%2F/../\xff%0A#b?c=%zz;d HTTP/1.1\r\nHost: allowed": "200",
	} {
		require.Equal(t, status, s.dial().send(head + "\r\n\r\n").receive().status[:3], "%.60q", head)
	}
}
