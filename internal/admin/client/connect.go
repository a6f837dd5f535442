package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/internal/config"
)

// Local returns a client of this machine's admin listener.
func Local(s config.Settings) (*Client, error) {
	secret, err := s.ExistingSecret()
	if err != nil {
		return nil, err
	}
	base := url.URL{Scheme: "http", Host: Dialable(s.AdminListen)}
	return &Client{
		base: base.String(), secret: secret, transport: &http.Transport{},
		advice: "start `pvegate serve`, or set the --admin-listen that it uses",
	}, nil
}

// Dialable returns the address at which this machine reaches one of its listeners.
func Dialable(listen string) string {
	host, port, _ := net.SplitHostPort(listen) // The settings have checked it.
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// Remote returns a client of a main listener. With no caFile, the system's authorities verify it.
func Remote(address, token, caFile string) (*Client, error) {
	base, err := ParseURL(address)
	if err != nil {
		return nil, err
	}
	if token == "" {
		return nil, errors.New("a URL needs a Proxmox API token: set PVEGATE_TOKEN, or PVEGATE_TOKEN_FILE")
	}
	roots, err := Roots(caFile)
	if err != nil {
		return nil, err
	}
	return &Client{
		base: base.String(), token: token, transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
		advice: "set PVEGATE_URL to the address that clients use",
	}, nil
}

// ParseURL reads the address of a main listener. Its errors leave the address out, as it may hold a password.
func ParseURL(address string) (*url.URL, error) {
	withScheme := address
	if !strings.Contains(address, "://") {
		withScheme = "https://" + address
	}
	u, err := url.Parse(withScheme)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil, errors.New("the URL must have the form https://pvegate:8006, with no login in it")
	}
	if u.Port() == "" && withScheme != address {
		u.Host = net.JoinHostPort(u.Hostname(), "8006")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

// Roots reads the authorities in a file, or returns nil for the system's.
func Roots(caFile string) (*x509.CertPool, error) {
	return certfile.Roots("--ca", caFile, "make it with `pvegate cert`")
}

// CertificateAdvice says how to cure a failure to verify pvegate, or returns "" for any other error.
func CertificateAdvice(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "use a name that the certificate has, or add this one with --tls-name"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "save the output of `pvegate cert` on its host, and name that file with --ca or PVEGATE_CA"
	}
	return ""
}

var tokenPattern = regexp.MustCompile(`^[^\x00-\x20\x7f]+@[\w.-]+![\w.-]+=[\w-]+$`)

// Token reads a Proxmox API token from PVEGATE_TOKEN or PVEGATE_TOKEN_FILE, or
// returns "" if neither is set. Its errors quote neither.
func Token() (string, error) {
	token := Variable("PVEGATE_TOKEN")
	if path := Variable("PVEGATE_TOKEN_FILE"); path != "" {
		data, err := os.ReadFile(path)
		switch {
		case token != "":
			return "", errors.New("PVEGATE_TOKEN and PVEGATE_TOKEN_FILE are both set: keep one")
		case err != nil:
			return "", fmt.Errorf("PVEGATE_TOKEN_FILE: cannot read the file it names (%w)", errors.Unwrap(err))
		}
		token = strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	} else if token == "" {
		return "", nil
	}
	if token = strings.TrimPrefix(token, "PVEAPIToken="); !tokenPattern.MatchString(token) {
		return "", errors.New("the token must have the form USER@REALM!NAME=SECRET")
	}
	return token, nil
}

// Variable reads a variable without the padding and quotes that an env file leaves on it.
func Variable(name string) string { return strings.Trim(os.Getenv(name), " \t\r\n\"'") }
