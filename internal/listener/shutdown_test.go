package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// shutdown returns once the port is closed.
func (s *testServer) shutdown(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.Shutdown(ctx) }()
	s.await(func([]*conn) bool { return s.draining.Load() })
	return done
}

func TestShutdownServesEveryAcceptedConnection(t *testing.T) {
	s := serve(t, echo, func(_ *Options, l *limits) { l.grace = time.Hour })
	working, used, unused, unsecured := s.dial().send(partialPost), s.dial(), s.dial(), s.dialTCP()
	require.False(t, used.send(post("/", "")).receive().closing)
	done := s.shutdown(t.Context())

	late, err := s.secure(unsecured)
	require.NoError(t, err)
	for _, c := range []*client{used, unused, late} {
		require.Equal(t, response{"200 last", "x", true}, c.send(post("/?reason=last", "x")).receive())
		c.requireClosed()
	}
	require.Empty(t, done)
	body := strings.Repeat("x", 20)
	require.Equal(t, response{"200 OK", body, true}, working.send(body).receive())
	require.NoError(t, <-done)
}

func TestShutdownClosesIdleConnectionsAfterTheGrace(t *testing.T) {
	t.Parallel()
	s := serve(t, echo, nil)
	idle, sending := s.dial(), s.dial()
	idle.send(post("/", "")).receive()
	sending.send(post("/", "")).receive()
	s.awaitIdle(2)
	sending.send("POST / HTTP/1.1\r\n")
	began := time.Now()
	done := s.shutdown(t.Context())
	idle.requireClosed()
	require.GreaterOrEqual(t, time.Since(began), ShutdownGrace)
	require.Equal(t, "200 OK", sending.send("Host: x\r\n\r\n").receive().status)
	require.NoError(t, <-done)
}

func TestShutdownReportsOnlyACutRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := serve(t, tunnel, nil)
	c := s.dial()
	c.send(post("/", "")).receive()
	done := s.shutdown(ctx)
	c.requireEchoes("still here\n")
	cancel()
	require.NoError(t, <-done)
	c.requireClosed()

	s = serve(t, echo, nil)
	c = s.dial().send(partialPost)
	s.await(func(conns []*conn) bool { return conns[0].serving() })
	require.ErrorIs(t, s.Shutdown(ctx), context.Canceled)
	c.requireClosed()
}

// Go's client never repeats a POST, so each one that a stop cuts shows as an error.
func TestShutdownFailsNoBusyClient(t *testing.T) {
	t.Parallel()
	s := serve(t, echo, nil)
	const clients = 8
	var warm atomic.Int32
	var group errgroup.Group
	for range clients {
		group.Go(func() error {
			transport := &http.Transport{TLSClientConfig: s.client}
			defer transport.CloseIdleConnections()
			for sent := 0; ; sent++ {
				resp, err := (&http.Client{Transport: transport}).Post("https://"+s.Addr().String(), "text/plain", strings.NewReader("x"))
				if errors.Is(err, syscall.ECONNREFUSED) {
					return nil
				} else if err != nil {
					return err
				}
				_, err = io.ReadAll(resp.Body)
				resp.Body.Close()
				if err != nil {
					return err
				}
				if sent == 10 {
					warm.Add(1)
				}
			}
		})
	}
	s.await(func([]*conn) bool { return warm.Load() == clients })
	require.NoError(t, s.Shutdown(t.Context()))
	require.NoError(t, group.Wait())
}

func TestOnAnInheritedSocketShutdownDoesNotWaitForAConsole(t *testing.T) {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	s := serve(t, tunnel, func(o *Options, _ *limits) { o.Inherited = socket })
	require.Equal(t, socket.Addr(), s.Addr())
	console, err := s.secure(s.dialTCP())
	require.NoError(t, err)
	fmt.Fprint(console, "GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	s.await(func(conns []*conn) bool { return len(conns) == 1 && conns[0].hijacked.Load() })

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	require.NoError(t, s.Shutdown(ctx))
	require.NoError(t, ctx.Err())
}
