package upstream

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRequestAndReplyPassUnchanged(t *testing.T) {
	seen := make(chan *http.Request, 1)
	p := newPool(t, nil, newFakeNode(t, "a", func(c call) {
		body, _ := io.ReadAll(c.Body)
		seen <- c.Request
		c.reply("500 can't lock file 'é' - got timeout", "set-cookie: a\r\nSet-Cookie: b\r\n", string(body))
	}))
	req := post("")
	req.URL.Opaque, req.URL.RawQuery = "/api2//json/%2Fx%0A", "a=1;b=%zz"
	req.Header = http.Header{"Cookie": {"a", "b"}, "Expect": {"100-continue"}, "User-Agent": {""}, "transfer-encoding": {"chunked"}}
	resp, err := p.RoundTrip(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, "500 can't lock file 'é' - got timeout", resp.Status)
	require.Equal(t, http.Header{"Set-Cookie": {"a", "b"}, "Content-Length": {"9"}}, resp.Header)
	require.NoError(t, iotest.TestReader(resp.Body, []byte("newid=100")))

	got := <-seen
	require.Equal(t, "/api2//json/%2Fx%0A?a=1;b=%zz", got.RequestURI)
	require.Equal(t, "client.example", got.Host)
	require.Equal(t, http.Header{"Cookie": {"a", "b"}, "Content-Length": {"9"}}, got.Header)
}

func TestBadRequestIsNotSent(t *testing.T) {
	node := newFakeNode(t, "a", nil)
	p := newPool(t, nil, node)
	for _, spoil := range []func(*http.Request){
		func(r *http.Request) { r.ContentLength = -1 },
		func(r *http.Request) { r.ContentLength = 0 },
		func(r *http.Request) { r.ContentLength++ },
		func(r *http.Request) { r.Body = nil },
		func(r *http.Request) { r.Method = "GET /" },
		func(r *http.Request) { r.Host = "a\r\nb" },
		func(r *http.Request) { r.URL.RawQuery = "a b" },
		func(r *http.Request) { r.Header.Set("Authorization", "secret\r\nX: y") },
	} {
		req := post("/x")
		spoil(req)
		require.NotContains(t, requireFails(t, p, req, false).Error(), "secret")
	}
	require.Zero(t, node.calls.Load())
}

func TestReplyFraming(t *testing.T) {
	long := "X: " + strings.Repeat("x", 10_000) + "\r\n"
	for raw, want := range map[string]string{
		"HTTP/1.1 596 Connection timed out\r\nConnection: close\r\n\r\n":              "596 Connection timed out: ",
		"HTTP/1.1 200 OK\r\nConnection: Keep-Alive\r\n\r\nuntil the end":              "200 OK: until the end",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n":   "200 OK: ab",
		"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\nContent-Length: 1\n\nab":       "200 OK: a",
		"HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n" + long + "\r\n":          "304 Not Modified: ",
		"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nab":                              "",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab":         "",
		"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n":                               "",
		"HTTP/1.1 200 OK\r\n" + strings.Repeat(long, 8) + "Content-Length: 0\r\n\r\n": "",
		"SSH-2.0\r\n\r\n": "",
	} {
		p := newPool(t, nil, newFakeNode(t, "a", func(c call) {
			_, _ = io.Copy(io.Discard, c.Body)
			fmt.Fprint(c.conn, raw)
			c.conn.Close()
		}))
		if want == "" {
			_ = requireFails(t, p, post("/x"), true)
		} else {
			require.Equal(t, want, do(t, p, post("/x")))
		}
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\n" + bothWords + "Content-Length: 1\r\n\r\nx")
	f.Add("HTTP/1.1 100\n\nHTTP/1.0 596 x\nA:\n\n")
	f.Fuzz(func(t *testing.T, raw string) {
		rep, err := readReply(bufio.NewReader(strings.NewReader(raw)))
		if err == nil {
			require.True(t, strings.HasPrefix(rep.Status, fmt.Sprint(rep.StatusCode)))
			require.NotContains(t, fmt.Sprint(rep.Status, rep.Header), "\n")
		}
	})
}

func uploadOf(body io.Reader, length int64) *http.Request {
	req := newRequest(context.Background(), http.MethodPost, "/upload", body)
	req.ContentLength = length
	return req
}

func TestUploadIsStreamed(t *testing.T) {
	begun := make(chan struct{})
	p := newPool(t, func(l *limits) { l.replyPoll = time.Millisecond }, newFakeNode(t, "a", func(c call) {
		sum := sha256.New()
		_, _ = io.CopyN(sum, c.Body, 1000)
		close(begun)
		_, _ = io.Copy(sum, c.Body)
		c.reply("200 OK", "", fmt.Sprintf("%x", sum.Sum(nil)))
	}))
	content := bytes.Repeat([]byte(rand.Text()), 100_000)
	reader, writer := io.Pipe()
	go func() {
		_, _ = writer.Write(content[:1000])
		<-begun
		_, _ = writer.Write(content[1000:])
	}()
	require.Equal(t, fmt.Sprintf("200 OK: %x", sha256.Sum256(content)), do(t, p, uploadOf(reader, int64(len(content)))))
}

func TestEarlyReplyEndsAnUpload(t *testing.T) {
	for _, hangUp := range []bool{true, false} {
		release := make(chan struct{})
		p := newPool(t, nil, newFakeNode(t, "a", func(c call) {
			fmt.Fprint(c.conn, "HTTP/1.1 401 No ticket\r\nContent-Length: 0\r\n\r\n")
			if !hangUp {
				<-release
			}
			c.conn.Close()
		}))
		require.Equal(t, "401 No ticket: ", do(t, p, uploadOf(rand.Reader, 4<<30)))
		require.Empty(t, p.nodes[0].idle)
		close(release)
	}
}

func TestUploadThatCannotGoOnFails(t *testing.T) {
	p := newPool(t, nil, newFakeNode(t, "a", call.hang))
	require.ErrorIs(t, requireFails(t, p, uploadOf(strings.NewReader("short"), 1<<20), true), io.ErrUnexpectedEOF)

	p = newPool(t, func(l *limits) { l.stall = 500 * time.Millisecond }, newFakeNode(t, "a", func(call) { <-t.Context().Done() }))
	require.ErrorContains(t, requireFails(t, p, uploadOf(rand.Reader, 4<<30), true), "stopped reading")
}

func TestStalledDownloadCanBeEnded(t *testing.T) {
	node := newFakeNode(t, "a", func(c call) {
		fmt.Fprint(c.conn, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nfirst")
		c.hang()
	})
	for _, way := range []string{"context canceled", "close", "timeout"} {
		p := newPool(t, func(l *limits) {
			if way == "timeout" {
				l.stall = 500 * time.Millisecond
			}
		}, node)
		ctx, cancel := context.WithCancel(t.Context())
		resp, err := p.RoundTrip(get("/x").WithContext(ctx))
		require.NoError(t, err)
		_, err = io.ReadFull(resp.Body, make([]byte, len("first")))
		require.NoError(t, err)
		switch way {
		case "context canceled":
			go cancel()
		case "close":
			go resp.Body.Close()
		}
		_, err = io.ReadAll(resp.Body)
		require.ErrorContains(t, err, way)
		resp.Body.Close()
		cancel()
	}
}

func TestReverseProxyTunnelsAWebsocket(t *testing.T) {
	p := newPool(t, nil, newFakeNode(t, "a", func(c call) {
		fmt.Fprintf(c.conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: %s\r\nConnection: upgrade\r\n\r\nhello ", c.Header.Get("Upgrade"))
		_, _ = io.Copy(c.conn, c.reader)
	}))
	front := httptest.NewServer(&httputil.ReverseProxy{Transport: p, Rewrite: func(*httputil.ProxyRequest) {}})
	defer front.Close()
	conn, err := net.Dial("tcp", front.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "GET /vncwebsocket HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, http.StatusSwitchingProtocols, resp.StatusCode)
	fmt.Fprint(conn, "echo\n")
	line, err := reader.ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, "hello echo\n", line)
}
