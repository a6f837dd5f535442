//go:build unix

package main

import (
	"os"
	"path/filepath"
	"syscall"
)

// giveToOwnerOfDir lets the service's user open a file that root has made in its directory.
func giveToOwnerOfDir(path string) error {
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := dir.Sys().(*syscall.Stat_t)
	if owner.Uid == 0 {
		return nil
	}
	return os.Lchown(path, int(owner.Uid), int(owner.Gid))
}
