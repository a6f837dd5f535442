package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libdns/cloudflare"
	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pause"
	"github.com/pvegate/pvegate/internal/wholefile"
)

// Source keeps a certificate current until it is closed.
type Source struct {
	log     zerolog.Logger
	options Options

	// current is presented unless ACME or the own authority has a better match for the name asked for.
	current  atomic.Pointer[tls.Certificate]
	changing sync.Mutex
	acme     *acmeManager
	own      *selfSigner

	// ctx outlives Open's, so that handshakes go on during a graceful stop.
	ctx     context.Context
	cancel  context.CancelFunc
	workers contain.Group
}

// tuning is what tests shorten or replace.
type tuning struct {
	// poll is how often the files or the shelf are read again.
	poll time.Duration
	// renewCheck is how often ACME certificates are checked for their age.
	renewCheck time.Duration
	cloudflare cloudflare.HTTPClient
}

// Open loads or makes the certificate. It does not wait for an ACME authority,
// which may need the listener first: until that answers, the self-signed one stands in.
// The options must have passed Validate.
func Open(ctx context.Context, o Options, shelf Shelf, log zerolog.Logger) (*Source, error) {
	return open(ctx, o, shelf, log, tuning{poll: 5 * time.Second, renewCheck: time.Minute})
}

func open(ctx context.Context, o Options, shelf Shelf, log zerolog.Logger, tune tuning) (_ *Source, err error) {
	s := &Source{log: log, options: o}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	switch {
	case o.CertFile != "":
		err = s.follow(ctx, tune.poll, func(context.Context) (*tls.Certificate, error) { return loadFiles(o.CertFile, o.KeyFile) })
	case len(o.ACME.Domains) > 0:
		err = s.startACME(ctx, o.ACME, shelf, tune)
	default:
		s.own = &selfSigner{shelf: shelf, names: o.Names, published: o.Published, log: log}
		err = s.follow(ctx, tune.poll, s.own.load)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// TLSConfig never offers HTTP/2, which has no reason phrases.
func (s *Source) TLSConfig() *tls.Config {
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.current.Load(), nil },
	}
	if s.own != nil {
		config.GetCertificate = s.own.choose
	}
	if s.acme != nil {
		s.acme.extend(config)
	}
	return config
}

// Close stops renewing. Configs from TLSConfig go on presenting the last certificate.
func (s *Source) Close() {
	s.cancel()
	s.workers.Wait()
}

// follow presents what load returns, now and as it changes. After the first
// time, a failure leaves the last good certificate in use.
func (s *Source) follow(ctx context.Context, poll time.Duration, load func(context.Context) (*tls.Certificate, error)) error {
	step := func(ctx context.Context) error {
		cert, err := load(ctx)
		if err == nil {
			s.present(cert)
		}
		return err
	}
	if err := step(ctx); err != nil {
		return err
	}
	s.workers.Keep(s.ctx, func() { s.repeat(poll, step) })
	return nil
}

// repeat calls step until Close, and logs each new failure once.
func (s *Source) repeat(interval time.Duration, step func(context.Context) error) {
	for last := ""; pause.Sleep(s.ctx, interval); {
		switch err := step(s.ctx); {
		case err == nil:
			last = ""
		case err.Error() != last && s.ctx.Err() == nil:
			last = err.Error()
			s.log.Warn().Err(err).Msg("keeping the certificate in use")
		}
	}
}

func (s *Source) present(cert *tls.Certificate) {
	s.changing.Lock()
	defer s.changing.Unlock()
	chain := encodeChain(cert.Certificate...)
	if old := s.current.Swap(cert); old != nil && bytes.Equal(encodeChain(old.Certificate...), chain) {
		return
	}
	if s.options.ExportDir != "" {
		if err := wholefile.Replace(filepath.Join(s.options.ExportDir, exportFile), chain, 0o644); err != nil {
			s.log.Warn().Err(err).Msg("`pvegate cert` will not find the certificate: make the data directory writable")
		}
	}
	s.log.Info().Strs("names", namesOf(cert.Leaf)).Str("issuer", cert.Leaf.Issuer.CommonName).
		Time("expires", cert.Leaf.NotAfter).Str("fingerprint", certfile.Fingerprint(cert.Leaf)).Msg("presenting certificate")
}
