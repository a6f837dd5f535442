package upstream

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestConnectionHeaderDecidesReuse(t *testing.T) {
	for header, conns := range map[string]int{bothWords: 1, "Connection: Keep-Alive\r\n": 1, "": 1, "Connection: close\r\n": 4} {
		node := newFakeNode(t, "a", func(c call) { c.reply("200 OK", header, "x") })
		p := newPool(t, nil, node)
		for _, req := range []*http.Request{get("/x"), post("/x"), get("/x"), post("/x")} {
			require.Equal(t, "200 OK: x", do(t, p, req))
		}
		require.EqualValues(t, conns, node.conns.Load(), header)
	}
}

func TestConnectionServesAHundredRequestsAndTheNextResumes(t *testing.T) {
	node := newFakeNode(t, "a", func(c call) { c.reply("200 OK", bothWords, strconv.FormatBool(c.conn.ConnectionState().DidResume)) })
	p := newPool(t, nil, node)
	for range maxRequests {
		do(t, p, get("/x"))
	}
	require.EqualValues(t, 1, node.conns.Load())
	require.Equal(t, "200 OK: true", do(t, p, get("/x")))
	require.EqualValues(t, 2, node.conns.Load())
}

func TestWriteAvoidsAConnectionNearTheIdleLimit(t *testing.T) {
	node := newFakeNode(t, "a", nil)
	p := newPool(t, func(l *limits) { l.writeIdle = defaultLimits.writeIdle }, node)
	age := func() { p.nodes[0].idle[0].lastHeard = time.Now().Add(-3 * time.Second) }
	do(t, p, get("/x"))
	age()
	do(t, p, get("/x"))
	require.EqualValues(t, 1, node.conns.Load())
	age()
	do(t, p, post("/x"))
	require.EqualValues(t, 2, node.conns.Load())

	p.nodes[0].closeIdle(3 * time.Second)
	require.Len(t, p.nodes[0].idle, 1)
}

func TestConnectionThatThePeerClosedFailsNoRequest(t *testing.T) {
	node := newFakeNode(t, "a", func(c call) {
		c.reply("200 OK", bothWords, "x")
		c.conn.Close()
	})
	p := newPool(t, nil, node)
	for _, req := range []*http.Request{get("/x"), get("/x"), post("/x"), post("/x")} {
		require.Equal(t, "200 OK: x", do(t, p, req))
		eventually(t, func() bool { return !p.nodes[0].idle[0].socket.quiet() })
	}
	require.EqualValues(t, 4, node.calls.Load())
}

func TestUnreadBodyNeverReachesTheNextRequest(t *testing.T) {
	node := newFakeNode(t, "a", func(c call) {
		size, _ := strconv.Atoi(c.URL.RawQuery)
		c.reply("200 OK", bothWords, strings.Repeat("x", size))
	})
	p := newPool(t, nil, node)
	for i, size := range []string{"10", "1000000"} {
		resp, err := p.RoundTrip(get("/x?" + size))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		_, err = resp.Body.Read(make([]byte, 1))
		require.ErrorIs(t, err, http.ErrBodyReadAfterClose)
		require.Equal(t, "200 OK: xx", do(t, p, get("/x?2")))
		require.EqualValues(t, i+1, node.conns.Load())
	}
}

func TestCancellationNeverMixesUpReplies(t *testing.T) {
	p := newPool(t, nil, newFakeNode(t, "a", func(c call) { c.reply("200 OK", bothWords, c.RequestURI) }))
	var group errgroup.Group
	for worker := range 8 {
		group.Go(func() error {
			for i := range 100 {
				target := "/" + strconv.Itoa(worker*1000+i)
				ctx, cancel := context.WithCancel(t.Context())
				doomed := i%5 == 0
				if doomed {
					time.AfterFunc(time.Duration(i)*5*time.Microsecond, cancel)
				}
				answer, err := try(p, post(target).WithContext(ctx))
				cancel()
				if err != nil && !doomed {
					return err
				}
				if err == nil && answer != "200 OK: "+target {
					t.Errorf("%s got %s", target, answer)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

func BenchmarkTaskStatus(b *testing.B) {
	const headers = "Cache-Control: max-age=0\r\n" + bothWords + "Date: Fri, 25 Dec 2026 04:14:00 GMT\r\nPragma: no-cache\r\n" +
		"Server: pve-api-daemon/3.0\r\nContent-Type: application/json;charset=UTF-8\r\nExpires: Fri, 25 Dec 2026 04:14:00 GMT\r\n"
	body := strings.Repeat("x", 245)
	node := newFakeNode(b, "a", func(c call) { c.reply("200 OK", headers, body) })
	standard := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: node.cert.Roots}}
	for name, transport := range map[string]http.RoundTripper{"pool": newPool(b, nil, node), "http.Transport": standard} {
		b.Run(name, func(b *testing.B) {
			req := get("/api2/json/nodes/a/tasks/UPID/status").WithContext(b.Context())
			req.URL.Scheme, req.URL.Host = node.url.Scheme, node.url.Host
			b.ReportAllocs()
			for b.Loop() {
				resp, err := transport.RoundTrip(req)
				require.NoError(b, err)
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
