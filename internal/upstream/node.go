package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxIdleConns = 128
	// maxRequests is how many requests Proxmox serves on one connection.
	maxRequests = 100
)

// node is one upstream and its idle connections.
type node struct {
	url, addr string
	tls       *tls.Config
	limits    *limits
	// status is replaced, never changed, so requests read it without a lock.
	status      atomic.Pointer[Node]
	quorumCheck atomic.Pointer[quorumCheck]
	// standalone says that the node is in no cluster, and so has no quorum to lose.
	standalone atomic.Bool

	mu sync.Mutex
	// quorumSeen is when a check last told whether the node has quorum.
	quorumSeen time.Time
	// idle has the most recently used connection last.
	idle   []*conn
	closed bool
}

func (p *Pool) newNode(u *url.URL) *node {
	n := &node{url: "https://" + u.Host, addr: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")), limits: &p.limits}
	n.status.Store(&Node{URL: n.url})
	n.quorumCheck.Store(&quorumCheck{})
	n.tls = &tls.Config{
		ServerName:         u.Hostname(),
		MinVersion:         tls.VersionTLS12,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
		// VerifyConnection does the verifying, as crypto/tls knows nothing of pins.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if state.DidResume {
				return nil
			}
			return p.verify(u, state.PeerCertificates)
		},
	}
	return n
}

// update changes the status and returns the one before.
func (n *node) update(change func(*Node)) Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := *n.status.Load()
	after := before
	change(&after)
	n.status.Store(&after)
	return before
}

func (n *node) healthy() bool { return n.status.Load().Healthy }

func (n *node) ready() bool { return n.status.Load().Ready() }

func (n *node) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, n.limits.dial)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", n.addr)
	if err != nil {
		return nil, err
	}
	c := &conn{node: n, socket: socket{TCPConn: tcp.(*net.TCPConn)}}
	c.abort = func() { tcp.Close() }
	c.tls = tls.Client(&c.socket, n.tls)
	if err := c.tls.HandshakeContext(ctx); err != nil {
		tcp.Close()
		if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
			return nil, errNotTLS
		}
		if ctx.Err() != nil {
			return nil, errors.New("no TLS handshake in time")
		}
		return nil, err
	}
	c.identity = identify(n.tls.ServerName, c.tls.ConnectionState().PeerCertificates[0])
	n.update(func(s *Node) { s.Identity = c.identity })
	c.reader = bufio.NewReader(c.tls)
	c.lastHeard = time.Now()
	return c, nil
}

// take returns an idle connection that suits a read or a write, or nil.
func (n *node) take(read bool) *conn {
	limit := n.limits.writeIdle
	if read {
		limit = n.limits.readIdle
	}
	for {
		n.mu.Lock()
		last := len(n.idle) - 1
		if last < 0 || time.Since(n.idle[last].lastHeard) >= limit {
			n.mu.Unlock()
			return nil
		}
		c := n.idle[last]
		n.idle = slices.Delete(n.idle, last, last+1)
		n.mu.Unlock()
		if read || c.socket.quiet() {
			return c
		}
		c.abort()
	}
}

func (n *node) put(c *conn) {
	n.mu.Lock()
	keep := !n.closed && len(n.idle) < maxIdleConns
	if keep {
		n.idle = append(n.idle, c)
	}
	n.mu.Unlock()
	if !keep {
		c.close()
	}
}

// closeIdle closes the connections that have been silent for at least age.
func (n *node) closeIdle(age time.Duration) {
	var old []*conn
	n.mu.Lock()
	n.idle = slices.DeleteFunc(n.idle, func(c *conn) bool {
		if time.Since(c.lastHeard) < age {
			return false
		}
		old = append(old, c)
		return true
	})
	n.mu.Unlock()
	for _, c := range old {
		c.close()
	}
}

func (n *node) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	n.closeIdle(0)
}
