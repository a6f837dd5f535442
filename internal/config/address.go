package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

const proxmoxPort = "8006"

var (
	hostName   = regexp.MustCompile(`^[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?(\.[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?)*\.?$`)
	allNumeric = regexp.MustCompile(`^[\d.]+$`)
	headerName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	// apiPath is what clients' settings have after the host.
	apiPath = regexp.MustCompile(`^/*(api2(/+(json|extjs))?/*)?$`)
)

func parseUpstreams(values []string) ([]*url.URL, error) {
	// Checked before the list is split, as a password may hold a separator.
	if strings.Contains(strings.Join(values, ""), "@") {
		return nil, errors.New("the address holds a login: remove it, as pvegate uses each caller's own")
	}
	all, err := each(parseUpstream)(values)
	var distinct []*url.URL
	for _, u := range all {
		if !slices.ContainsFunc(distinct, func(seen *url.URL) bool { return seen.Host == u.Host }) {
			distinct = append(distinct, u)
		}
	}
	return distinct, err
}

func parseUpstream(value string) (*url.URL, error) {
	scheme, rest, ok := strings.Cut(value, "://")
	if !ok {
		scheme, rest = "https", value
	}
	if !strings.EqualFold(scheme, "https") {
		return nil, fmt.Errorf("%s is not HTTPS, which is all that Proxmox speaks: start it with https://", quote(value))
	}
	// An address copied from the web UI ends in #v1:0:...
	rest, _, _ = strings.Cut(rest, "#")
	authority, path, _ := strings.Cut(rest, "/")
	if ok {
		authority = strings.Replace(authority, "%25", "%", 1)
	}
	host, ok := hostPort(authority, proxmoxPort)
	if !ok {
		return nil, fmt.Errorf("%s is not an address: write it as https://pve1:8006, 192.0.2.10 or [2001:db8::10]:8006", quote(value))
	}
	if !apiPath.MatchString(path) {
		return nil, fmt.Errorf("%s has a path, and Proxmox serves from the root: use https://%s", quote(value), host)
	}
	return &url.URL{Scheme: "https", Host: host}, nil
}

// hostPort normalises an address to dial, whose port is optional.
func hostPort(value, defaultPort string) (string, bool) {
	host, port, err := net.SplitHostPort(value)
	if err != nil {
		host, port = unbracket(value), defaultPort
	}
	host, ok := normalHost(host)
	n, err := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, strconv.FormatUint(n, 10)), ok && err == nil && n > 0
}

func normalHost(host string) (string, bool) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.String(), true
	}
	host, err := idna.ToASCII(strings.ToLower(host))
	return host, err == nil && len(host) < 255 && hostName.MatchString(host) && !allNumeric.MatchString(host)
}

func unbracket(host string) string {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		return host[1 : len(host)-1]
	}
	return host
}

func parseListen(value string) (string, error) {
	host, port, err := net.SplitHostPort(value)
	if err != nil {
		host, port = "", value
	}
	ok := true
	if host == "*" {
		host = ""
	} else if host != "" {
		host, ok = normalHost(host)
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil || !ok {
		return "", fmt.Errorf("%s is not an address with a port: write it as :8006, 127.0.0.1:8006 or [::1]:8006", quote(value))
	}
	return net.JoinHostPort(host, port), nil
}

func parseResolver(value string) (string, error) {
	address, ok := hostPort(value, "53")
	if !ok {
		return "", fmt.Errorf("%s is not a DNS server: write it as 192.0.2.53 or 192.0.2.53:5353", quote(value))
	}
	return address, nil
}

func parsePrefix(value string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(unbracket(value)); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(value)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%s is not an address or a network: write it as 192.0.2.5 or 192.0.2.0/24", quote(value))
	}
	return prefix.Masked(), nil
}

func parseCertName(value string) (string, error) {
	rest, wildcard := strings.CutPrefix(unbracket(value), "*.")
	name, ok := normalHost(strings.TrimSuffix(rest, "."))
	if !ok || strings.Contains(name, "%") {
		return "", fmt.Errorf("%s is not a DNS name or an address: write it as pvegate.example.com, with no scheme or port", quote(value))
	}
	if wildcard {
		name = "*." + name
	}
	return name, nil
}

func parseDirectory(value string) (string, error) {
	u, err := url.Parse(value)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return "", fmt.Errorf("%s is not an HTTPS URL: write it as https://ca.example.com/acme/acme/directory", quote(value))
	}
	return u.String(), nil
}

func parseHeaderName(value string) (string, error) {
	name := textproto.CanonicalMIMEHeaderKey(value)
	taken := []string{"Authorization", "Connection", "Content-Length", "Content-Type", "Cookie", "Csrfpreventiontoken", "Host", "Transfer-Encoding", "Upgrade"}
	if !headerName.MatchString(name) || slices.Contains(taken, name) {
		return "", fmt.Errorf("%s cannot carry an address: use a header such as X-Forwarded-For", quote(value))
	}
	return value, nil
}
