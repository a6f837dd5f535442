package wholefile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyReplaceOverwrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	holds := func(text string, mode os.FileMode) {
		t.Helper()
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, text, string(data))
		entries, err := os.ReadDir(filepath.Dir(path))
		require.NoError(t, err)
		require.Len(t, entries, 1, "no draft is left")
		info, err := entries[0].Info()
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode())
	}
	require.NoError(t, Create(path, []byte("first"), 0o600))
	require.NoError(t, Create(path, []byte("second"), 0o644))
	holds("first", 0o600)
	require.NoError(t, Replace(path, []byte("third"), 0o644))
	holds("third", 0o644)
	require.Error(t, Create(filepath.Join(path, "below a file"), nil, 0o600))
}
