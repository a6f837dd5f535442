package config

import (
	"fmt"
	"strings"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/certs"
)

// A setting is one flag, one variable and one YAML key of the same name.
type setting struct {
	name string
	// arg names the value in help. Empty makes a switch.
	arg  string
	def  string
	help string
	// secret is never quoted in an error, and has a twin NAME-file.
	secret bool
	// noFlag keeps a value out of the process list.
	noFlag  bool
	choices []string
	reach   reach
	field
}

// A field is the place in a struct that a setting is decoded into.
type field struct {
	// list takes several values: a repeated flag, a YAML list, or words with commas or spaces between.
	list bool
	set  func(values []string) error
	// show gives equal values the same text, however they were spelt. It hides no secret.
	show func() string
}

func one[T any](into *T, parse func(string) (T, error)) field {
	f := many(into, func(values []string) (T, error) { return parse(values[0]) })
	f.list = false
	return f
}

func many[T any](into *T, parse func([]string) (T, error)) field {
	return field{
		list: true,
		set:  func(values []string) (err error) { *into, err = parse(values); return err },
		show: func() string { return fmt.Sprint(*into) },
	}
}

const (
	argFile = "FILE"
	argDir  = "DIR"

	variablePrefix = "PVEGATE_"
	fileSuffix     = "-file"
)

// configFile stands apart from the table because the file cannot name itself.
var configFile = setting{name: "config", arg: argFile, help: "YAML file of settings, or a directory that may hold one as pvegate.yaml"}

// table lists the settings, each bound to its field of s.
func (s *Settings) table() []setting {
	return []setting{
		{name: "upstream", arg: "URL", reach: local, field: many(&s.Upstreams, parseUpstreams),
			help: "address of a Proxmox node; name several of one cluster for failover"},
		{name: "upstream-ca", arg: argFile, reach: local, field: one(&s.UpstreamCA, text),
			help: "CA certificate that verifies Proxmox, such as /etc/pve/pve-root-ca.pem"},
		{name: "upstream-fingerprint", arg: "SHA256", reach: local, field: many(&s.UpstreamFingerprints, parseFingerprints),
			help: "fingerprint of a node's certificate, one for each node"},
		{name: "upstream-trust-first-seen", reach: local, field: one(&s.UpstreamTrustFirstSeen, parseBool),
			help: "with no CA or fingerprint given, trust the certificate that each node shows first, and keep to it"},
		{name: "upstream-insecure", reach: local, field: one(&s.UpstreamInsecure, parseBool),
			help: "do not verify Proxmox; anyone on the path can then read credentials"},
		{name: "upstream-same-cluster", arg: "IDENTITY", reach: local, field: many(&s.UpstreamSameCluster, each(text)),
			help: "identity, as a refusal prints it, of a node that does belong to the store's cluster"},

		{name: "listen", arg: "ADDR", def: ":8006", field: one(&s.Listen, parseListen),
			help: "where clients connect, over TLS"},
		{name: "admin-listen", arg: "ADDR", def: "127.0.0.1:9806", field: one(&s.AdminListen, parseListen),
			help: "where /metrics, /healthz and /readyz are served, in plain HTTP with no login"},
		{name: "real-ip-header", arg: "NAME", def: "X-Forwarded-For", reach: local, field: one(&s.RealIPHeader, parseHeaderName),
			help: "header that carries the client's address to Proxmox"},
		{name: "trusted-proxy", arg: "CIDR", field: many(&s.TrustedProxies, each(parsePrefix)),
			help: "load balancer whose PROXY protocol header is believed"},

		{name: "data-dir", arg: argDir, field: one(&s.DataDir, text),
			help: "where the embedded store and the generated secret key are kept; the default depends on the user"},
		{name: "secret-key", arg: "KEY", secret: true, noFlag: true, field: one(&s.secretKey, parseSecretKey),
			help: "32 or more characters that seal stored credentials, the same on every replica; by default made in the data directory"},
		{name: "redis-url", arg: "URL", secret: true, field: one(&s.RedisURL, parseRedisURL),
			help: "Redis that replicas share; without it the store is embedded"},
		{name: "redis-prefix", arg: "NAME", def: "pvegate", field: one(&s.RedisPrefix, parseRedisPrefix),
			help: "prefix of every Redis key; give each Proxmox cluster its own"},
		{name: "redis-ca", arg: argFile, field: one(&s.RedisCA, text),
			help: "CA certificate that verifies Redis over TLS"},
		{name: "redis-replicas", arg: "N", def: "0", field: one(&s.RedisReplicas, atLeast(0)),
			help: "Redis replicas that must acknowledge each write"},

		{name: "id-range", arg: "FROM-TO", reach: rule, field: one(&s.IDs.Span, ParseRange),
			help: "VMIDs to offer, both ends included; by default the datacenter's range"},
		{name: "id-exclude", arg: "IDS", reach: rule, field: many(&s.IDs.Exclude, parseSpans),
			help: "VMIDs never to offer, such as 1500,1600-1650"},
		{name: "max-reservations", arg: "N", def: "2000", reach: rule, field: one(&s.MaxReservations, atLeast(1)),
			help: "VMIDs that one caller may have reserved at once"},
		{name: "reuse-after", arg: "DURATION", def: "15m", reach: rule, field: one(&s.ReuseAfter, parseDurationOrNever),
			help: "how long a destroyed guest's VMID is withheld, or \"never\" to forbid using any VMID twice"},
		{name: "reuse-after-failure", arg: "DURATION", def: "24h", reach: rule, field: one(&s.ReuseAfterFailure, parseFailureDuration),
			help: "how long the VMID of a clone or create that failed is withheld"},
		{name: "copies", arg: "STORAGE=N", reach: rule, field: many(&s.Copies, parseCopies),
			help: "pin how many copies may overlap on a storage; 1 is strictly one clone after another"},
		{name: "mode", arg: "MODE", def: "govern", choices: []string{"govern", WatchMode}, reach: rule, field: one(&s.Mode, text),
			help: "whether pvegate acts on calls, or only records them for its report"},
		{name: "queue-wait", arg: "DURATION", def: "2h", reach: rule, field: one(&s.QueueWait, parseDuration),
			help: "longest wait in a queue, after which a job fails"},
		{name: "queue-length", arg: "N", def: "20000", reach: rule, field: one(&s.QueueLength, atLeast(1)),
			help: "most jobs that may wait; more are refused"},
		{name: "guest-wait", arg: "DURATION", def: "10m", reach: rule, field: one(&s.GuestWait, parseDurationOrZero),
			help: "how long a call waits for someone else's work on its guest; 0 turns this off"},
		{name: "node-down-limit", arg: "DURATION", def: "5m", reach: rule, field: one(&s.NodeDownLimit, parseDuration),
			help: "how long a job waits for a node that is down before it fails"},
		{name: "stop-wait", arg: "DURATION", def: "5m", reach: local, field: one(&s.StopWait, parseDurationOrZero),
			help: "how long a lone pvegate that is told to stop goes on serving to finish its work"},
		{name: "history-keep", arg: "DURATION", def: "7d", reach: rule, field: one(&s.HistoryKeep, parseDuration),
			help: "how long ended jobs and refusals are kept"},
		{name: "notify", arg: "URL", secret: true, reach: local, field: many(&s.Notify, parseNotify),
			help: "service that is told of failed jobs and findings"},

		{name: "tls-name", arg: "NAME", field: many(&s.TLS.Names, each(parseCertName)),
			help: "DNS name or address to add to the self-signed certificate"},
		{name: "tls-cert", arg: argFile, field: one(&s.TLS.CertFile, text),
			help: "your own certificate chain in PEM, reloaded when it changes"},
		{name: "tls-key", arg: argFile, field: one(&s.TLS.KeyFile, text),
			help: "private key of that certificate"},
		{name: "acme-domain", arg: "NAME", field: many(&s.TLS.ACME.Domains, each(parseCertName)),
			help: "name to get a certificate for by ACME; setting it accepts the authority's terms"},
		{name: "acme-email", arg: "ADDRESS", field: one(&s.TLS.ACME.Email, parseEmail),
			help: "contact for the ACME account"},
		{name: "acme-directory", arg: "URL", def: "https://acme-v02.api.letsencrypt.org/directory", field: one(&s.TLS.ACME.Directory, parseDirectory),
			help: "the authority's ACME directory"},
		{name: "acme-ca", arg: argFile, field: one(&s.TLS.ACME.CAFile, text),
			help: "root certificate of a private authority, such as step-ca"},
		{name: "acme-challenge", arg: "TYPE", choices: []string{certs.ChallengeTLSALPN, certs.ChallengeHTTP, certs.ChallengeDNS}, field: one(&s.TLS.ACME.Challenge, text),
			help: "how to prove the name, by default through DNS if a provider is set and else through TLS"},
		{name: "acme-http-listen", arg: "ADDR", def: ":80", field: one(&s.TLS.ACME.HTTPListen, parseListen),
			help: "where http-01 challenges are answered"},
		{name: "acme-cloudflare-token", arg: "TOKEN", secret: true, noFlag: true, field: one(&s.TLS.ACME.CloudflareToken, text),
			help: "Cloudflare API token for dns-01, with Zone:Read and DNS:Edit"},
		{name: "acme-dns-hook", arg: "PROGRAM", field: one(&s.TLS.ACME.DNSHook, text),
			help: "program that adds and removes the dns-01 record at any other provider"},
		{name: "acme-dns-resolver", arg: "ADDR", field: many(&s.TLS.ACME.DNSResolvers, each(parseResolver)),
			help: "DNS server that sees the public zone, where the local one does not"},
		{name: "acme-dns-wait", arg: "DURATION", field: one(&s.TLS.ACME.DNSWait, parseDuration),
			help: "wait this long for the dns-01 record to spread, in place of looking it up"},

		{name: "log-level", arg: "LEVEL", def: "info", choices: []string{"debug", "info", "warn", "error"}, reach: local, field: one(&s.LogLevel, zerolog.ParseLevel),
			help: "least severe level to log"},
		{name: "log-format", arg: "FORMAT", def: "auto", choices: []string{"auto", "json", "text"}, field: one(&s.LogFormat, text),
			help: "form of the log, where auto is text on a terminal and JSON elsewhere"},
	}
}

// spellings lists every name that may be set: the table, and each secret's twin.
func spellings() []setting {
	all := new(Settings).table()
	for _, st := range all {
		if st.secret {
			all = append(all, setting{name: st.name + fileSuffix, arg: argFile, help: "file that holds " + st.variable()})
		}
	}
	return all
}

func (st setting) variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(st.name, "-", "_"))
}

func (st setting) usage() string {
	if len(st.choices) == 0 {
		return st.help
	}
	return st.help + ": " + oneOf(st.choices)
}
