package released

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/config"
)

const (
	digits = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
	colons = "00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF:00:11:22:33:44:55:66:77:88:99:AA:BB:CC:DD:EE:FF"
	key    = "0123456789abcdef0123456789abcdef"
)

// spellings maps a value to the ways in which it may be written. The empty one leaves the setting unset.
type spellings map[string][]string

var (
	switches  = spellings{"true": {"true", "TRUE", "yes", "Yes", "on", "1"}, "false": {"", "false", "no", "off", "Off", "0"}}
	files     = spellings{"/etc/a.pem": {"/etc/a.pem", " /etc/a.pem "}, "/home/a/b.pem": {"~/b.pem"}}
	durations = []string{"90s", "90 s", "90S", "1m30s", "1m 30s", "1.5m"}
	certNames = spellings{
		"[a.example.com]": {"a.example.com", "A.Example.com."}, "[xn--bcher-kva.example]": {"bücher.example"},
		"[*.example.com]": {"*.example.com"}, "[192.0.2.1 2001:db8::1]": {"192.0.2.1,[2001:DB8::1]"},
	}

	withRedis = []string{"PVEGATE_REDIS_URL=redis://127.0.0.1"}
	withACME  = []string{"PVEGATE_ACME_DOMAIN=example.com"}
	withDNS   = []string{"PVEGATE_ACME_DOMAIN=example.com", "PVEGATE_ACME_DNS_HOOK=/bin/hook"}
)

// releasedSettings lists every setting. Each is a flag, a variable and a key of the config file.
var releasedSettings = []struct {
	name   string
	noFlag bool
	// needs has the variables without which the setting is refused.
	needs     []string
	spellings spellings
}{
	{name: "upstream", spellings: spellings{
		"[https://pve1:8006]": {
			"pve1", "PVE1", "pve1:8006", "https://pve1", "HTTPS://pve1:8006/", "https://pve1:8006/api2/json", "https://pve1:8006/api2/json/",
			"https://pve1:8006/api2/extjs", "https://pve1:8006/api2", "https://pve1:8006/#v1:0:18:4", "pve1,https://pve1:8006",
		},
		"[https://pve1:443]":                    {"https://pve1:443"},
		"[https://[2001:db8::10]:8006]":         {"2001:db8::10", "[2001:db8::10]", "https://[2001:DB8::10]:8006"},
		"[https://[fe80::1%25eth0]:8006]":       {"fe80::1%eth0", "https://[fe80::1%25eth0]:8006"},
		"[https://pve1:8006 https://pve2:8006]": {"pve1,pve2", "pve1 pve2", "pve1; pve2", "pve1, pve2,", `pve1,"pve2"`},
	}},
	{name: "upstream-ca", spellings: files},
	{name: "upstream-fingerprint", spellings: spellings{
		"[" + digits + "]": {
			digits, colons, strings.ReplaceAll(colons, ":", " "), "sha256:" + digits, "SHA-256=" + colons, "sha256 Fingerprint=" + colons,
		},
		"[" + digits + " " + digits + "]": {digits + "," + colons},
	}},
	{name: "upstream-trust-first-seen", spellings: switches},
	{name: "upstream-insecure", spellings: switches},
	{name: "listen", spellings: spellings{
		":8006": {"", "8006", ":8006", "*:8006"}, "127.0.0.1:0": {"127.0.0.1:0"}, "[::1]:443": {"[::1]:443"}, "localhost:1": {"LocalHost:1"},
	}},
	{name: "admin-listen", spellings: spellings{"127.0.0.1:9806": {""}, ":9806": {"9806", ":9806", "*:9806"}}},
	{name: "real-ip-header", spellings: spellings{"X-Forwarded-For": {""}, "X-Real-IP": {"X-Real-IP"}}},
	{name: "trusted-proxy", spellings: spellings{
		"[192.0.2.5/32]": {"192.0.2.5", "::ffff:192.0.2.5"}, "[192.0.2.0/24 2001:db8::1/128]": {"192.0.2.7/24, [2001:db8::1]"},
	}},
	{name: "data-dir", spellings: spellings{"/srv/gate": {"/srv/gate"}, "/home/a/gate": {"~/gate"}}},
	{name: "secret-key", noFlag: true, spellings: spellings{key: {key}}},
	{name: "redis-url", spellings: spellings{
		"redis://a:6379/1": {"redis://a:6379/1", "REDIS://a:6379/1"}, "rediss://u:p@a": {"rediss://u:p@a"}, "unix:///run/r.sock": {"unix:///run/r.sock"},
		"redis+sentinel://a,b/main": {"redis+sentinel://a,b/main"}, "rediss+sentinel://a,b/main": {"rediss+sentinel://a,b/main"},
		"redis+cluster://a,b": {"redis+cluster://a,b"}, "rediss+cluster://a,b": {"rediss+cluster://a,b"},
	}},
	{name: "redis-prefix", spellings: spellings{"pvegate": {""}, "a.b:c/d_e-1": {"a.b:c/d_e-1"}}},
	{name: "redis-ca", needs: withRedis, spellings: files},
	{name: "redis-replicas", needs: withRedis, spellings: spellings{"0": {"", "0"}, "2": {"2"}}},
	{name: "id-range", spellings: spellings{
		"{1000 1999}": {"1000-1999", "1000 - 1999", "1000..1999", "1000–1999", "1000—1999"}, "{100 999999999}": {"100-999999999"},
	}},
	{name: "id-exclude", spellings: spellings{"[{1500 1500} {1600 1650}]": {"1500,1600-1650", "1500 1600 - 1650", "1500;1600..1650"}}},
	{name: "max-reservations", spellings: spellings{"2000": {""}, "10": {"10", "010", "+10"}}},
	{name: "copies", spellings: spellings{"map[ceph:4 local-lvm:1]": {"local-lvm=1,ceph=4", "local-lvm = 1 ceph=4", "ceph=4;local-lvm=1;ceph=4"}}},
	{name: "queue-wait", spellings: spellings{"2h0m0s": {""}, "1m30s": durations}},
	{name: "queue-length", spellings: spellings{"20000": {""}, "1": {"1"}}},
	{name: "node-down-limit", spellings: spellings{"5m0s": {""}, "1m30s": durations}},
	{name: "tls-name", spellings: certNames},
	{name: "tls-cert", needs: []string{"PVEGATE_TLS_KEY=/etc/key.pem"}, spellings: files},
	{name: "tls-key", needs: []string{"PVEGATE_TLS_CERT=/etc/cert.pem"}, spellings: files},
	{name: "acme-domain", needs: []string{"PVEGATE_ACME_DNS_HOOK=/bin/hook"}, spellings: certNames},
	{name: "acme-email", spellings: spellings{"ops@example.com": {"ops@example.com", "mailto:ops@example.com", "Ops <ops@example.com>"}}},
	{name: "acme-directory", spellings: spellings{
		"https://acme-v02.api.letsencrypt.org/directory": {""}, "https://ca.example.com/acme": {"https://ca.example.com/acme"},
	}},
	{name: "acme-ca", spellings: files},
	{name: "acme-challenge", needs: withACME, spellings: spellings{"tls-alpn-01": {"tls-alpn-01"}, "http-01": {"http-01", "HTTP-01"}}},
	{name: "acme-challenge", needs: withDNS, spellings: spellings{"dns-01": {"dns-01"}}},
	{name: "acme-http-listen", spellings: spellings{":80": {""}, ":8080": {"8080", "*:8080"}}},
	{name: "acme-cloudflare-token", noFlag: true, needs: withACME, spellings: spellings{"made-up": {"made-up"}}},
	{name: "acme-dns-hook", needs: withACME, spellings: spellings{"/bin/hook": {"/bin/hook"}, "hook": {"hook"}}},
	{name: "acme-dns-resolver", spellings: spellings{"[192.0.2.53:53 [2001:db8::1]:5353]": {"192.0.2.53,[2001:db8::1]:5353"}}},
	{name: "acme-dns-wait", spellings: spellings{"0s": {""}, "1m30s": durations}},
	{name: "log-level", spellings: spellings{"info": {"", "info"}, "debug": {"debug", "DEBUG"}, "warn": {"warn"}, "error": {"error"}}},
	{name: "log-format", spellings: spellings{"auto": {"", "auto"}, "json": {"json", "JSON"}, "text": {"text"}}},
}

// releasedFiles has what only a config file can say. DIR is the file's directory, which has the file "secret".
var releasedFiles = []struct{ yaml, setting, want string }{
	{"upstream: [pve1, pve2]", "upstream", "[https://pve1:8006 https://pve2:8006]"},
	{"upstream:\n  - pve1\n  - pve2", "upstream", "[https://pve1:8006 https://pve2:8006]"},
	{"---\nlisten: 443\n---\n", "listen", ":443"},
	{"listen:", "listen", ":8006"},
	{"listen: null", "listen", ":8006"},
	{"# nothing", "listen", ":8006"},
	{"upstream-insecure: yes", "upstream-insecure", "true"},
	{"upstream-fingerprint: " + strings.Repeat("01", 32), "upstream-fingerprint", "[" + strings.Repeat("01", 32) + "]"},
	{"upstream-ca: ca.pem", "upstream-ca", "DIR/ca.pem"},
	{"secret-key-file: secret", "secret-key", key},
	{"queue-length: 010", "queue-length", "10"},
	{"id-exclude: [1500, 1600-1650]", "id-exclude", "[{1500 1500} {1600 1650}]"},
	{"copies: {local-lvm: 1, ceph: 4}", "copies", "map[ceph:4 local-lvm:1]"},
	{"copies: [local-lvm=1, ceph=4]", "copies", "map[ceph:4 local-lvm:1]"},
	{"queue-wait: &wait 90s\nnode-down-limit: *wait", "node-down-limit", "1m30s"},
	{"callers:\n  a@pve:\n    id-range: 1000..1999\n    id-exclude: [1500, 1600-1650]", "callers", `a@pve {1000 1999} [{1500 1500} {1600 1650}] "" 0s`},
	{"callers:\n  a@pve!t:\n    answer: HOLD", "callers", `a@pve!t {0 0} [] "hold" 0s`},
	{"callers:\n  a@pve!t: {answer: task, answer-after: 2 s}", "callers", `a@pve!t {0 0} [] "task" 2s`},
	{"callers:\n  a@pve:", "callers", `a@pve {0 0} [] "" 0s`},
}

// valueOf is the one place that knows where each setting ends up.
func valueOf(t *testing.T, s config.Settings, name string) string {
	if name == "secret-key" {
		secret, err := s.ExistingSecret()
		require.NoError(t, err)
		return secret
	}
	var callers string
	for caller, c := range s.Callers {
		callers += fmt.Sprintf("%s %d %d %q %s", caller, c.IDs.Span, c.IDs.Exclude, c.Answer, c.AnswerAfter)
	}
	acme := s.TLS.ACME
	return map[string]string{
		"upstream": fmt.Sprint(s.Upstreams), "upstream-ca": s.UpstreamCA, "upstream-fingerprint": fmt.Sprintf("%x", s.UpstreamFingerprints),
		"upstream-trust-first-seen": fmt.Sprint(s.UpstreamTrustFirstSeen), "upstream-insecure": fmt.Sprint(s.UpstreamInsecure),
		"listen": s.Listen, "admin-listen": s.AdminListen, "real-ip-header": s.RealIPHeader, "trusted-proxy": fmt.Sprint(s.TrustedProxies),
		"data-dir": s.DataDir, "redis-url": s.RedisURL, "redis-prefix": s.RedisPrefix, "redis-ca": s.RedisCA, "redis-replicas": fmt.Sprint(s.RedisReplicas),
		"id-range": fmt.Sprintf("%d", s.IDs.Span), "id-exclude": fmt.Sprintf("%d", s.IDs.Exclude), "max-reservations": fmt.Sprint(s.MaxReservations),
		"copies": fmt.Sprint(s.Copies), "queue-wait": s.QueueWait.String(), "queue-length": fmt.Sprint(s.QueueLength),
		"node-down-limit": s.NodeDownLimit.String(), "tls-name": fmt.Sprint(s.TLS.Names), "tls-cert": s.TLS.CertFile, "tls-key": s.TLS.KeyFile,
		"acme-domain": fmt.Sprint(acme.Domains), "acme-email": acme.Email, "acme-directory": acme.Directory, "acme-ca": acme.CAFile,
		"acme-challenge": acme.Challenge, "acme-http-listen": acme.HTTPListen, "acme-cloudflare-token": acme.CloudflareToken,
		"acme-dns-hook": acme.DNSHook, "acme-dns-resolver": fmt.Sprint(acme.DNSResolvers), "acme-dns-wait": acme.DNSWait.String(),
		"log-level": s.LogLevel.String(), "log-format": s.LogFormat, "callers": callers,
	}[name]
}

func loadSetting(t *testing.T, name string, env []string, args ...string) string {
	t.Helper()
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddFlags(flags)
	require.NoError(t, flags.Parse(args))
	settings, err := config.Load(flags, append([]string{"HOME=/home/a"}, env...))
	require.NoError(t, err, "%q %q", env, args)
	return valueOf(t, settings, name)
}

func writeFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func variable(name string) string {
	return "PVEGATE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func TestEverySpellingOfASettingKeepsItsValue(t *testing.T) {
	for _, st := range releasedSettings {
		t.Run(st.name, func(t *testing.T) {
			dir := t.TempDir()
			for want, written := range st.spellings {
				for _, text := range written {
					if !st.noFlag {
						require.Equal(t, want, loadSetting(t, st.name, st.needs, "--"+st.name+"="+text), "flag %q", text)
					}
					for _, quotes := range []string{"%s", `"%s"`, "'%s'", "“%s”", "‘%s’", " %s\r"} {
						pair := variable(st.name) + "=" + fmt.Sprintf(quotes, text)
						require.Equal(t, want, loadSetting(t, st.name, append([]string{pair}, st.needs...)), pair)
					}
					file := writeFile(t, dir, "pvegate.yaml", fmt.Sprintf("%s: %q", st.name, text))
					require.Equal(t, want, loadSetting(t, st.name, st.needs, "--config", file), "key %q", text)
				}
			}
		})
	}
}

func TestEveryFormOfTheConfigFileKeepsItsValue(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, dir, "secret", key)
	for _, f := range releasedFiles {
		env := []string{"PVEGATE_CONFIG=" + writeFile(t, dir, "pvegate.yaml", f.yaml)}
		require.Equal(t, strings.ReplaceAll(f.want, "DIR", dir), loadSetting(t, f.setting, env), f.yaml)
	}
}

func TestEverySecretMayComeFromAFile(t *testing.T) {
	dir := t.TempDir()
	for name, secret := range map[string]string{"secret-key": key, "redis-url": "redis://u:p@a", "acme-cloudflare-token": "made-up"} {
		path := writeFile(t, dir, "secret", "\ufeff"+secret+"\r\n")
		require.Equal(t, secret, loadSetting(t, name, withACME, "--"+name+"-file", path))
		require.Equal(t, secret, loadSetting(t, name, append([]string{variable(name) + "_FILE=" + path}, withACME...)))
		require.Equal(t, secret, loadSetting(t, name, withACME, "--config", writeFile(t, dir, "pvegate.yaml", name+"-file: secret")))
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	// Kubernetes sets PVEGATE_PORT for a Service named pvegate.
	env := []string{"PVEGATE_CONFIG=" + writeFile(t, t.TempDir(), "pvegate.yaml", "upstream: file"), "PVEGATE_PORT=tcp://192.0.2.1:8006"}
	require.Equal(t, "[https://file:8006]", loadSetting(t, "upstream", env))
	env = append(env, "PVEGATE_UPSTREAM=variable")
	require.Equal(t, "[https://variable:8006]", loadSetting(t, "upstream", env))
	require.Equal(t, "[https://a:8006 https://b:8006]", loadSetting(t, "upstream", env, "--upstream", "a", "--upstream", "b"))
	require.Equal(t, "true", loadSetting(t, "upstream-insecure", env, "--upstream-insecure"))
}
