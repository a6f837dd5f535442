package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestADirectoryStandsForTheFileInItIfThereIsOne(t *testing.T) {
	dir := t.TempDir()
	require.Empty(t, mustLoad(t, "--config="+dir).UpstreamCA)

	for _, name := range []string{"pvegate.yml", "pvegate.yaml"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("upstream-ca: ca-of-"+name), 0o600))
		require.Equal(t, filepath.Join(dir, "ca-of-"+name), mustLoad(t, "PVEGATE_CONFIG="+dir).UpstreamCA)
	}

	// A link that leads out of a container's mount is broken inside it.
	path := filepath.Join(dir, "pvegate.yaml")
	require.NoError(t, os.Remove(path))
	require.NoError(t, os.Symlink(filepath.Join(dir, "absent"), path))
	_, err := load(t, "--config="+dir)
	require.ErrorContains(t, err, "pvegate.yaml")
}
