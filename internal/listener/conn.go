package listener

import (
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// The values of conn.idleSince that are not times.
const (
	busy    = 0
	evicted = -1
)

// writeChunk is how much a client must take within the stall timeout.
const writeChunk = 64 << 10

// conn lies between net/http and TLS, where it sees HTTP in the clear.
type conn struct {
	// Conn is the TLS connection, once secured is set.
	net.Conn
	server *Server
	id     uint64
	tcp    *net.TCPConn
	remote net.Addr
	state  tls.ConnectionState
	unread []byte

	secured   atomic.Bool
	hijacked  atomic.Bool
	idleSince atomic.Int64

	mu sync.Mutex
	// handling says that a handler is running, and bodyOpen that its request's body is not read to the end.
	handling, bodyOpen bool
	current            *exchange
	status             statusWriter
	requests           int
	onHangUp           func()
}

func (c *conn) RemoteAddr() net.Addr { return c.remote }

// serving reports whether closing the connection would cut a request.
func (c *conn) serving() bool { return c.idleSince.Load() == busy && !c.hijacked.Load() }

// markBusy marks the connection busy, unless it has been given up as idle.
func (c *conn) markBusy() bool {
	for {
		since := c.idleSince.Load()
		if since == evicted {
			return false
		}
		if since == busy || c.idleSince.CompareAndSwap(since, busy) {
			return true
		}
	}
}

// closeIfIdle closes the connection if no byte has come since it fell idle at since.
func (c *conn) closeIfIdle(since int64) bool {
	if !c.idleSince.CompareAndSwap(since, evicted) {
		return false
	}
	c.tcp.Close()
	c.server.forget(c)
	return true
}

// setState is called by net/http between requests, and when a handler takes the connection over.
func (c *conn) setState(state http.ConnState) {
	c.mu.Lock()
	c.bodyOpen, c.current = false, nil
	announcedClose := c.status.announcedClose
	c.status = statusWriter{}
	c.mu.Unlock()
	switch {
	case state == http.StateHijacked:
		c.hijacked.Store(true)
	case state == http.StateIdle && announcedClose:
		c.idleSince.Store(evicted)
		c.Close()
	case state == http.StateIdle:
		c.idleSince.CompareAndSwap(busy, clock())
	}
}

func (c *conn) beginRequest(x *exchange, hasBody bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handling, c.bodyOpen, c.current = true, hasBody, x
	c.requests, c.onHangUp = c.requests+1, nil
	c.status = statusWriter{next: statusLine}
}

func (c *conn) endRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handling = false
	if c.bodyOpen {
		// net/http now reads some of the rest, to keep the connection.
		_ = c.tcp.SetReadDeadline(c.stallDeadline())
	}
}

func (c *conn) stallDeadline() time.Time { return time.Now().Add(c.server.limits.stall) }

func (c *conn) Read(p []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	c.mu.Lock()
	if c.handling && c.bodyOpen {
		_ = c.tcp.SetReadDeadline(c.stallDeadline())
	}
	c.mu.Unlock()
	n, err := c.Conn.Read(p)
	if n > 0 && !c.markBusy() {
		return 0, net.ErrClosed
	}
	if err != nil {
		c.readFailed(err)
	}
	return n, err
}

// SetReadDeadline is how the end of a body shows here: net/http clears the deadline then, and starts
// the read that watches for a hang-up. That read must have none, or it would cancel a held request.
func (c *conn) SetReadDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.handling:
		c.bodyOpen = false
	case c.bodyOpen && t.IsZero():
		t = c.stallDeadline()
	}
	return c.tcp.SetReadDeadline(t)
}

func (c *conn) Write(p []byte) (int, error) {
	out := p
	c.mu.Lock()
	if c.status.next != payload {
		out = c.status.rewrite(p, c.current.reason, c.server.draining.Load())
	}
	c.mu.Unlock()

	for len(out) > 0 {
		_ = c.tcp.SetWriteDeadline(c.stallDeadline())
		n, err := c.Conn.Write(out[:min(len(out), writeChunk)])
		out = out[n:]
		if err != nil {
			// TLS cannot go on after a failed write, and its closing alert would only block.
			c.tcp.Close()
			return max(len(p)-len(out), 0), err
		}
	}
	return len(p), nil
}

// CloseWrite lets net/http finish an early refusal of an upload before it closes.
func (c *conn) CloseWrite() error { return c.Conn.(*tls.Conn).CloseWrite() }

func (c *conn) Close() error {
	defer c.server.forget(c)
	return c.Conn.Close()
}
