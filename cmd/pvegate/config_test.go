package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func save(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestConfigCheckGoesByTheFilesAlone(t *testing.T) {
	t.Setenv("PVEGATE_QUEUE_WAIT", "not a time")
	for _, good := range [][2]string{
		{"source", "upstream: pve1\nupstream-ca: absent.pem\nsecret-key-file: /absent\nredis-url-file: /absent\nredis-replicas: 1"},
		{"source", "\ufeff# systemd's\r\nPVEGATE_UPSTREAM = \"pve1\"\r\nTZ=UTC # not ours\r\nPVEGATE_TLS_NAME=\r\n"},
		{"source", "# An old Mac's\rPVEGATE_UPSTREAM=pve1\r"},
		{".env", "export PVEGATE_UPSTREAM=pve1 # the first node\nPVEGATE_TLS_NAME= # none"},
	} {
		require.Equal(t, "The settings are valid. Proxmox is at pve1:8006.\n", mustRun(t, "config", "check", save(t, good[0], good[1])))
	}
	for _, shipped := range []string{"../../.env.example", "../../deploy/pvegate.yaml"} {
		require.Contains(t, mustRun(t, "config", "check", shipped), "No upstream is set here")
	}
}

func TestConfigCheckNamesTheMistakeAndNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"upstream: pve1\nqueue-wiat: 1h":                     `source line 2: unknown key "queue-wiat"`,
		"callers: {a@pve: {id-range: 9-1}}":                  "source line 1",
		"redis-url: redis://:hunter2@redis/zero":             "redis-url: ",
		"secret-key: hunter2":                                "needs 32",
		"redis-url: redis://hunter2\nredis-url-file: f":      "both set",
		"\nPVEGATE_UPSTREAM=pve1\nPVEGATE_QUEUE_WAIT=soon":   "PVEGATE_QUEUE_WAIT",
		"PVEGATE_UPSTREAM=pve1\nPVEGATE_SECRETKEY=hunter2":   "source line 2: unknown variable",
		"PVEGATE_UPSTREAM=pve1\nPVEGATE_SECRET_KEY: hunter2": "source line 2: expected NAME=value",
		"PVEGATE_UPSTREAM=pve1\npvegate_secret_key=hunter2":  "write PVEGATE_SECRET_KEY",
		"export PVEGATE_SECRET_KEY=hunter2":                  "remove that word",
		"PVEGATE_UPSTREAM=pve1 # hunter2":                    "a line of its own",
	} {
		_, err := runRoot(t, "config", "check", save(t, "source", text))
		require.ErrorContains(t, err, want)
		require.NotRegexp(t, "\n|hunter2", err.Error())
	}
	_, err := runRoot(t, "config", "check", save(t, "a.yaml", "upstream-ca: ca.pem"), save(t, ".env", "PVEGATE_UPSTREAM_INSECURE=true"))
	require.ErrorContains(t, err, "set only one")
	for _, args := range [][]string{{"config"}, {"config", "chek", "f"}, {"config", "check"}, {"config", "check", t.TempDir()}} {
		_, err := runRoot(t, args...)
		require.Error(t, err, args)
	}
}
