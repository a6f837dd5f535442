package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const (
	patience = 60 * time.Second
	tick     = 10 * time.Millisecond
)

// memoryShelf is a Shelf whose clock a test can move.
type memoryShelf struct {
	mu     sync.Mutex
	values map[string][]byte
	ahead  time.Duration
	down   error
}

func newShelf() *memoryShelf { return &memoryShelf{values: map[string][]byte{}} }

func (s *memoryShelf) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *memoryShelf) Get(_ context.Context, key string) (value []byte, err error) {
	s.change(func() { value, err = s.values[key], s.down })
	return value, err
}

func (s *memoryShelf) Swap(_ context.Context, key string, old, next []byte) (won bool, err error) {
	s.change(func() {
		current, exists := s.values[key]
		if won, err = s.down == nil && exists == (old != nil) && bytes.Equal(current, old), s.down; !won {
			return
		}
		if s.values[key] = next; next == nil {
			delete(s.values, key)
		}
	})
	return won, err
}

func (s *memoryShelf) Keys(_ context.Context, prefix string) (keys []string, err error) {
	s.change(func() {
		for key := range s.values {
			if strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
		err = s.down
	})
	return keys, err
}

func (s *memoryShelf) Now() (now time.Time) {
	s.change(func() { now = time.Now().Add(s.ahead) })
	return now
}

// transcript collects a log.
type transcript struct{ testenv.Log }

func (l *transcript) await(t *testing.T, text string) {
	t.Helper()
	require.Eventually(t, func() bool { return l.Count(text) > 0 }, patience, tick, "no log line with %q", text)
}

// replica is an HTTPS server on a Source.
type replica struct {
	*Source
	addr, dir string
	log       *transcript
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func start(t *testing.T, o Options, shelf Shelf) replica {
	return startOn(t, listen(t), o, shelf, tuning{})
}

func startOn(t *testing.T, listener net.Listener, o Options, shelf Shelf, tune tuning) replica {
	t.Helper()
	r := replica{addr: listener.Addr().String(), dir: t.TempDir(), log: &transcript{}}
	o.ExportDir, tune.poll, tune.renewCheck = r.dir, 20*time.Millisecond, 100*time.Millisecond
	var err error
	r.Source, err = open(t.Context(), o, shelf, zerolog.New(r.log), tune)
	require.NoError(t, err)
	server := &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) }),
		ErrorLog: stdlog.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(tls.NewListener(listener, r.TLSConfig())) }()
	t.Cleanup(func() {
		server.Close()
		r.Close()
		if t.Failed() {
			t.Log(r.log)
		}
	})
	return r
}

// handshake offers HTTP/2, verifies the server as name, and returns its certificate.
func (r replica) handshake(name string, trusted []byte) (*x509.Certificate, string, error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted)
	conn, err := tls.Dial("tcp", r.addr, &tls.Config{ServerName: name, RootCAs: roots, NextProtos: []string{"h2", "http/1.1"}})
	if err != nil {
		return nil, "", err
	}
	defer conn.Close()
	state := conn.ConnectionState()
	return state.PeerCertificates[0], state.NegotiatedProtocol, nil
}

// await returns the first certificate, other than old, that a client accepts.
func (r replica) await(t *testing.T, name string, trusted []byte, old *x509.Certificate) (cert *x509.Certificate) {
	t.Helper()
	var protocol string
	require.Eventually(t, func() bool {
		var err error
		cert, protocol, err = r.handshake(name, trusted)
		return err == nil && !cert.Equal(old)
	}, patience, 5*tick, "no new certificate for %s", name)
	require.Equal(t, "http/1.1", protocol)
	return cert
}

func (r replica) exported(t *testing.T) Exported {
	t.Helper()
	exported, err := ReadExported(r.dir)
	require.NoError(t, err)
	return exported
}
