package upstream

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const bothWords = "Connection: close\r\nConnection: Keep-Alive\r\n"

// call is a request as a fake node sees it. Its handler writes the reply's bytes.
type call struct {
	*http.Request
	conn   *tls.Conn
	reader *bufio.Reader
}

func (c call) reply(status, headers, body string) {
	_, _ = io.Copy(io.Discard, c.Body)
	fmt.Fprintf(c.conn, "HTTP/1.1 %s\r\n%sContent-Length: %d\r\n\r\n%s", status, headers, len(body), body)
}

// hang says nothing until the client hangs up.
func (c call) hang() { _, _ = io.Copy(io.Discard, c.reader) }

// fakeNode answers health checks itself, and passes other requests to its handler.
type fakeNode struct {
	url      *url.URL
	cert     testenv.Certificate
	listener net.Listener
	// calls and conns leave out health checks and connections that had nothing else.
	calls, conns atomic.Int32
	hung         atomic.Bool
}

// newFakeNode starts a node. Without a handler it answers with its name.
func newFakeNode(t testing.TB, name string, handle func(call)) *fakeNode {
	n := &fakeNode{cert: testenv.NewCertificate(t)}
	var err error
	n.listener, err = tls.Listen("tcp", testenv.FreeAddr(t), &tls.Config{Certificates: []tls.Certificate{n.cert.TLS}})
	require.NoError(t, err)
	n.url = &url.URL{Scheme: "https", Host: n.listener.Addr().String()}
	t.Cleanup(func() { n.listener.Close() })
	if handle == nil {
		handle = func(c call) { c.reply("200 OK", bothWords, name) }
	}
	go func() {
		for conn, err := n.listener.Accept(); err == nil; conn, err = n.listener.Accept() {
			go n.serve(conn.(*tls.Conn), name, handle)
		}
	}()
	return n
}

func (n *fakeNode) serve(conn *tls.Conn, name string, handle func(call)) {
	defer conn.Close()
	for reader, used := bufio.NewReader(conn), false; ; {
		req, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		switch c := (call{req, conn, reader}); {
		case n.hung.Load():
			c.hang()
		case req.RequestURI == "/":
			c.reply("200 OK", "Connection: close\r\n", "Proxmox = {\n NodeName: '"+name+"',\n")
		default:
			if n.calls.Add(1); !used {
				n.conns.Add(1)
				used = true
			}
			handle(c)
		}
	}
}

// newPool starts a pool whose health checks and idle limits stay out of the way unless tune says otherwise.
func newPool(t testing.TB, tune func(*limits), nodes ...*fakeNode) *Pool {
	o := Options{Insecure: true}
	for _, n := range nodes {
		o.URLs = append(o.URLs, n.url)
	}
	p, err := New(o)
	require.NoError(t, err)
	p.limits.unhealthyEvery, p.limits.readIdle, p.limits.writeIdle, p.limits.retryPause = time.Hour, time.Hour, time.Hour, 0
	if tune != nil {
		tune(&p.limits)
	}
	t.Cleanup(p.Close)
	require.NoError(t, p.Start(t.Context()))
	return p
}

func newRequest(ctx context.Context, method, target string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, "http://client.example"+target, body)
	if err != nil {
		panic(err)
	}
	return req
}

func get(target string) *http.Request {
	return newRequest(context.Background(), http.MethodGet, target, nil)
}

func post(target string) *http.Request {
	return newRequest(context.Background(), http.MethodPost, target, strings.NewReader("newid=100"))
}

// try returns the reply's status and body.
func try(p *Pool, req *http.Request) (string, error) {
	resp, err := p.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.Status + ": " + string(body), err
}

func do(t testing.TB, p *Pool, req *http.Request) string {
	t.Helper()
	answer, err := try(p, req)
	require.NoError(t, err)
	return answer
}

func requireFails(t *testing.T, p *Pool, req *http.Request, maybeSent bool) error {
	t.Helper()
	_, err := try(p, req)
	require.Error(t, err)
	if maybeSent {
		require.NotErrorIs(t, err, ErrNotSent)
	} else {
		require.ErrorIs(t, err, ErrNotSent)
	}
	return err
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 20*time.Second, 2*time.Millisecond)
}
