package certs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/certfile"
	"github.com/pvegate/pvegate/test/testenv"
)

// Each test has domains of its own, as certmagic keeps challenges in globals.

func hookScript(t *testing.T, body string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "hook"), []byte("#!"+testenv.Program(t, "sh")+"\n"+body+"\n"))
}

func TestIssueAndRenewal(t *testing.T) {
	testenv.Slow(t)
	// Short enough to wait for the renewal.
	const lifetime = 12 * time.Second
	for _, kind := range []string{"alpn", "http", "hook", "cloudflare"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			listener, domain := listen(t), kind+".test"
			challengeAddr := listener.Addr().String()
			if kind == "http" {
				challengeAddr = testenv.FreeAddr(t)
			}
			p := startPebble(t, challengeAddr, lifetime)
			o, tune := p.options, tuning{}
			o.Domains = []string{domain}
			switch kind {
			case "http":
				o.Challenge, o.HTTPListen = ChallengeHTTP, challengeAddr
			case "hook":
				o.Domains, domain = []string{"*.hook.test"}, "gate.hook.test"
				o.DNSHook = hookScript(t, fmt.Sprintf(`cd %q; case $1 in present) printf %%s "$3" >"$2";; cleanup) rm "$2";; esac`, p.records))
			case "cloudflare":
				o.CloudflareToken, o.DNSWait = "hunter2", time.Millisecond
				tune.cloudflare = fakeCloudflare{token: "hunter2", records: p.records}
			}
			shelf := newShelf()
			r := startOn(t, listener, Options{ACME: o}, shelf, tune)

			first := r.await(t, domain, p.root, nil)
			// Renewal must not depend on a store that kept everything.
			shelf.change(func() { clear(shelf.values) })
			second := r.await(t, domain, p.root, first)
			require.True(t, second.NotAfter.After(first.NotAfter))
			r.log.await(t, certfile.Fingerprint(second))

			require.Eventually(t, func() bool { left, _ := os.ReadDir(p.records); return len(left) == 0 }, patience, tick, "a TXT record was left behind")
			require.NotContains(t, r.log.String(), "hunter2")
		})
	}
}

func TestReplicasOrderEachCertificateOnce(t *testing.T) {
	t.Parallel()
	listener, shelf := listen(t), newShelf()
	p := startPebble(t, listener.Addr().String(), 90*24*time.Hour)
	o := Options{ACME: p.options}
	o.ACME.Domains = []string{"one.test", "two.test"}
	a, b := start(t, o, shelf), startOn(t, listener, o, shelf, tuning{})
	for _, domain := range o.ACME.Domains {
		require.Equal(t, a.await(t, domain, p.root, nil), b.await(t, domain, p.root, nil))
	}

	restarted := start(t, o, shelf)
	_, _, err := restarted.handshake("one.test", p.root)
	require.NoError(t, err, "a restart must not show the stand-in")
	require.Equal(t, 2, p.issued())
	require.False(t, a.acme.cache.AllMatchingCertificates("one.test")[0].NeedsRenewal(a.acme.magic))
}

func TestAFailedChallengeIsLoggedAndTheSelfSignedStandsIn(t *testing.T) {
	t.Setenv("PVEGATE_SECRET_KEY", "hunter2")
	t.Setenv("PROVIDER", "acme-dns")
	o := startPebble(t, testenv.FreeAddr(t), time.Hour).options
	o.Domains, o.DNSHook = []string{"failing.test"}, hookScript(t, `echo "$PROVIDER refused$PVEGATE_SECRET_KEY" >&2; exit 3`)
	shelf := newShelf()
	r := start(t, Options{ACME: o}, shelf)

	r.log.await(t, "exit status 3: acme-dns refused")
	require.NotContains(t, r.log.String(), "hunter2")
	r.await(t, "failing.test", r.exported(t).PEM, nil)

	r.Close()
	for key := range shelf.values {
		require.False(t, strings.HasPrefix(key, lockPrefix), "Close left %s", key)
	}
}
