//go:build unix

package bolt

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
)

// A limit on file size stands in for a full disk. It binds the whole process, so the test runs in a child.
func TestEmbeddedOnFullDisk(t *testing.T) {
	const inChild = "STORE_TEST_CHILD"
	if os.Getenv(inChild) == "" {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inChild+"=1")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
		require.Contains(t, string(output), "--- PASS")
		return
	}
	var roomy syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	path, v := filledFile(t)

	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 5000, Max: roomy.Max}))
	fresh := filepath.Join(t.TempDir(), "state.db")
	_, err := Open(fresh, store.Retention{})
	require.ErrorContains(t, err, "free some space")

	s := openEmbedded(t, path, store.Retention{})
	large := storetest.Next(v, store.Record{Key: "large", Value: make([]byte, 4<<20)})
	err = s.Commit(t.Context(), large)
	require.ErrorContains(t, err, "free some space")
	require.ErrorIs(t, err, store.ErrRefused)
	require.NotContains(t, err.Error(), "\n")
	ch := storetest.Since(t, s, store.Version{})
	require.Equal(t, v, ch.Version)
	require.Len(t, ch.Live, 1001)

	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy))
	storetest.Commit(t, s, large)
	require.NoError(t, s.Close())
	require.Len(t, storetest.Since(t, openEmbedded(t, path, store.Retention{}), store.Version{}).Live, 1002)
	openEmbedded(t, fresh, store.Retention{})
}
