package pvesim

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const (
	maxHeaderLines  = 64
	maxHeaderBytes  = 8 << 10
	maxLineBytes    = 64 << 10
	maxBodyBytes    = 512 << 10
	requestsPerConn = 100
)

var (
	requestLine = regexp.MustCompile(`(\S+) (\S+) HTTP/(\d+)\.(\d+)`)
	errTooLarge = errors.New("too large")
)

// idleConn fails a read or write that makes no progress for the idle timeout.
type idleConn struct {
	net.Conn
	sim     *Sim
	patient bool // a websocket has no idle timeout
}

func (c *idleConn) deadline() time.Time {
	if idle := c.sim.timings.Load().IdleTimeout; idle > 0 && !c.patient {
		return time.Now().Add(idle)
	}
	return time.Time{}
}

func (c *idleConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(c.deadline())
	return c.Conn.Read(p)
}

func (c *idleConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(c.deadline())
	return c.Conn.Write(p)
}

// conn is one client's connection to pveproxy. net/http cannot stand in for it:
// it writes its own reason phrases and Connection headers.
type conn struct {
	node *Node
	idle *idleConn
	in   *bufio.Reader
	out  *bufio.Writer
}

// head is a request up to its body.
type head struct {
	method, target, proto string
	header                http.Header
	keepAlive             bool
}

// get joins repeated headers, as Perl's HTTP::Headers does.
func (h *head) get(key string) string { return strings.Join(h.header.Values(key), ", ") }

func (n *Node) serve(raw net.Conn) {
	idle := &idleConn{Conn: raw, sim: n.sim}
	secure := tls.Server(idle, n.tls)
	if secure.Handshake() != nil {
		return
	}
	resumed := secure.ConnectionState().DidResume
	n.sim.mu.Lock()
	n.sim.stats.Handshakes++
	n.sim.stats.Resumed += flag(resumed)
	n.sim.unlock()

	c := &conn{node: n, idle: idle, in: bufio.NewReader(secure), out: bufio.NewWriter(secure)}
	for left := requestsPerConn - 1; ; left-- {
		h := &head{proto: "HTTP/1.0", header: http.Header{}, keepAlive: left > 0}
		var r *reply
		var refused *Refusal
		switch err := c.readHead(h); {
		case err == nil:
			r = c.handle(h)
		case errors.As(err, &refused):
			if r = refused.plain(); r.reason == unknownMethod(h.method).Error() {
				r.body = nil
			}
		case errors.Is(err, errTooLarge):
			// Proxmox stops parsing and says nothing, until the connection idles out.
			_, _ = io.Copy(io.Discard, c.in)
		}
		if r == nil {
			_ = secure.CloseWrite()
			return
		}
		if c.write(h, r) != nil {
			return
		}
		if !h.keepAlive {
			// Closing over unread bytes would reset the connection and lose the reply.
			_ = secure.CloseWrite()
			_, _ = io.CopyN(io.Discard, raw, 2*maxBodyBytes)
			return
		}
	}
}

func (c *conn) readLine() (string, error) {
	var long []byte
	for {
		part, err := c.in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			if long = append(long, part...); len(long) > maxLineBytes {
				return "", errTooLarge
			}
			continue
		}
		if err != nil {
			return "", err
		}
		if long != nil {
			part = append(long, part...)
		}
		return strings.TrimSuffix(string(part[:len(part)-1]), "\r"), nil
	}
}

func (c *conn) readHead(h *head) error {
	var line string
	for line == "" {
		var err error
		if line, err = c.readLine(); err != nil {
			return err
		}
	}
	if err := h.parseRequestLine(line); err != nil {
		return err
	}
	var last string
	for count, size := 1, 0; ; count++ {
		line, err := c.readLine()
		if err != nil {
			return err
		}
		if size += len(line); count >= maxHeaderLines || size >= maxHeaderBytes {
			return errTooLarge
		}
		key, value, found := strings.Cut(line, ":")
		key = strings.TrimRight(key, " \t")
		switch {
		case line == "":
			return h.check()
		case line[0] == ' ' || line[0] == '\t':
			if values := h.header.Values(last); len(values) > 0 {
				values[len(values)-1] += " " + strings.TrimLeft(line, " \t")
			}
		case found && key != "" && !strings.ContainsAny(key, " \t"):
			last = strings.ReplaceAll(key, "_", "-")
			h.header.Add(last, strings.TrimLeft(value, " \t"))
		default:
			return refuse(506, "unable to parse request header")
		}
	}
}

func (h *head) parseRequestLine(line string) error {
	// The regular expression is slow, and nearly every line has the plain form.
	if start, ok := strings.CutSuffix(line, " HTTP/1.1"); ok && strings.Count(start, " ") == 1 && !strings.ContainsAny(start, "\t\r\f") {
		if h.method, h.target, _ = strings.Cut(start, " "); h.method != "" && h.target != "" {
			h.proto = "HTTP/1.1"
			return nil
		}
	}
	m := requestLine.FindStringSubmatch(line)
	if m == nil {
		return refuse(400, "bad request")
	}
	if m[3] != "1" {
		return refuse(506, "http protocol version %s.%s not supported", m[3], m[4])
	}
	h.method, h.target, h.proto = m[1], m[2], "HTTP/1."+m[4]
	return nil
}

func (h *head) check() error {
	if err := checkMethodAndTarget(h.method, h.target); err != nil {
		return err
	}
	if c := h.get("Connection"); strings.Contains(strings.ToLower(c), "close") || c == "" && h.proto == "HTTP/1.0" {
		h.keepAlive = false
	}
	switch te := h.get("Transfer-Encoding"); {
	case strings.EqualFold(te, "chunked"):
		return refuse(501, "chunked transfer encoding not supported")
	case te != "":
		return refuse(501, "Unknown transfer encoding '%s'", te)
	}
	return nil
}
