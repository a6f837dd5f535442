package config

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/limits"
)

func upstreams(s Settings) []string {
	var urls []string
	for _, u := range s.Upstreams {
		urls = append(urls, u.String())
	}
	return urls
}

func TestUpstreamsAsPeopleTypeThem(t *testing.T) {
	for want, typed := range map[string][]string{
		"https://pve1:8006": {"pve1", "PVE1:8006", "pve1/", "HTTPS://pve1", "https://pve1:8006/", "https://pve1:8006/api2/json",
			"pve1/api2/json/", "https://pve1:8006/#v1:0:18:4:::::::", "pve1, pve1:8006,"},
		"https://192.0.2.1:443":         {"192.0.2.1:443", "https://192.0.2.1:443/api2/json"},
		"https://[2001:db8::1]:8006":    {"2001:db8::1", "[2001:DB8:0::1]", "[2001:db8::1]:8006", "https://[2001:db8::1]/api2/json"},
		"https://[fe80::1%25eth0]:8006": {"fe80::1%eth0", "https://[fe80::1%25eth0]:8006"},
		"https://a:8006 https://b:8006": {"a,b", "a b", "a; b", `a, "b"`},
	} {
		for _, value := range typed {
			require.Equal(t, strings.Fields(want), upstreams(mustLoad(t, "PVEGATE_UPSTREAM="+value)), value)
		}
	}
}

func TestFingerprintsAsPeoplePasteThem(t *testing.T) {
	sum := sha256.Sum256(nil)
	spaced := fmt.Sprintf("% X", sum)
	colons := strings.ReplaceAll(spaced, " ", ":")
	for _, value := range []string{colons, strings.ToLower(colons), spaced, fmt.Sprintf("%x", sum), "sha256 Fingerprint=" + colons, "SHA256:" + colons} {
		require.Equal(t, [][32]byte{sum, sum}, mustLoad(t, "PVEGATE_UPSTREAM_FINGERPRINT="+value+" "+value).UpstreamFingerprints, value)
	}
}

func TestOtherValuesAsPeopleTypeThem(t *testing.T) {
	s := mustLoad(t, "--listen=8007", "--admin-listen=[::1]:0", "--id-range=1000 – 1999", "--id-exclude=1500, 1600 - 1650",
		"--copies=local-lvm = 2", "--copies=ceph=1", "--trusted-proxy=10.0.0.7/8,::1", "--tls-name=Gate.Example.,[::1]",
		"--acme-dns-resolver=192.0.2.53", "PVEGATE_UPSTREAM_INSECURE=Yes", "--log-format=JSON", "--queue-wait=1h 30m", "--guest-wait=0")
	require.Zero(t, s.GuestWait)
	require.Equal(t, ":8007", s.Listen)
	require.Equal(t, "[::1]:0", s.AdminListen)
	require.Equal(t, limits.Range{Span: limits.Span{From: 1000, To: 1999}, Exclude: []limits.Span{{From: 1500, To: 1500}, {From: 1600, To: 1650}}}, s.IDs)
	require.Equal(t, map[string]int{"local-lvm": 2, "ceph": 1}, s.Copies)
	require.Equal(t, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")}, s.TrustedProxies)
	require.Equal(t, []string{"gate.example", "::1"}, s.TLS.Names)
	require.Equal(t, []string{"192.0.2.53:53"}, s.TLS.ACME.DNSResolvers)
	require.True(t, s.UpstreamInsecure)
	require.Equal(t, "json", s.LogFormat)
	require.Equal(t, 90.0, s.QueueWait.Minutes())
}

func TestBadValuesNameTheSettingAndTheFix(t *testing.T) {
	for flag, want := range map[string]string{
		"--upstream=http://pve1:8006":    "start it with https://",
		"--upstream=pve1/proxmox":        "use https://pve1:8006",
		"--upstream=pve1:80060":          "is not an address",
		"--upstream=192.168.1.300":       "is not an address",
		"--upstream=https://":            "is not an address",
		"--upstream=https//pve1":         "--upstream",
		"--upstream-fingerprint=AB:CD":   "64 hex digits",
		"--upstream-insecure=maybe":      "true or false",
		"--listen=0.0.0.0":               "an address with a port",
		"--real-ip-header=authorization": "X-Forwarded-For",
		"--trusted-proxy=haproxy":        "192.0.2.0/24",
		"--redis-url=redis:6379":         "redis://host:6379",
		"--redis-prefix={a}":             "use letters",
		"--id-range=1000":                "give both ends",
		"--id-range=2000-1000":           "backwards",
		"--id-range=1-1000":              "stay within 100-",
		"--id-exclude=1,500":             "stay within 100-",
		"--copies=local=0":               "local-lvm=2",
		"--copies=a=1,a=2":               "keep one",
		"--queue-length=20,000":          "digits only",
		"--queue-wait=0":                 "above zero",
		"--guest-wait=-1s":               "or write 0",
		"--guest-wait=30":                "give a unit",
		"--queue-wait=-1s":               "above zero",
		"--tls-name=https://gate":        "no scheme or port",
		"--acme-directory=http://ca":     "HTTPS URL",
		"--acme-email=ops":               "ops@example.com",
		"--log-level=loud\nx":            "debug, info, warn or error",
	} {
		_, err := load(t, flag)
		require.ErrorContains(t, err, want, flag)
		name, _, _ := strings.Cut(flag, "=")
		require.True(t, strings.HasPrefix(err.Error(), name+": "), err)
		require.NotContains(t, err.Error(), "\n")
	}
}
