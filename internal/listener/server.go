// Package listener is the HTTPS server that clients reach.
//
// It is net/http with two things added: the reason phrase of each response can
// be set, since Proxmox's clients read their errors there, and it stops
// without failing a client.
package listener

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"
)

const (
	// MaxHeaderBytes is well above Proxmox's 8 KiB, so that Proxmox gives its own answer.
	MaxHeaderBytes = 32 << 10
	// MaxReasonBytes is where a reason phrase is cut.
	MaxReasonBytes = 2048
	// MaxConnections is where a new connection replaces the longest idle one, or is closed if none is idle.
	MaxConnections = 4096
	// HandshakeTimeout covers the PROXY header and TLS.
	HandshakeTimeout = 10 * time.Second
	// HeaderTimeout bounds a request's head once it has begun.
	HeaderTimeout = 10 * time.Second
	// IdleTimeout is above the 90 s for which Go's clients keep a connection, so they close it first.
	IdleTimeout = 2 * time.Minute
	// StallTimeout bounds a pause in sending a body or reading a response. Nothing bounds the whole.
	StallTimeout = time.Minute
	// ShutdownGrace is how long an idle connection may still bring a request during Shutdown.
	ShutdownGrace = time.Second
)

// limits lets tests shorten the constants.
type limits struct {
	connections                           int
	handshake, header, idle, stall, grace time.Duration
}

var defaultLimits = limits{MaxConnections, HandshakeTimeout, HeaderTimeout, IdleTimeout, StallTimeout, ShutdownGrace}

// Options configures a Server.
type Options struct {
	Addr string
	// Inherited, if set, serves in place of Addr. Its owner keeps it open for the next process.
	Inherited *net.TCPListener
	// TLS must choose certificates with GetCertificate. A config from GetConfigForClient could offer HTTP/2.
	TLS     *tls.Config
	Handler http.Handler
	// TrustedProxies are the peers whose PROXY protocol header is believed. They need not send one.
	TrustedProxies []netip.Prefix
	Log            zerolog.Logger
}

// Server serves HTTP/1.1 over TLS.
type Server struct {
	tcp       *net.TCPListener
	inherited bool
	tls       *tls.Config
	http      *http.Server
	trusted   []netip.Prefix
	limits    limits
	log       zerolog.Logger

	// accepting is held by Serve.
	accepting sync.Mutex
	// stopping ends Serve. Once the port is closed, draining makes each response end its connection.
	stopping, draining atomic.Bool

	mu     sync.Mutex
	conns  map[*conn]struct{}
	closed bool
}

// Listen opens the port. Connections wait until Serve is called.
func Listen(o Options) (*Server, error) { return listen(o, defaultLimits) }

func listen(o Options, limits limits) (*Server, error) {
	l, err := o.open()
	if err != nil {
		return nil, err
	}
	s := &Server{
		tcp:       l,
		inherited: o.Inherited != nil,
		tls:       http1Only(o.TLS),
		trusted:   o.TrustedProxies,
		limits:    limits,
		log:       o.Log,
		conns:     map[*conn]struct{}{},
	}
	s.http = &http.Server{
		Handler:                      withExchange(o.Handler),
		MaxHeaderBytes:               MaxHeaderBytes,
		ReadHeaderTimeout:            limits.header,
		IdleTimeout:                  limits.idle,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     ErrorLog(o.Log),
		ConnState:                    func(c net.Conn, state http.ConnState) { c.(*conn).setState(state) },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, c)
		},
	}
	return s, nil
}

func (o Options) open() (*net.TCPListener, error) {
	if o.Inherited != nil {
		return o.Inherited, nil
	}
	l, err := net.Listen("tcp", o.Addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot listen on %s: the port is already in use: stop what holds it or choose another with --listen", o.Addr)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w: check --listen", o.Addr, err)
	}
	return l.(*net.TCPListener), nil
}

// Inherited reports whether the port stays open after this process.
func (s *Server) Inherited() bool { return s.inherited }

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.tcp.Addr() }

// Serve accepts connections until Shutdown or Close begins, and then returns nil.
func (s *Server) Serve() error {
	s.accepting.Lock()
	defer s.accepting.Unlock()
	for {
		tcp, err := s.tcp.AcceptTCP()
		switch {
		case err == nil:
			s.admit(tcp)
		case s.stopping.Load():
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default:
			// Most likely there is no file descriptor left.
			s.log.Warn().Err(err).Msg("cannot accept a connection")
			s.evict()
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// ErrorLog makes debug lines of what net/http logs, which is mostly clients that hung up.
func ErrorLog(to zerolog.Logger) *log.Logger { return log.New(debugWriter{to}, "", 0) }

type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Str("detail", strings.TrimSpace(string(line))).Msg("HTTP server error")
	return len(line), nil
}
