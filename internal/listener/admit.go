package listener

import (
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/contain"
)

var (
	lastConnID atomic.Uint64
	epoch      = time.Now()
	// refusals keeps a flood of connections from becoming a flood of log lines.
	refusals = &zerolog.BurstSampler{Burst: 1, Period: 10 * time.Second}
)

// clock is a monotonic time that is above zero and fits an atomic.
func clock() int64 { return int64(time.Since(epoch)) + 1 }

// admit starts serving a new connection, or closes it if there is no room.
func (s *Server) admit(tcp *net.TCPConn) {
	s.mu.Lock()
	full := len(s.conns) >= s.limits.connections
	s.mu.Unlock()
	if full && !s.evict() {
		log := s.log.Sample(refusals)
		log.Warn().Int("limit", s.limits.connections).Msg("refused a connection: all are busy")
		tcp.Close()
		return
	}

	c := &conn{server: s, id: lastConnID.Add(1), tcp: tcp, remote: tcp.RemoteAddr()}
	c.idleSince.Store(clock())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		tcp.Close()
		return
	}
	s.conns[c] = struct{}{}
	contain.Go(func() {
		if contain.Run(c.setUp) != nil {
			tcp.Close()
			s.forget(c)
		}
	})
}

// evict closes the connection that has been idle for longest, and reports whether there was one.
func (s *Server) evict() bool {
	for {
		var oldest *conn
		var oldestSince int64
		s.mu.Lock()
		for c := range s.conns {
			if since := c.idleSince.Load(); since > 0 && (oldest == nil || since < oldestSince) {
				oldest, oldestSince = c, since
			}
		}
		s.mu.Unlock()
		if oldest == nil {
			return false
		}
		if oldest.closeIfIdle(oldestSince) {
			return true
		}
	}
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

func (s *Server) openConns() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// oneConn is a net.Listener that yields a single connection, which is past its handshake. net/http
// takes connections only from a listener, and goes on serving them after that listener has ended.
type oneConn struct {
	conn  *conn
	taken bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.server.Addr() }
