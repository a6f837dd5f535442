package redis

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestParseRedisURL(t *testing.T) {
	type options = redis.UniversalOptions
	for raw, want := range map[string]address{
		"redis://host":                  {UniversalOptions: options{Addrs: []string{"host:6379"}}},
		"rediss://u:p%2F@w@[::1]:7/2":   {tls: true, UniversalOptions: options{Addrs: []string{"[::1]:7"}, DB: 2, Username: "u", Password: "p/@w"}},
		"unix://:p@/run/r.sock?db=4":    {socket: true, UniversalOptions: options{Addrs: []string{"/run/r.sock"}, DB: 4, Password: "p"}},
		"rediss+cluster://:p@a,[::1]:7": {tls: true, UniversalOptions: options{IsClusterMode: true, Addrs: []string{"a:6379", "[::1]:7"}, Password: "p"}},
		"redis+sentinel://u:p@a:1,b/main/5?sentinel_username=s&sentinel_password=w": {UniversalOptions: options{
			Addrs: []string{"a:1", "b:26379"}, MasterName: "main", DB: 5,
			Username: "u", Password: "p", SentinelUsername: "s", SentinelPassword: "w",
		}},
	} {
		got, err := parseURL(raw)
		require.NoError(t, err, raw)
		require.Equal(t, want, got)
	}
}

func TestBadRedisURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, raw := range []string{
		"", "secret", "http://:secret@host", "redis://", "redis://secret@host", "redis://:secret", "redis://u:secret%zz@host",
		"redis://u:1/secret@host", "redis://u:1?secret@host", "redis://u:1#secret@host", "redis://host/secret",
		"redis://host:99999", "redis://a,b", "redis://host?password=secret", "redis+sentinel://:secret@host",
		"redis+cluster://:secret@host/1", "redis+cluster://a,,b", "unix://:secret@host/path", "unix://",
	} {
		_, err := parseURL(raw)
		require.Error(t, err, raw)
		require.NotContains(t, err.Error(), "secret", raw)
	}
}

func TestOpenRedisNamesTheFault(t *testing.T) {
	locked := testenv.Redis(t, "--requirepass", "right")
	// This one quotes the password back, as the argument of an unknown command.
	echoing := testenv.Redis(t, "--rename-command", "hello", "", "--rename-command", "auth", "")
	stopped := testenv.Redis(t)
	secure := tlsRedis(t)
	stopped.Stop()
	for cause, o := range map[string]Options{
		"check the user and password": {URL: "redis://:secret@" + locked.Addr},
		"NOAUTH":                      {URL: locked.URL},
		"unknown command":             {URL: "redis://:secret@" + echoing.Addr},
		"connection refused":          {URL: "redis://:secret@" + stopped.Addr},
		"give its authority":          {URL: secure.URL, CAFile: testenv.NewCertificate(t).CertFile},
		"does not use TLS":            {URL: locked.URL, CAFile: secure.CAFile},
		"no PEM certificate":          {URL: secure.URL, CAFile: "url.go"},
		"holds PEM text":              {URL: secure.URL, CAFile: "-----BEGIN PRIVATE KEY-----\nsecret"},
		"must not contain {":          {URL: locked.URL, Prefix: "a}b"},
	} {
		_, err := Open(t.Context(), o)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "secret")
		require.NotContains(t, err.Error(), "\n")
	}
}
