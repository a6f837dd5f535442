package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/rs/zerolog"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/internal/store"
)

// Options says where a shared store is.
type Options struct {
	// URL has one of these forms. With rediss in place of redis it uses TLS.
	//
	//	redis://[user:password@]host[:port][/db]
	//	unix://[user:password@]/path[?db=N]
	//	redis+sentinel://[user:password@]host[:port],.../name[/db][?sentinel_username=U&sentinel_password=P]
	//	redis+cluster://[user:password@]host[:port],...
	URL string
	// Prefix keeps apart the stores on one server: every key starts with "{Prefix}:". The default is "pvegate".
	Prefix string
	// CAFile has the authorities that TLS trusts in place of the system's.
	CAFile string
	// Replicas is how many of Redis's replicas must acknowledge each commit. A commit is then
	// lost only if a server without it is promoted, or the primary restarts without it. With none,
	// a primary that is cut off takes commits, all later lost, for as long as pvegate can reach it;
	// Redis's min-replicas-to-write only shortens that time.
	Replicas int
	Keep     store.Retention
	Log      zerolog.Logger
}

// go-redis has one logger for the process, which writes to stderr. What matters comes back as errors too.
var silenceClient = sync.OnceFunc(logging.Disable)

// Open connects to Redis, and fails if it does not answer. From then on the store reconnects by itself.
func Open(ctx context.Context, o Options) (store.Backend, error) {
	silenceClient()
	address, err := parseURL(o.URL)
	if err != nil {
		return nil, fmt.Errorf("--redis-url: %w", err)
	}
	if strings.ContainsAny(o.Prefix, "{}") {
		return nil, errors.New("the Redis prefix must not contain { or }")
	}
	tlsConfig, err := tlsConfigFor(address.tls, o.CAFile)
	if err != nil {
		return nil, err
	}
	s := &backend{
		client:   newClient(address, tlsConfig),
		address:  address,
		name:     rand.Text()[:10],
		keys:     keyNames(cmp.Or(o.Prefix, "pvegate")),
		replicas: o.Replicas,
		keep:     o.Keep,
	}
	checkCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// One key only: before a login, Redis answers a long command with a protocol error and not with NOAUTH.
	if err := checkScript.Run(checkCtx, s.client, s.keys[:1], store.Format).Err(); err != nil {
		s.Close()
		return nil, s.explain(err)
	}
	s.warnOfRisks(ctx, o.Log)
	return s, nil
}

func tlsConfigFor(wanted bool, caFile string) (*tls.Config, error) {
	if !wanted {
		if caFile != "" {
			return nil, errors.New("a Redis CA file is set but --redis-url does not use TLS: start it with rediss")
		}
		return nil, nil
	}
	roots, err := certfile.Roots("--redis-ca", caFile, "give the authority that signed Redis's certificate")
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}, err
}

func newClient(a address, tlsConfig *tls.Config) redis.UniversalClient {
	// One try ends before its call does, or go-redis would blame the caller and keep a hung server.
	const tryTimeout = callTimeout * 3 / 4
	o := a.UniversalOptions
	o.TLSConfig, o.Protocol, o.DisableIdentity = tlsConfig, 2, true
	o.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	o.ContextTimeoutEnabled, o.DialerRetries = true, 1
	o.DialTimeout, o.ReadTimeout, o.WriteTimeout = tryTimeout, tryTimeout, tryTimeout
	switch {
	case o.MasterName != "":
		return redis.NewFailoverClient(o.Failover())
	case o.IsClusterMode:
		cluster := o.Cluster()
		// A hung primary gives no error that would prompt a reload.
		cluster.ClusterStateReloadInterval = 2 * time.Second
		// The policies need the COMMAND command, and all keys are in one slot anyway.
		cluster.DisableRoutingPolicies = true
		return redis.NewClusterClient(cluster)
	}
	simple := o.Simple()
	if a.socket {
		simple.Network = "unix"
	}
	return redis.NewClient(simple)
}

// info returns the primary's INFO, by section and field.
func (s *backend) info(ctx context.Context) (map[string]map[string]string, error) {
	primary, err := s.primary(ctx)
	if err != nil {
		return nil, err
	}
	cmd := redis.NewInfoCmd(ctx, "info")
	err = primary.Process(ctx, cmd)
	return cmd.Val(), err
}

func (s *backend) warnOfRisks(ctx context.Context, log zerolog.Logger) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	info, err := s.info(ctx)
	if err != nil {
		log.Info().Err(s.explain(err)).Msg("cannot check Redis's eviction and persistence settings")
		return
	}
	// The volatile policies evict only keys that expire, and the store has none.
	if policy := info["Memory"]["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") {
		log.Warn().Str("policy", policy).Msg("Redis may evict reservations and jobs: set maxmemory-policy to noeviction")
	}
	if info["Persistence"]["aof_enabled"] == "0" {
		log.Warn().Msg("Redis will lose recent reservations and jobs when it restarts: set appendonly to yes")
	}
}

// redactedError is an error whose text has no password.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }

func (s *backend) explain(err error) error {
	text := strings.Join(strings.Fields(s.address.redact(err.Error())), " ")
	var unverified *tls.CertificateVerificationError
	switch _, found, newer := strings.Cut(text, "PVEGATEFORMAT "); {
	case newer:
		text = store.NewerFormat(found).Error()
	case errors.Is(err, context.DeadlineExceeded):
		text = "no answer in time"
	case errors.As(err, &unverified):
		text += ": give its authority as the Redis CA file"
	case strings.Contains(text, "WRONGPASS"), strings.Contains(text, "NOAUTH"):
		text += " (check the user and password in --redis-url)"
	case strings.HasPrefix(text, "MOVED ") && !s.address.IsClusterMode:
		text = "it is a cluster: start --redis-url with redis+cluster://"
	}
	return &redactedError{"Redis at " + strings.Join(s.address.Addrs, ",") + ": " + text, err}
}
