package pvesim

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim/port"
)

const daemonWorkers = 3

var nodeName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)

// Node is one member of the cluster, with its own listener and certificate.
type Node struct {
	sim         *Sim
	name        string
	tls         *tls.Config
	fingerprint string
	booted      time.Time
	workers     chan struct{} // pvedaemon's busy workers

	// Guarded by sim.mu.
	addr        string
	listener    net.Listener // nil while the node is down
	conns       map[net.Conn]struct{}
	locks       map[string]*flock
	lastView    map[int]*guest // the other nodes' guests when quorum was lost; nil with quorum
	noIndex     bool
	backingUp   bool // one vzdump runs at a time
	backupEnded signal
	reloads     int // of the network, running now
	pid         int
	active      []*task
	finished    []*task // oldest first
}

func newNode(s *Sim, name, addr string, workers int) (*Node, error) {
	if addr == "" { // The port stays the node's while it is down.
		reserved, release, err := port.Reserve()
		if err != nil {
			return nil, fmt.Errorf("node %s: %w", name, err)
		}
		addr = reserved
		s.running.Go(func() {
			<-s.done
			release()
		})
	}
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", name, err)
	}
	cert, err := s.authority.issue(name, host)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(cert.Leaf.Raw)
	return &Node{
		sim: s, name: name, addr: addr, pid: 1000,
		tls:         &tls.Config{Certificates: []tls.Certificate{cert}},
		fingerprint: strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":"),
		booted:      time.Now().Add(-time.Hour),
		workers:     make(chan struct{}, workers),
		conns:       map[net.Conn]struct{}{},
		locks:       map[string]*flock{},
	}, nil
}

// Name is the node's name in API paths.
func (n *Node) Name() string { return n.name }

// Addr is the node's host:port.
func (n *Node) Addr() string {
	n.sim.mu.Lock()
	defer n.sim.mu.Unlock()
	return n.addr
}

// URL is the node's address as https://host:port.
func (n *Node) URL() string { return "https://" + n.Addr() }

func (n *Node) ip() string {
	ip, _, _ := net.SplitHostPort(n.addr)
	return ip
}

// Fingerprint is the SHA-256 of the node's certificate, as Proxmox prints it.
func (n *Node) Fingerprint() string { return n.fingerprint }

// Up makes the node listen again, on the address it had.
func (n *Node) Up() error {
	s := n.sim
	s.mu.Lock()
	defer s.unlock()
	select {
	case <-s.done:
		return errClosed
	default:
	}
	if n.listener != nil {
		return nil
	}
	l, err := net.Listen("tcp", n.addr)
	if err != nil {
		return fmt.Errorf("node %s: %w", n.name, err)
	}
	n.listener, n.addr = l, l.Addr().String()
	s.running.Go(func() { n.accept(l) })
	return nil
}

// Down cuts the node off: connections close, new ones are refused, and other
// nodes answer 595 for it. Its tasks go on, as they do when pveproxy stops.
func (n *Node) Down() {
	n.sim.mu.Lock()
	defer n.sim.unlock()
	if n.listener != nil {
		_ = n.listener.Close()
		n.listener = nil
	}
	for c := range n.conns {
		_ = c.Close()
	}
}

func (n *Node) accept(l net.Listener) {
	s := n.sim
	for {
		raw, err := l.Accept()
		s.mu.Lock()
		if n.listener != l {
			s.mu.Unlock()
			if err == nil {
				_ = raw.Close()
			}
			return
		}
		if err != nil { // out of file descriptors, most likely
			s.mu.Unlock()
			s.pause(10 * time.Millisecond)
			continue
		}
		n.conns[raw] = struct{}{}
		s.stats.Connections++
		s.stats.OpenConnections++
		s.unlock()
		s.running.Go(func() {
			n.serve(raw)
			_ = raw.Close()
			s.mu.Lock()
			defer s.unlock()
			delete(n.conns, raw)
			s.stats.OpenConnections--
		})
	}
}

// pause sleeps, without the cluster's mutex, unless the simulator closes first.
func (s *Sim) pause(d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-s.done:
	}
}
