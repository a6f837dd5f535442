package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/pvegate/pvegate/internal/admin/client"
	"github.com/pvegate/pvegate/internal/certs"
)

const (
	certificate  = "certificate"
	expiryNotice = 14 * 24 * time.Hour
)

// clientURL is the URL given, or else the best guess from the settings.
func (d *doctor) clientURL() *url.URL {
	if d.URL != nil {
		return d.URL
	}
	host, port, _ := net.SplitHostPort(d.Settings.Listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	return &url.URL{Scheme: "https", Host: net.JoinHostPort(cmp.Or(d.Settings.TLS.Name(), host), port)}
}

// checkCertificate connects as a client would.
func (d *doctor) checkCertificate(ctx context.Context) {
	own := d.Settings.TLS
	d.private = d.CAFile != "" || (!d.Remote() && own.CertFile == "" && len(own.ACME.Domains) == 0)
	if own.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(own.CertFile, own.KeyFile)
		if err != nil {
			d.say(failed, certificate, "--tls-cert and --tls-key cannot be used: %v", err)
			return
		}
		if d.running == nil {
			d.judgeExpiry(own.CertFile, pair.Leaf)
		}
	}
	if d.running == nil && d.URL == nil {
		d.say(skipped, certificate, "what clients are shown can be checked only while pvegate is serving")
		return
	}
	roots, err := d.roots()
	if err != nil {
		d.say(failed, certificate, "%v", err)
		return
	}
	target := d.clientURL()
	address := client.Dialable(d.Settings.Listen)
	if d.URL != nil {
		address = net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), "443"))
	}
	state, err := handshake(ctx, address, &tls.Config{RootCAs: roots, ServerName: target.Hostname(), NextProtos: []string{"h2", "http/1.1"}})
	if untrusted, isTrust := errors.AsType[*tls.CertificateVerificationError](err); isTrust && d.URL == nil && own.CertFile != "" {
		// The name was only a guess, and the operator's certificate need not have it.
		d.judgeExpiry(own.CertFile, untrusted.UnverifiedCertificates[0])
		d.say(warning, certificate, "it does not verify as %s (%v): give --url, and --ca if its authority is private", target.Hostname(), untrusted.Err)
		return
	}
	switch {
	case err != nil:
		d.say(failed, certificate, "clients cannot connect to %s (%v): %s", target, err, cmp.Or(client.CertificateAdvice(err), "check the address"))
	case state.NegotiatedProtocol == "h2":
		d.say(failed, certificate, "%s speaks HTTP/2, so an HTTP proxy stands before pvegate and clients lose Proxmox's error text: pass TCP through", target)
	default:
		d.judgeExpiry(target.String(), state.PeerCertificates[0])
		if d.Remote() {
			transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
			d.closers = append(d.closers, transport.CloseIdleConnections)
			d.nodes = append(d.nodes, node{target.String(), through{transport, target.Host}})
		}
	}
}

// roots returns what clients are told to trust: the file given, or else the system's
// authorities with the output of `pvegate cert`.
func (d *doctor) roots() (*x509.CertPool, error) {
	if d.CAFile != "" || d.Remote() {
		return client.Roots(d.CAFile)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if exported, err := certs.ReadExported(d.Settings.TLS.ExportDir); err == nil {
		roots.AppendCertsFromPEM(exported.PEM)
	}
	return roots, nil
}

func handshake(ctx context.Context, address string, config *tls.Config) (tls.ConnectionState, error) {
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState(), nil
}

func (d *doctor) judgeExpiry(of string, leaf *x509.Certificate) {
	// Short-lived certificates are renewed well within the usual notice.
	notice, until := min(expiryNotice, leaf.NotAfter.Sub(leaf.NotBefore)/5), leaf.NotAfter.UTC().Format(time.DateOnly)
	switch left := time.Until(leaf.NotAfter); {
	case left <= 0:
		d.say(failed, certificate, "that of %s expired on %s: renew it", of, until)
	case left < notice:
		d.say(warning, certificate, "that of %s expires on %s: renew it", of, until)
	default:
		d.say(ok, certificate, "that of %s is valid until %s", of, until)
	}
}

// through sends Proxmox's calls to a pvegate, which passes the doctor's on unchanged.
type through struct {
	next http.RoundTripper
	host string
}

func (t through) RoundTrip(r *http.Request) (*http.Response, error) {
	r.URL.Host = t.host // The request was made for this one trip.
	return t.next.RoundTrip(r)
}
