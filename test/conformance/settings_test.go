package conformance

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

const (
	fewestIDs = 20
	// mostIDs keeps a slip of the keyboard from handing over most of a cluster.
	mostIDs = 100
)

// variables are read with the prefix CONFORMANCE_. The first four are required.
var variables = []string{"URL", "TOKEN", "TEMPLATE", "IDS", "CA", "OTHER_NODE"}

// idRange includes both ends.
type idRange struct{ from, to int }

func (r idRange) has(id int) bool { return r.from <= id && id <= r.to }

func (r idRange) String() string { return fmt.Sprintf("%d-%d", r.from, r.to) }

// settings says which cluster to test, and what the test may use there.
type settings struct {
	address  string // host:port
	tls      *tls.Config
	token    string
	template int
	ids      idRange
	// otherNode, if set, is the target of a clone to another node.
	otherNode string
}

// givenVariables returns the variables that are set, without their prefix.
func givenVariables() map[string]string {
	given := map[string]string{}
	for _, name := range variables {
		if value := os.Getenv("CONFORMANCE_" + name); value != "" {
			given[name] = value
		}
	}
	return given
}

func readSettings(given map[string]string) (settings, error) {
	for _, name := range variables[:4] {
		if given[name] == "" {
			return settings{}, fmt.Errorf("CONFORMANCE_%s is not set", name)
		}
	}
	s := settings{token: given["TOKEN"], otherNode: given["OTHER_NODE"], tls: &tls.Config{}}

	at, err := url.Parse(given["URL"])
	if err != nil || at.Scheme != "https" || at.Port() == "" {
		return settings{}, errors.New("CONFORMANCE_URL must look like https://pve1:8006")
	}
	s.address = net.JoinHostPort(at.Hostname(), at.Port())

	if !strings.Contains(s.token, "!") || !strings.Contains(s.token, "=") {
		return settings{}, errors.New("CONFORMANCE_TOKEN must look like user@realm!name=secret")
	}

	var ok bool
	if s.template, ok = pve.ParseVMID(given["TEMPLATE"]); !ok {
		return settings{}, errors.New("CONFORMANCE_TEMPLATE must be a VMID")
	}

	first, last, _ := strings.Cut(given["IDS"], "-")
	from, fromOK := pve.ParseVMID(first)
	to, toOK := pve.ParseVMID(last)
	if size := to - from + 1; !fromOK || !toOK || size < fewestIDs || size > mostIDs {
		return settings{}, fmt.Errorf("CONFORMANCE_IDS must be a range of %d to %d VMIDs, such as 7000-7019", fewestIDs, mostIDs)
	}
	s.ids = idRange{from, to}
	if s.ids.has(s.template) {
		return settings{}, errors.New("CONFORMANCE_IDS must not include the template")
	}

	if file := given["CA"]; file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return settings{}, fmt.Errorf("CONFORMANCE_CA: %w", err)
		}
		s.tls.RootCAs = x509.NewCertPool()
		if !s.tls.RootCAs.AppendCertsFromPEM(pem) {
			return settings{}, fmt.Errorf("CONFORMANCE_CA: %s holds no certificate", file)
		}
	}
	return s, nil
}
