//go:build !unix

package bolt

import "time"

func inodeChanged(string) time.Time { return time.Time{} }
