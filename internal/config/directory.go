package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// fileIn returns the settings file that --config means, or "" for none. A directory stands for
// the pvegate.yaml in it, which need not exist. That is for containers: a mounted file must be
// there before the start, and goes on showing its old text once an editor has replaced it.
func fileIn(path string) string {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path
	}
	for _, name := range []string{"pvegate.yaml", "pvegate.yml"} {
		// A file that is there and cannot be read must be an error, not a start without its rules.
		if _, err := os.Lstat(filepath.Join(path, name)); !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(path, name)
		}
	}
	return ""
}
