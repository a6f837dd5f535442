package released

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	clientFlags  = "--url --ca --config --admin-listen --data-dir --secret-key-file"
	settingFlags = `--config --upstream --upstream-ca --upstream-fingerprint --upstream-trust-first-seen --upstream-insecure
		--listen --admin-listen --real-ip-header --trusted-proxy --data-dir --secret-key-file
		--redis-url --redis-url-file --redis-prefix --redis-ca --redis-replicas
		--id-range --id-exclude --max-reservations --copies --queue-wait --queue-length --node-down-limit
		--tls-name --tls-cert --tls-key --acme-domain --acme-email --acme-directory --acme-ca --acme-challenge --acme-http-listen
		--acme-cloudflare-token-file --acme-dns-hook --acme-dns-resolver --acme-dns-wait --log-level --log-format`
)

// releasedCommands lists every command with its flags.
var releasedCommands = map[string]string{
	"":                      "-h --help -v --version",
	"cancel":                clientFlags,
	"cert":                  "--fingerprint --config --data-dir",
	"completion bash":       "--no-descriptions",
	"completion fish":       "--no-descriptions",
	"completion powershell": "--no-descriptions",
	"completion zsh":        "--no-descriptions",
	"demo":                  "--listen --serve --simulator-listen",
	"doctor":                "--url --ca " + settingFlags,
	"drain":                 "--no-wait --timeout " + clientFlags,
	"healthcheck":           "--ready --config --admin-listen",
	"help":                  "",
	"release":               clientFlags,
	"resume":                clientFlags,
	"serve":                 settingFlags,
	"status":                "--json -w --watch --limit " + clientFlags,
	"version":               "",
}

func TestEveryCommandKeepsItsFlags(t *testing.T) {
	t.Parallel()
	program := today(t)
	for command, flags := range releasedCommands {
		help := run(t, nil, program, append(strings.Fields(command), "--help")...)
		require.Contains(t, help, "Usage:\n  pvegate "+command)
		for flag := range strings.FieldsSeq(flags) {
			require.Regexp(t, `(?m)^ +(-\w, )?`+flag+`[ ,]`, help, "pvegate %s has lost %s", command, flag)
		}
	}
}

func TestCommandsStillReachAReplicaFromElsewhere(t *testing.T) {
	t.Parallel()
	program := today(t)
	s := newSite(t, embedded)
	r := s.serve(program)
	ca, token := s.write("ca.pem", []byte(r.command("cert"))), ci.ID+"="+ci.Secret
	for _, env := range [][]string{
		{"PVEGATE_URL=https://" + r.listen, "PVEGATE_TOKEN=" + token},
		{"PVEGATE_URL=" + r.listen, `PVEGATE_TOKEN="PVEAPIToken=` + token + `"`},
		{"PVEGATE_URL=https://" + r.listen + "/api2/json", "PVEGATE_TOKEN_FILE=" + s.write("token", []byte(token+"\n"))},
	} {
		output := run(t, append(env, "PVEGATE_CA="+ca), program, "status", "--json")
		require.Equal(t, ci.ID, decode[struct{ Viewer struct{ Name string } }](s, []byte(output)).Viewer.Name)
	}
}
