package listener

import (
	"context"
	"slices"
	"time"

	"github.com/pvegate/pvegate/internal/pause"
)

const (
	// The kernel's queue counts as empty after backlogQuiet without a connection, or after backlogLimit.
	backlogQuiet = 20 * time.Millisecond
	backlogLimit = time.Second
	shutdownPoll = 10 * time.Millisecond
)

// Shutdown stops accepting and waits for the open connections. Every response from now on
// closes its connection, and an idle one gets ShutdownGrace to bring a last request.
// http.Server.Shutdown would close idle ones at once, under a client that is sending.
//
// When ctx ends, what is left is closed. That is an error only if a request was cut, not a websocket.
func (s *Server) Shutdown(ctx context.Context) error {
	defer s.Close()
	s.closePort()

	began := clock()
	for {
		conns := s.openConns()
		if s.inherited { // Clients are waiting at the port, and a console would stay for as long as it is let.
			conns = slices.DeleteFunc(conns, func(c *conn) bool { return c.hijacked.Load() })
		}
		if len(conns) == 0 {
			return nil
		}
		for _, c := range conns {
			if since := c.idleSince.Load(); since > 0 && c.secured.Load() && clock()-max(since, began) >= int64(s.limits.grace) {
				c.closeIfIdle(since)
			}
		}
		if !pause.Sleep(ctx, shutdownPoll) {
			if slices.ContainsFunc(s.openConns(), (*conn).serving) {
				return ctx.Err()
			}
			return nil
		}
	}
}

// closePort first takes the connections that the kernel has completed, which closing would reset.
// One that opens in the instant of closing is still reset, but before TLS, so it has sent no request.
func (s *Server) closePort() {
	s.stopping.Store(true)
	_ = s.tcp.SetDeadline(time.Now())
	s.accepting.Lock()
	defer s.accepting.Unlock()
	// An inherited socket stays open, and keeps its connections for the next process.
	for began := time.Now(); !s.inherited && time.Since(began) < backlogLimit; {
		_ = s.tcp.SetDeadline(time.Now().Add(backlogQuiet))
		tcp, err := s.tcp.AcceptTCP()
		if err != nil {
			break
		}
		s.admit(tcp)
	}
	s.tcp.Close()
	s.draining.Store(true)
}

// Close closes the port and every connection at once.
func (s *Server) Close() error {
	s.stopping.Store(true)
	s.tcp.Close()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, c := range s.openConns() {
		c.tcp.Close()
	}
	return nil
}
