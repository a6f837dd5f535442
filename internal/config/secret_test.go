package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestSecretsComeFromVariablesOrFiles(t *testing.T) {
	key, dir := strings.Repeat("k", 32), filepath.Join(t.TempDir(), "data")
	for _, variable := range []string{"PVEGATE_SECRET_KEY=" + key, "PVEGATE_SECRET_KEY_FILE=" + write(t, "\ufeff"+key+"\r\n")} {
		got, err := mustLoad(t, variable, "--data-dir="+dir).Secret()
		require.NoError(t, err)
		require.Equal(t, key, got)
	}
	require.NoDirExists(t, dir)

	s := mustLoad(t, "PVEGATE_REDIS_URL_FILE="+write(t, "redis://:pw@a\n"), "--config="+write(t, "redis-url: redis://b"))
	require.Equal(t, "redis://:pw@a", s.RedisURL)

	_, err := load(t, "PVEGATE_SECRET_KEY_FILE="+write(t, "\n"))
	require.ErrorContains(t, err, "is empty")
}

func TestTheDefaultKeyIsMadeOnce(t *testing.T) {
	s := mustLoad(t, "--data-dir="+filepath.Join(t.TempDir(), "new"))
	keys := make([]string, 16)
	var group errgroup.Group
	for i := range keys {
		group.Go(func() (err error) { keys[i], err = s.Secret(); return err })
	}
	require.NoError(t, group.Wait())
	for _, key := range keys {
		require.Equal(t, keys[0], key)
	}
	entries, err := os.ReadDir(s.DataDir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	other, err := mustLoad(t, "--data-dir="+t.TempDir()).Secret()
	require.NoError(t, err)
	require.NotEqual(t, keys[0], other)
}

func TestADamagedKeyIsNotReplaced(t *testing.T) {
	s := mustLoad(t, "--data-dir="+t.TempDir())
	path := filepath.Join(s.DataDir, secretKeyFile)
	require.NoError(t, os.WriteFile(path, []byte("cut"), 0o600))
	_, err := s.Secret()
	require.ErrorContains(t, err, "restore it")
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "cut", string(kept))
}

func TestErrorsHoldNoSecret(t *testing.T) {
	for _, word := range []string{
		"PVEGATE_SECRET_KEY=hunter2",
		"PVEGATE_SECRET_KEY_FILE=hunter2",
		"PVEGATE_SECRET_KEYS=hunter2",
		"--redis-url=reds://:hunter2@a",
		"--upstream=https://root:hunter2,x@pve1",
		"--config=" + write(t, "upstream: [https://root:hunter2,x@pve1]"),
		"--upstream=pve1/?token=hunter2",
		"--config=" + write(t, "secret-key: *hunter2"),
		"--config=" + write(t, "redis-url redis://:hunter2@a: x"),
		"--config=" + write(t, "callers:\n  web:\n    members: a@pve!t=hunter2"),
		"--config=" + write(t, "callers:\n  a@pve!t=hunter2:\n    answer: hold"),
	} {
		_, err := load(t, word)
		require.Error(t, err, word)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
