package listener

import (
	"context"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const partialPost = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 20\r\n\r\n"

func allShort(_ *Options, l *limits) {
	l.handshake, l.header, l.idle, l.stall = 2*short, short, 2*short, short
}

func TestSilentClientsAreCut(t *testing.T) {
	t.Parallel()
	s := serve(t, echo, allShort)
	used := s.dial()
	used.send(post("/", "")).receive()
	for _, c := range []*client{used, s.dialTCP(), s.dial(), s.dial().send("GET / HTTP/1.1\r\n"), s.dial().send(partialPost)} {
		c.requireClosed()
	}
	s.await(func(conns []*conn) bool { return len(conns) == 0 })
}

func TestSpareConnectionOutlastsTheHeaderTimeout(t *testing.T) {
	t.Parallel()
	s := serve(t, echo, func(_ *Options, l *limits) { l.header = short })
	spare := s.dial()
	for range 2 {
		s.dial().send("GET /").requireClosed()
	}
	require.Equal(t, "200 OK", spare.send(post("/", "")).receive().status)
}

func TestStalledBodyIsCutWhoeverReadsIt(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, handler := range map[string]http.HandlerFunc{
		"nobody": func(http.ResponseWriter, *http.Request) {},
		"a goroutine that outlives the handler": func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			go func() { _, _ = io.Copy(io.Discard, r.Body) }()
			w.(http.Flusher).Flush()
		},
	} {
		t.Run(name, func(t *testing.T) { serve(t, handler, allShort).dial().send(partialPost).requireClosed() })
	}
}

func TestSlowBodyIsNotCut(t *testing.T) {
	t.Parallel()
	c := serve(t, echo, allShort).dial().send(partialPost)
	for range 20 {
		time.Sleep(short / 8)
		c.send("x")
	}
	require.Len(t, c.receive().body, 20)
}

func TestStalledReaderIsCut(t *testing.T) {
	t.Parallel()
	result := make(chan error)
	serve(t, func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(chunk)
		}
		result <- err
	}, allShort).dial().send(post("/", ""))
	require.ErrorIs(t, <-result, os.ErrDeadlineExceeded)
}

func TestHeldRequestEndsOnlyWhenItsClientHangsUp(t *testing.T) {
	t.Parallel()
	held := make(chan context.Context)
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		held <- r.Context()
		<-r.Context().Done()
	}, allShort)
	clients := []*client{s.dial().send(post("/", "")), s.dial().send(post("/", string(make([]byte, 50_000))))}
	contexts := []context.Context{<-held, <-held}
	// An idle connection's end shows that every limit has passed.
	s.dial().requireClosed()
	for _, ctx := range contexts {
		require.NoError(t, ctx.Err())
	}
	for _, c := range clients {
		c.Close()
	}
	for _, ctx := range contexts {
		<-ctx.Done()
	}
}

func TestIdleTunnelIsNotCut(t *testing.T) {
	t.Parallel()
	s := serve(t, tunnel, allShort)
	c := s.dial()
	c.send(post("/", "")).receive()
	s.dial().requireClosed()
	c.requireEchoes("still here\n")
}

func TestFullServerClosesTheLongestIdleConnection(t *testing.T) {
	s := serve(t, echo, func(_ *Options, l *limits) { l.connections = 3 })
	working := s.dial().send(partialPost)
	s.await(func(conns []*conn) bool { return conns[0].serving() })
	older := s.dial()
	older.send(post("/", "")).receive()
	s.awaitIdle(1)
	newer := s.dial()
	s.awaitIdle(2)

	last := s.dial()
	older.requireClosed()
	newer.send(partialPost)
	last.send(partialPost)
	s.await(func(conns []*conn) bool {
		return len(conns) == 3 && conns[0].serving() && conns[1].serving() && conns[2].serving()
	})
	_, err := s.secure(s.dialTCP())
	require.Error(t, err, "there is no room while all are busy")
	for _, c := range []*client{working, newer, last} {
		require.Equal(t, "200 OK", c.send(string(make([]byte, 20))).receive().status)
	}
}
