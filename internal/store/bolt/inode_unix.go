//go:build unix

package bolt

import (
	"time"

	"golang.org/x/sys/unix"
)

func inodeChanged(path string) time.Time {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // The time is then long ago.
	return time.Unix(stat.Ctim.Unix())
}
