package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/internal/contain"
	"github.com/pvegate/pvegate/internal/pause"
)

// acmeManager has certmagic obtain and renew one certificate for each domain.
type acmeManager struct {
	options ACME
	cache   *certmagic.Cache
	magic   *certmagic.Config
}

func (s *Source) startACME(ctx context.Context, o ACME, shelf Shelf, tune tuning) error {
	m, err := s.newACMEManager(o, shelf, tune)
	if err != nil {
		return err
	}
	s.acme = m
	var missing []string
	for _, domain := range o.Domains {
		if _, err := m.magic.CacheManagedCertificate(ctx, domain); errors.Is(err, fs.ErrNotExist) {
			missing = append(missing, domain)
		} else if err != nil {
			return fmt.Errorf("cannot read the certificate for %s from the store: %w", domain, err)
		}
	}
	presentFirst := func() {
		if cert := m.match(o.Domains[0]); cert != nil {
			s.present(cert)
		}
	}
	if presentFirst(); s.current.Load() == nil {
		standIn, err := (&selfSigner{shelf: shelf, names: o.Domains, log: s.log}).load(ctx)
		if err != nil {
			return err
		}
		s.present(standIn)
	}
	for _, domain := range missing {
		s.workers.Keep(s.ctx, func() {
			s.obtain(domain, tune.renewCheck)
			presentFirst()
		})
	}
	s.workers.Keep(s.ctx, func() {
		s.repeat(tune.poll, func(context.Context) error { presentFirst(); return nil })
	})
	// A certificate may have aged while pvegate was stopped. The cache retries what fails.
	s.workers.Go(func() { _ = m.cache.RenewManagedCertificates(s.ctx) })
	return nil
}

// obtain returns once the domain's certificate is in the cache. certmagic paces
// its own attempts with the authority; the loop here is for a store that is down.
func (s *Source) obtain(domain string, retryAfter time.Duration) {
	s.log.Info().Str("domain", domain).Str("challenge", s.acme.options.challenge()).Msg("asking for a certificate")
	for {
		err := s.acme.magic.ObtainCertAsync(s.ctx, domain)
		if err == nil {
			_, err = s.acme.magic.CacheManagedCertificate(s.ctx, domain)
		}
		if err == nil || s.ctx.Err() != nil {
			return
		}
		s.log.Error().Err(err).Str("domain", domain).Msg("no certificate yet; will try again")
		if !pause.Sleep(s.ctx, retryAfter) {
			return
		}
	}
}

func (s *Source) newACMEManager(o ACME, shelf Shelf, tune tuning) (*acmeManager, error) {
	roots, err := certfile.Roots("--acme-ca", o.CAFile, "give the authority's root in PEM")
	if err != nil {
		return nil, err
	}
	logger := zapLogger(s.log)
	template := certmagic.ACMEIssuer{CA: o.Directory, Email: o.Email, Agreed: true, TrustedRoots: roots, Logger: logger}
	listener, err := setChallenge(&template, o, tune)
	if err != nil {
		return nil, err
	}

	m := &acmeManager{options: o}
	m.cache = certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert:   func(certmagic.Certificate) (*certmagic.Config, error) { return m.magic, nil },
		RenewCheckInterval: tune.renewCheck,
		Logger:             logger,
	})
	m.magic = certmagic.New(m.cache, certmagic.Config{
		Storage:             newStorage(shelf, tune.poll),
		DisableStorageCheck: true,
		OCSP:                certmagic.OCSPConfig{DisableStapling: true},
		Logger:              logger,
	})
	issuer := certmagic.NewACMEIssuer(m.magic, template)
	m.magic.Issuers = []certmagic.Issuer{issuer}

	// It stays open between challenges, as the authority may ask any replica.
	server := &http.Server{Handler: issuer.HTTPChallengeHandler(http.NotFoundHandler()), ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second}
	server.SetKeepAlivesEnabled(false)
	if listener != nil {
		s.workers.Go(func() { _ = server.Serve(listener) })
	}
	s.workers.Go(func() {
		<-s.ctx.Done()
		server.Close()
		// Stop waits for any call to the authority, and Close must not.
		contain.Go(m.cache.Stop)
	})
	return m, nil
}

// setChallenge enables one challenge type, and opens its port if it has one.
func setChallenge(issuer *certmagic.ACMEIssuer, o ACME, tune tuning) (net.Listener, error) {
	if o.challenge() == ChallengeDNS {
		solver, err := dnsSolver(o, tune, issuer.Logger)
		issuer.DNS01Solver = solver
		return nil, err
	}
	// certmagic opens a port for each challenge unless something listens there. For
	// tls-alpn-01 the main listener answers, so it is shown a loopback port in place of 443.
	overHTTP, address := o.challenge() == ChallengeHTTP, "127.0.0.1:0"
	if overHTTP {
		address = o.HTTPListen
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot answer ACME challenges (%w): set --acme-http-listen to a free port that this user may open", err)
	}
	issuer.ListenHost, _, _ = net.SplitHostPort(address)
	port := listener.Addr().(*net.TCPAddr).Port
	issuer.AltHTTPPort, issuer.AltTLSALPNPort = port, port
	issuer.DisableHTTPChallenge, issuer.DisableTLSALPNChallenge = !overHTTP, overHTTP
	return listener, nil
}

// extend makes a config choose by name, and answer tls-alpn-01 challenges.
func (m *acmeManager) extend(config *tls.Config) {
	alpn := m.options.challenge() == ChallengeTLSALPN
	if alpn {
		config.NextProtos = append(config.NextProtos, acmez.ACMETLS1Protocol)
	}
	fallback := config.GetCertificate
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if alpn && slices.Equal(hello.SupportedProtos, []string{acmez.ACMETLS1Protocol}) {
			return m.magic.GetCertificate(hello)
		}
		name := strings.ToLower(hello.ServerName)
		// A client that connects by address sends no name.
		if i := slices.IndexFunc(m.options.Domains, certmagic.SubjectIsIP); name == "" && i >= 0 {
			name = m.options.Domains[i]
		}
		if cert := m.match(name); cert != nil {
			return cert, nil
		}
		return fallback(hello)
	}
}

func (m *acmeManager) match(name string) *tls.Certificate {
	if found := m.cache.AllMatchingCertificates(name); len(found) > 0 {
		return &found[0].Certificate
	}
	return nil
}
