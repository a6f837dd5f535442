// Package config reads pvegate's settings from flags, PVEGATE_* variables and a
// YAML file, in that order of precedence. One table describes all three.
package config

import (
	"errors"
	"net/netip"
	"net/url"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/certs"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/upstream"
)

// Settings are the checked values of everything in the table. They hold
// secrets, so never log them whole.
type Settings struct {
	// Upstreams all have the form https://host:port.
	Upstreams              []*url.URL
	UpstreamCA             string
	UpstreamFingerprints   [][32]byte
	UpstreamInsecure       bool
	UpstreamTrustFirstSeen bool
	UpstreamSameCluster    []string

	Listen string
	// ListenGiven says that Listen is not just the default.
	ListenGiven    bool
	AdminListen    string
	RealIPHeader   string
	TrustedProxies []netip.Prefix
	TLS            certs.Options

	DataDir       string
	RedisURL      string
	RedisPrefix   string
	RedisCA       string
	RedisReplicas int

	IDs limits.Range
	// ReuseAfter may be Never.
	ReuseAfter, ReuseAfterFailure time.Duration
	// Callers is keyed by user (a@pve) or token (a@pve!t). The members of a team each have its entry.
	Callers map[string]Caller
	// Copies pins the copy cap, by storage name.
	Copies          map[string]int
	QueueWait       time.Duration
	QueueLength     int
	MaxReservations int
	NodeDownLimit   time.Duration
	// Mode is "govern" or WatchMode.
	Mode string
	// GuestWait is 0 if calls do not wait for a guest that someone else has locked.
	GuestWait   time.Duration
	StopWait    time.Duration
	HistoryKeep time.Duration
	Notify      []string

	LogLevel  zerolog.Level
	LogFormat string

	secretKey string
	variables []string
}

// RequireUpstream is for the commands that talk to Proxmox.
func (s Settings) RequireUpstream() error {
	if len(s.Upstreams) == 0 {
		return errors.New("no Proxmox address: set --upstream or PVEGATE_UPSTREAM, for example https://pve1:8006")
	}
	return nil
}

// ForPool returns how to reach and verify Proxmox.
func (s Settings) ForPool(log zerolog.Logger) upstream.Options {
	o := upstream.Options{URLs: s.Upstreams, CAFile: s.UpstreamCA, Fingerprints: s.UpstreamFingerprints, Insecure: s.UpstreamInsecure,
		RealIPHeader: s.RealIPHeader, Log: log}
	if s.UpstreamTrustFirstSeen {
		o.FirstSeen = &upstream.FirstSeen{Dir: filepath.Join(s.DataDir, "upstreams")}
	}
	return o
}

// validate reports settings that are each valid but contradict each other.
func (s Settings) validate() error {
	ca, pinned := s.UpstreamCA != "", len(s.UpstreamFingerprints) > 0
	if ca && pinned || s.UpstreamInsecure && (ca || pinned) {
		return errors.New("--upstream-ca, --upstream-fingerprint and --upstream-insecure each choose how Proxmox is verified: set only one")
	}
	if s.RedisURL == "" && (s.RedisCA != "" || s.RedisReplicas > 0) {
		return errors.New("--redis-ca and --redis-replicas do nothing on the embedded store: set --redis-url, or remove them")
	}
	if err := validateIDs(s.IDs); err != nil {
		return err
	}
	return s.TLS.Validate()
}

// WatchMode is the Mode in which pvegate only records.
const WatchMode = "watch"
