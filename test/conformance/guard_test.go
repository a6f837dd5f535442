package conformance

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/testenv"
)

const (
	dialLimit = 10 * time.Second
	// replyLimit is longer than the 30 s after which Proxmox gives up on a call itself.
	replyLimit = time.Minute
)

// guard is the test's only way to the cluster. It passes on the requests that settings.judge
// allows, and returns Proxmox's replies byte for byte, which net/http's own proxy would not.
type guard struct {
	settings    settings
	certificate testenv.Certificate
	listener    net.Listener
	// writes counts those that Proxmox has yet to answer.
	writes sync.WaitGroup

	mu     sync.Mutex
	closed bool
	passed passage
}

// passage is what has come to a guard.
type passage struct {
	// newIDs are those that clones have named, and tasks all that writes have started.
	newIDs  []int
	tasks   []string
	refused []string
}

func startGuard(t *testing.T, s settings) *guard {
	t.Helper()
	g := &guard{settings: s, certificate: testenv.NewCertificate(t)}
	var err error
	g.listener, err = tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{g.certificate.TLS}})
	require.NoError(t, err)
	t.Cleanup(func() { g.close() })
	go func() {
		for {
			conn, err := g.listener.Accept()
			if err != nil {
				return
			}
			go g.serve(conn)
		}
	}()
	return g
}

func (g *guard) url() string { return "https://" + g.listener.Addr().String() }

// close lets no more writes through. It waits for the replies to earlier ones, even if
// their clients have gone, so the passage that it returns lacks no task.
func (g *guard) close() passage {
	_ = g.listener.Close()
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.writes.Wait()

	g.mu.Lock()
	defer g.mu.Unlock()
	return g.passed
}

func (g *guard) serve(conn net.Conn) {
	defer conn.Close()
	requests := bufio.NewReader(conn)
	for {
		r, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		// Go would send any other empty body in chunks, which Proxmox refuses.
		if r.Body != http.NoBody {
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		reply := g.answer(r, body)
		if _, err := conn.Write(reply.raw); err != nil || reply.last {
			return
		}
	}
}

// relayed is a reply for the guard's client.
type relayed struct {
	raw []byte
	// last is set if the connection ends with the reply, as it does after any error of Proxmox's.
	last bool
	// task is the one that the call has started, if any.
	task string
}

func (g *guard) answer(r *http.Request, body []byte) relayed {
	if r.Method == http.MethodGet {
		return g.forward(r)
	}
	if !g.admit(r, body) {
		return ownReply(http.StatusForbidden, "refused by the conformance test's guard")
	}
	defer g.writes.Done()
	reply := g.forward(r)
	if reply.task != "" {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.passed.tasks = append(g.passed.tasks, reply.task)
	}
	return reply
}

// admit adds a write to g.writes if it may pass.
func (g *guard) admit(r *http.Request, body []byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return false
	}
	newID, err := g.settings.judge(r, body)
	if err != nil {
		g.passed.refused = append(g.passed.refused, fmt.Sprintf("%s %s: %v", r.Method, r.RequestURI, err))
		return false
	}
	if newID != 0 {
		g.passed.newIDs = append(g.passed.newIDs, newID)
	}
	g.writes.Add(1)
	return true
}

// forward gives each request its own connection, so that none is lost to Proxmox's closing of an idle one.
func (g *guard) forward(r *http.Request) relayed {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: dialLimit}, "tcp", g.settings.address, g.settings.tls)
	if err != nil {
		return ownReply(pve.StatusUnreachable, err.Error())
	}
	defer conn.Close()
	const mayHaveRun = 596
	_ = conn.SetDeadline(time.Now().Add(replyLimit))
	if err := r.Write(conn); err != nil {
		return ownReply(mayHaveRun, err.Error())
	}
	var raw bytes.Buffer
	resp, err := http.ReadResponse(bufio.NewReader(io.TeeReader(conn, &raw)), r)
	if err != nil {
		return ownReply(mayHaveRun, err.Error())
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return ownReply(mayHaveRun, err.Error())
	}
	reply := relayed{raw: raw.Bytes(), last: resp.StatusCode >= http.StatusBadRequest || resp.ContentLength < 0}
	if task, ok := (&pve.Reply{Status: resp.StatusCode, Body: body}).Task(); ok {
		reply.task = task
	}
	return reply
}

func ownReply(status int, reason string) relayed {
	return relayed{raw: fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", status, reason), last: true}
}
