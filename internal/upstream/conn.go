package upstream

import (
	"bufio"
	"crypto/tls"
	"net"
	"time"
)

// conn is a connection to a node. It belongs to one request at a time, and has no goroutine.
type conn struct {
	node     *node
	socket   socket
	tls      *tls.Conn
	reader   *bufio.Reader
	identity Identity
	// abort closes the socket, and may be called at any time from any goroutine.
	abort func()
	// lastHeard is when the last reply began. Proxmox's idle timer starts about then.
	lastHeard time.Time
	requests  int
}

// close ends a connection that is between requests with TLS's closing alert.
// Without it OpenSSL forgets the session, and Proxmox logs an error.
func (c *conn) close() { c.tls.Close() }

// socket lies under TLS, where it sees what really leaves and when.
type socket struct {
	*net.TCPConn
	// fence, if set, is when the next write becomes too late.
	fence time.Time
	// wrote says that a byte has left since it was last cleared.
	wrote bool
}

func (s *socket) Write(p []byte) (int, error) {
	if passed(s.fence) {
		return 0, errTooLate
	}
	s.fence = time.Time{}
	n, err := s.TCPConn.Write(p)
	s.wrote = s.wrote || n > 0
	return n, err
}

// passed asks the wall clock too, as the monotonic one stands still while a machine is suspended.
func passed(t time.Time) bool {
	if t.IsZero() {
		return false
	}
	now := time.Now()
	return !now.Before(t) || !now.Round(0).Before(t.Round(0))
}
