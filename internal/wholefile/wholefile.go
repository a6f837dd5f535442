// Package wholefile writes small files so that no reader sees half of one, even
// after a crash: each is written under another name and then put in place.
package wholefile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace writes the file, and makes its directory if need be.
func Replace(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, mode, os.Rename)
}

// Create is Replace that leaves an existing file alone, so of two processes the first wins.
func Create(path string, data []byte, mode fs.FileMode) error {
	if err := write(path, data, mode, os.Link); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func write(path string, data []byte, mode fs.FileMode, place func(draft, path string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	// Some mounts refuse every chmod, so none is asked for where CreateTemp's mode serves.
	if err == nil && mode != 0o600 {
		err = draft.Chmod(mode)
	}
	if err := cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := place(draft.Name(), path); err != nil {
		return err
	}
	// This makes the new name outlive a power cut. Not every system can sync a directory.
	if d, err := os.Open(dir); err == nil {
		_ = d.Sync()
		d.Close()
	}
	return nil
}
