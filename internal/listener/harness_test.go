package listener

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// short stands in for a limit that a test runs into. It leaves room for a loaded machine.
const short = 500 * time.Millisecond

type testServer struct {
	*Server
	t      *testing.T
	client *tls.Config
}

func serve(t *testing.T, handler http.HandlerFunc, tune func(*Options, *limits)) *testServer {
	cert := testenv.NewCertificate(t)
	o := Options{Addr: "127.0.0.1:0", Handler: handler, TLS: &tls.Config{Certificates: []tls.Certificate{cert.TLS}}}
	limits := defaultLimits
	if tune != nil {
		tune(&o, &limits)
	}
	s, err := listen(o, limits)
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- s.Serve() }()
	t.Cleanup(func() {
		require.NoError(t, s.Close())
		require.NoError(t, <-served)
	})
	return &testServer{s, t, &tls.Config{RootCAs: cert.Roots, ServerName: "127.0.0.1"}}
}

// echo answers with the request's body, and takes the reason from the query.
func echo(w http.ResponseWriter, r *http.Request) {
	SetReason(r, r.URL.Query().Get("reason"))
	body, _ := io.ReadAll(r.Body)
	_, _ = w.Write(body)
}

// tunnel switches protocols and then echoes.
func tunnel(w http.ResponseWriter, r *http.Request) {
	SetReason(r, "not for the tunnel")
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
	_, _ = io.Copy(conn, buffered.Reader)
}

func (s *testServer) await(condition func(conns []*conn) bool) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return condition(s.openConns()) }, 20*time.Second, time.Millisecond)
}

func (s *testServer) awaitIdle(n int) {
	s.t.Helper()
	s.await(func(conns []*conn) bool {
		idle := 0
		for _, c := range conns {
			if c.secured.Load() && c.idleSince.Load() > 0 {
				idle++
			}
		}
		return idle == n
	})
}

type client struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
}

func (s *testServer) dialTCP() *client {
	conn, err := net.Dial("tcp", s.Addr().String())
	require.NoError(s.t, err)
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	s.t.Cleanup(func() { conn.Close() })
	return &client{conn, s.t, bufio.NewReader(conn)}
}

func (s *testServer) secure(c *client) (*client, error) {
	conn := tls.Client(c.Conn, s.client)
	return &client{conn, s.t, bufio.NewReader(conn)}, conn.Handshake()
}

func (s *testServer) dial() *client {
	c, err := s.secure(s.dialTCP())
	require.NoError(s.t, err)
	return c
}

func post(target, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", target, len(body), body)
}

func (c *client) send(text string) *client {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	require.NoError(c.t, err)
	return c
}

type response struct {
	status, body string
	closing      bool
}

func (c *client) receive() response {
	c.t.Helper()
	resp, err := http.ReadResponse(c.reader, nil)
	require.NoError(c.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(c.t, err)
	return response{resp.Status, string(body), resp.Close}
}

func (c *client) requireEchoes(line string) {
	c.t.Helper()
	got, err := c.send(line).reader.ReadString('\n')
	require.NoError(c.t, err)
	require.Equal(c.t, line, got)
}

// requireClosed waits for the server to end the connection.
func (c *client) requireClosed() {
	c.t.Helper()
	_, err := io.Copy(io.Discard, c.reader)
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded, "the connection is still open")
}
