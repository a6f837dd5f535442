package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/pvegate/pvegate/internal/core/limits"
)

// load takes flags and NAME=value variables in one list.
func load(t *testing.T, words ...string) (Settings, error) {
	t.Helper()
	var args, environ []string
	for _, word := range words {
		if strings.HasPrefix(word, "--") {
			args = append(args, word)
		} else {
			environ = append(environ, word)
		}
	}
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	AddFlags(flags)
	require.NoError(t, flags.Parse(args))
	return Load(flags, environ)
}

func mustLoad(t *testing.T, words ...string) Settings {
	t.Helper()
	s, err := load(t, words...)
	require.NoError(t, err)
	return s
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pvegate.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestDefaults(t *testing.T) {
	s := mustLoad(t)
	require.Equal(t, ":8006", s.Listen)
	require.Equal(t, "127.0.0.1:9806", s.AdminListen)
	require.Equal(t, "pvegate", s.RedisPrefix)
	require.Equal(t, "X-Forwarded-For", s.RealIPHeader)
	require.Equal(t, zerolog.InfoLevel, s.LogLevel)
	require.Equal(t, 2*time.Hour, s.QueueWait)
	require.Equal(t, 5*time.Minute, s.NodeDownLimit)
	require.Equal(t, 10*time.Minute, s.GuestWait)
	require.Equal(t, 20000, s.QueueLength)
	require.Equal(t, 2000, s.MaxReservations)
	require.Equal(t, s.DataDir, s.TLS.ExportDir)
	require.ErrorContains(t, s.RequireUpstream(), "set --upstream or PVEGATE_UPSTREAM")
	require.NoError(t, mustLoad(t, "--upstream=pve1").RequireUpstream())
}

func TestDataDirDependsOnTheUser(t *testing.T) {
	home := map[string]string{"HOME": "/home/a"}
	require.Equal(t, "/var/lib/pvegate", defaultDataDir(home, "linux", 0))
	require.Equal(t, "/var/lib/pvegate", defaultDataDir(nil, "linux", 1000))
	require.Equal(t, "/home/a/.local/state/pvegate", defaultDataDir(home, "linux", 1000))
	require.Equal(t, "/home/a/Library/Application Support/pvegate", defaultDataDir(home, "darwin", 501))
	home["XDG_STATE_HOME"] = "/state"
	require.Equal(t, "/state/pvegate", defaultDataDir(home, "linux", 1000))
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	file := write(t, "listen: :1\nadmin-listen: :1\nqueue-length: 1\nupstream: [a, b]\nupstream-insecure: true\n")
	s := mustLoad(t, "PVEGATE_CONFIG="+file, "PVEGATE_LISTEN=:2", "PVEGATE_ADMIN_LISTEN=:2", "PVEGATE_QUEUE_LENGTH=",
		"--listen=:3", "--upstream=c", "--upstream=d", "--upstream-insecure=false")
	require.Equal(t, ":3", s.Listen)
	require.Equal(t, ":2", s.AdminListen)
	require.Equal(t, 1, s.QueueLength)
	require.Equal(t, []string{"https://c:8006", "https://d:8006"}, upstreams(s))
	require.False(t, s.UpstreamInsecure)
}

func TestVariablesMayBeQuotedPaddedOrEmpty(t *testing.T) {
	for _, value := range []string{`:9`, ` :9 `, `":9"`, `' :9'`, ":9\r", "\":9\"\r", "“:9”"} {
		require.Equal(t, ":9", mustLoad(t, "PVEGATE_LISTEN="+value).Listen, value)
	}
	for _, value := range []string{``, ` `, `""`, `''`, "\r"} {
		require.Equal(t, ":8006", mustLoad(t, "PVEGATE_LISTEN="+value).Listen, value)
	}
}

func TestOtherProgramsVariablesAreLeftAloneButTyposAreNot(t *testing.T) {
	require.Equal(t, mustLoad(t), mustLoad(t, "PVEGATE_PORT=tcp://10.0.0.1:8006", "PVEGATE_SERVICE_HOST=10.0.0.1",
		"PVEGATE_PORT_8006_TCP_ADDR=10.0.0.1", "PVEGATE_REDIS_PORT=tcp://10.0.0.2:6379", "PVEGATE_REDIS_SERVICE_HOST=10.0.0.2",
		"PVEGATE_ADMIN_PORT=tcp://10.0.0.3:9806", "PVEGATE_TOKEN=t", "PVEGATE_URL=u", "PVEGATE_TEST_TOFU=tofu"))

	_, err := load(t, "PVEGATE_REDIS_ULR=redis://redis")
	require.EqualError(t, err, `unknown variable "PVEGATE_REDIS_ULR": did you mean PVEGATE_REDIS_URL?`)
}

const fullFile = `# Two nodes.
upstream:
  - pve1
  - https://pve2:8006/
upstream-fingerprint: 1234567890123456789012345678901234567890123456789012345678901e10
redis-url:
id-range: 1000-1999
id-exclude: [1500, 1600-1650]
copies:
  local-lvm: 2
callers:
  capmox@pve!prod: &cluster
    id-range: 3000-3099
    id-exclude: 3050
    answer: task
    answer-after: 2s
  capmox@pve!test: *cluster
  a@example.com@oidc:
    answer: Hold
  web:
    members: [web@pve, ci@pve!web]
    id-range: 4000-4019
    strict: yes
    priority: -1
    max-queued: 50
    max-running: 4
queue-wait: 1d
reuse-after: Never
reuse-after-failure: 1d12h
`

func TestTheFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	want := mustLoad(t, "--config="+write(t, fullFile))
	require.Equal(t, []string{"https://pve1:8006", "https://pve2:8006"}, upstreams(want))
	require.Equal(t, []byte{0x1e, 0x10}, want.UpstreamFingerprints[0][30:])
	require.Equal(t, limits.Range{Span: limits.Span{From: 1000, To: 1999}, Exclude: []limits.Span{{From: 1500, To: 1500}, {From: 1600, To: 1650}}}, want.IDs)
	require.Equal(t, map[string]int{"local-lvm": 2}, want.Copies)
	cluster := func(name string) Caller {
		return Caller{Name: name, IDs: limits.Range{Span: limits.Span{From: 3000, To: 3099}, Exclude: []limits.Span{{From: 3050, To: 3050}}}, Answer: "task", AnswerAfter: 2 * time.Second}
	}
	team := Caller{Name: "web", IDs: limits.Range{Span: limits.Span{From: 4000, To: 4019}}, Strict: true, Priority: -1, MaxQueued: 50, MaxRunning: 4}
	require.Equal(t, map[string]Caller{
		"capmox@pve!prod": cluster("capmox@pve!prod"), "capmox@pve!test": cluster("capmox@pve!test"),
		"a@example.com@oidc": {Name: "a@example.com@oidc", Answer: "hold"}, "web@pve": team, "ci@pve!web": team,
	}, want.Callers)
	require.Equal(t, []time.Duration{24 * time.Hour, Never, 36 * time.Hour}, []time.Duration{want.QueueWait, want.ReuseAfter, want.ReuseAfterFailure})

	crlf := strings.ReplaceAll(fullFile, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"CRLF": crlf, "BOM": "\ufeff" + fullFile, "UTF-16": utf16, "markers": "---\n" + fullFile + "---\n",
		"BOM before a key": "\ufeff" + strings.TrimPrefix(crlf, "# Two nodes.\r\n"),
	} {
		got := mustLoad(t, "--config="+write(t, content))
		got.variables = want.variables // They name the file.
		require.Equal(t, want, got, name)
	}
	require.EqualExportedValues(t, mustLoad(t), mustLoad(t, "--config="+write(t, "# nothing yet\n")))
}

func TestPathsInTheFileStartFromItsDirectory(t *testing.T) {
	file := write(t, "upstream-ca: ca.pem\n")
	s := mustLoad(t, "--config="+file, "--data-dir=~/state", "HOME=/home/a")
	require.Equal(t, filepath.Join(filepath.Dir(file), "ca.pem"), s.UpstreamCA)
	require.Equal(t, "/home/a/state", s.DataDir)
}

func TestFileErrorsNameTheLine(t *testing.T) {
	for content, want := range map[string]string{
		"listen: :1\nupstrem: a":                                               `line 2: unknown key "upstrem": did you mean "upstream"?`,
		"\r\nredis_url: redis://a":                                             `line 2: unknown key "redis_url": did you mean "redis-url"?`,
		"fingerprint: a":                                                       `did you mean "upstream-fingerprint"?`,
		"callers:\n  a@pve:\n    anser: hold":                                  `line 3: unknown key "anser": did you mean "answer"?`,
		"callers:\n  a@pve:\n    answer: wait":                                 `line 3: answer: "wait" is not known: use hold or task`,
		"callers:\n  a@pve: {strict: true}":                                    `line 2: strict does nothing without id-range`,
		"callers:\n  a@pve: {priority: high}":                                  `line 2: priority: "high" is not a priority`,
		"callers:\n  web: {members: [a]}":                                      `line 2: members: not a caller`,
		"callers:\n  web: {members: [a@pve]}\n  a@pve:":                        `line 3: a@pve already belongs to the entry web`,
		"callers:\n  a@pve: &r {id-range: 100-200, strict: true}\n  b@pve: *r": `line 3: its strict range overlaps that of a@pve`,
		"reuse-after-failure: never":                                           `line 1: reuse-after-failure: to forbid reuse set reuse-after to never`,
		"callers:\n  root:\n    answer: hold":                                  `line 2: not a caller`,
		"callers:\n  a@pve: {answer: hold, answer-after: 1s}":                  `line 2: answer-after does nothing`,
		"listen: :1\nlisten: :2":                                               `line 2: "listen" is already set on line 1`,
		"\n\nqueue-wait: 30":                                                   `line 3: queue-wait: "30" is not a length of time`,
		"listen: [a, b]":                                                       `line 1: listen takes one value`,
		"upstream: [[a]]":                                                      `line 1: upstream takes a flat list`,
		"upstream:pve1":                                                        `line 1: expected lines of the form "key: value"`,
		"upstream:\n\t- a":                                                     `is not valid YAML: line 2`,
		"listen: :1\n---\nlisten: :2":                                          `line 2: a second YAML document`,
	} {
		_, err := load(t, "--config="+write(t, content))
		require.ErrorContains(t, err, want, content)
		require.NotContains(t, err.Error(), "\n")
	}
	_, err := load(t, "--config="+t.TempDir()+"/absent")
	require.ErrorContains(t, err, "no such file")
}

func TestContradictionsAreRefused(t *testing.T) {
	for words, want := range map[string]string{
		"--upstream-insecure --upstream-ca=a":                                "set only one",
		"--redis-replicas=1":                                                 "set --redis-url",
		"--id-range=100-109 --id-exclude=105-200,100-104":                    "leaves nothing",
		"--tls-cert=a":                                                       "set both",
		"--tls-cert=a --tls-key=a --acme-domain=a.example":                   "set only one",
		"--tls-cert=a --tls-key=a --tls-name=a":                              "cannot add names",
		"--acme-dns-hook=a":                                                  "set --acme-domain",
		"--acme-domain=a.example --acme-challenge=DNS-01":                    "needs a DNS provider",
		"--acme-domain=*.a.example":                                          "only dns-01",
		"--acme-domain=a.example --acme-challenge=http-01 --acme-dns-hook=a": "does not use the DNS provider",
		"--redis-url=redis://a --redis-url-file=a":                           "are both set",
	} {
		_, err := load(t, strings.Fields(words)...)
		require.ErrorContains(t, err, want, words)
	}
	mustLoad(t, "--id-range=100-109", "--id-exclude=106-200,100-104")
}
