package config

import (
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/certs"
)

// A setting is one flag, one variable and one YAML key of the same name.
type setting struct {
	name string
	// arg names the value in help. Empty makes a switch.
	arg  string
	def  string
	help string
	// list takes several values: repeated, or separated by commas or spaces.
	list bool
	// secret is never quoted in an error, and has a twin NAME-file.
	secret bool
	// noFlag keeps a value out of the process list.
	noFlag  bool
	choices []string
	set     func(s *Settings, value string) error
}

const (
	argFile = "FILE"
	argDir  = "DIR"

	variablePrefix = "PVEGATE_"
	fileSuffix     = "-file"
)

// configFile stands apart from the table because the file cannot name itself.
var configFile = setting{name: "config", arg: argFile, help: "YAML file of settings"}

var table = []setting{
	{name: "upstream", arg: "URL", list: true,
		help: "address of a Proxmox node; name several of one cluster for failover",
		set:  func(s *Settings, v string) error { return into(&s.Upstreams, parseUpstreams, v) }},
	{name: "upstream-ca", arg: argFile,
		help: "CA certificate that verifies Proxmox, such as /etc/pve/pve-root-ca.pem",
		set:  func(s *Settings, v string) error { return into(&s.UpstreamCA, text, v) }},
	{name: "upstream-fingerprint", arg: "SHA256", list: true,
		help: "fingerprint of a node's certificate, one for each node",
		set:  func(s *Settings, v string) error { return into(&s.UpstreamFingerprints, parseFingerprints, v) }},
	{name: "upstream-trust-first-seen",
		help: "with no CA or fingerprint given, trust the certificate that each node shows first, and keep to it",
		set:  func(s *Settings, v string) error { return into(&s.UpstreamTrustFirstSeen, parseBool, v) }},
	{name: "upstream-insecure",
		help: "do not verify Proxmox; anyone on the path can then read credentials",
		set:  func(s *Settings, v string) error { return into(&s.UpstreamInsecure, parseBool, v) }},

	{name: "listen", arg: "ADDR", def: ":8006",
		help: "where clients connect, over TLS",
		set:  func(s *Settings, v string) error { return into(&s.Listen, parseListen, v) }},
	{name: "admin-listen", arg: "ADDR", def: "127.0.0.1:9806",
		help: "where /metrics, /healthz and /readyz are served, in plain HTTP with no login",
		set:  func(s *Settings, v string) error { return into(&s.AdminListen, parseListen, v) }},
	{name: "real-ip-header", arg: "NAME", def: "X-Forwarded-For",
		help: "header that carries the client's address to Proxmox",
		set:  func(s *Settings, v string) error { return into(&s.RealIPHeader, parseHeaderName, v) }},
	{name: "trusted-proxy", arg: "CIDR", list: true,
		help: "load balancer whose PROXY protocol header is believed",
		set:  func(s *Settings, v string) error { return into(&s.TrustedProxies, each(parsePrefix), v) }},

	{name: "data-dir", arg: argDir,
		help: "where the embedded store and the generated secret key are kept; the default depends on the user",
		set:  func(s *Settings, v string) error { return into(&s.DataDir, text, v) }},
	{name: "secret-key", arg: "KEY", secret: true, noFlag: true,
		help: "32 or more characters that seal stored credentials, the same on every replica; by default made in the data directory",
		set:  func(s *Settings, v string) error { return into(&s.secretKey, parseSecretKey, v) }},
	{name: "redis-url", arg: "URL", secret: true,
		help: "Redis that replicas share; without it the store is embedded",
		set:  func(s *Settings, v string) error { return into(&s.RedisURL, parseRedisURL, v) }},
	{name: "redis-prefix", arg: "NAME", def: "pvegate",
		help: "prefix of every Redis key; give each Proxmox cluster its own",
		set:  func(s *Settings, v string) error { return into(&s.RedisPrefix, parseRedisPrefix, v) }},
	{name: "redis-ca", arg: argFile,
		help: "CA certificate that verifies Redis over TLS",
		set:  func(s *Settings, v string) error { return into(&s.RedisCA, text, v) }},
	{name: "redis-replicas", arg: "N", def: "0",
		help: "Redis replicas that must acknowledge each write",
		set:  func(s *Settings, v string) error { return into(&s.RedisReplicas, atLeast(0), v) }},

	{name: "id-range", arg: "FROM-TO",
		help: "VMIDs to offer, both ends included; by default the datacenter's range",
		set:  func(s *Settings, v string) error { return into(&s.IDs.Range, parseRange, v) }},
	{name: "id-exclude", arg: "IDS", list: true,
		help: "VMIDs never to offer, such as 1500,1600-1650",
		set:  func(s *Settings, v string) error { return into(&s.IDs.Exclude, parseSpans, v) }},
	{name: "max-reservations", arg: "N", def: "2000",
		help: "VMIDs that one caller may have reserved at once",
		set:  func(s *Settings, v string) error { return into(&s.MaxReservations, atLeast(1), v) }},
	{name: "copies", arg: "STORAGE=N", list: true,
		help: "pin how many copies may overlap on a storage; 1 is strictly one clone after another",
		set:  func(s *Settings, v string) error { return into(&s.Copies, parseCopies, v) }},
	{name: "queue-wait", arg: "DURATION", def: "2h",
		help: "longest wait in a queue, after which a job fails",
		set:  func(s *Settings, v string) error { return into(&s.QueueWait, parseDuration, v) }},
	{name: "queue-length", arg: "N", def: "20000",
		help: "most jobs that may wait; more are refused",
		set:  func(s *Settings, v string) error { return into(&s.QueueLength, atLeast(1), v) }},
	{name: "node-down-limit", arg: "DURATION", def: "5m",
		help: "how long a job waits for a node that is down before it fails",
		set:  func(s *Settings, v string) error { return into(&s.NodeDownLimit, parseDuration, v) }},

	{name: "tls-name", arg: "NAME", list: true,
		help: "DNS name or address to add to the self-signed certificate",
		set:  func(s *Settings, v string) error { return into(&s.TLS.Names, each(parseCertName), v) }},
	{name: "tls-cert", arg: argFile,
		help: "your own certificate chain in PEM, reloaded when it changes",
		set:  func(s *Settings, v string) error { return into(&s.TLS.CertFile, text, v) }},
	{name: "tls-key", arg: argFile,
		help: "private key of that certificate",
		set:  func(s *Settings, v string) error { return into(&s.TLS.KeyFile, text, v) }},
	{name: "acme-domain", arg: "NAME", list: true,
		help: "name to get a certificate for by ACME; setting it accepts the authority's terms",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.Domains, each(parseCertName), v) }},
	{name: "acme-email", arg: "ADDRESS",
		help: "contact for the ACME account",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.Email, parseEmail, v) }},
	{name: "acme-directory", arg: "URL", def: "https://acme-v02.api.letsencrypt.org/directory",
		help: "the authority's ACME directory",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.Directory, parseDirectory, v) }},
	{name: "acme-ca", arg: argFile,
		help: "root certificate of a private authority, such as step-ca",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.CAFile, text, v) }},
	{name: "acme-challenge", arg: "TYPE", choices: []string{certs.ChallengeTLSALPN, certs.ChallengeHTTP, certs.ChallengeDNS},
		help: "how to prove the name, by default through DNS if a provider is set and else through TLS",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.Challenge, text, v) }},
	{name: "acme-http-listen", arg: "ADDR", def: ":80",
		help: "where http-01 challenges are answered",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.HTTPListen, parseListen, v) }},
	{name: "acme-cloudflare-token", arg: "TOKEN", secret: true, noFlag: true,
		help: "Cloudflare API token for dns-01, with Zone:Read and DNS:Edit",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.CloudflareToken, text, v) }},
	{name: "acme-dns-hook", arg: "PROGRAM",
		help: "program that adds and removes the dns-01 record at any other provider",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.DNSHook, text, v) }},
	{name: "acme-dns-resolver", arg: "ADDR", list: true,
		help: "DNS server that sees the public zone, where the local one does not",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.DNSResolvers, each(parseResolver), v) }},
	{name: "acme-dns-wait", arg: "DURATION",
		help: "wait this long for the dns-01 record to spread, in place of looking it up",
		set:  func(s *Settings, v string) error { return into(&s.TLS.ACME.DNSWait, parseDuration, v) }},

	{name: "log-level", arg: "LEVEL", def: "info", choices: []string{"debug", "info", "warn", "error"},
		help: "least severe level to log",
		set:  func(s *Settings, v string) error { return into(&s.LogLevel, parseLevel, v) }},
	{name: "log-format", arg: "FORMAT", def: "auto", choices: []string{"auto", "json", "text"},
		help: "form of the log, where auto is text on a terminal and JSON elsewhere",
		set:  func(s *Settings, v string) error { return into(&s.LogFormat, text, v) }},
}

// spellings lists every name that may be set: the table, and each secret's twin.
func spellings() []setting {
	all := slices.Clone(table)
	for _, st := range table {
		if st.secret {
			all = append(all, setting{name: st.name + fileSuffix, arg: argFile, help: "file that holds " + st.variable()})
		}
	}
	return all
}

func (st setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(st.name, "-", "_"))
}

func (st setting) isPath() bool { return st.arg == argFile || st.arg == argDir }

func (st setting) usage() string {
	if len(st.choices) == 0 {
		return st.help
	}
	return st.help + ": " + oneOf(st.choices)
}

func into[T any](field *T, parse func(string) (T, error), value string) (err error) {
	*field, err = parse(value)
	return err
}
