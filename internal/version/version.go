// Package version says which build of pvegate this is.
package version

import (
	"runtime/debug"
	"strings"
)

// stamped is set by the linker, for builds that have no Git history to read.
var stamped string

// String returns the release, such as v1.2.0. Between releases it is Go's
// pseudo-version, which ends in the commit; with nothing to go by, "devel".
func String() string {
	info, _ := debug.ReadBuildInfo()
	return describe(stamped, info)
}

func describe(stamped string, info *debug.BuildInfo) string {
	switch {
	case stamped != "":
		return stamped
	case info != nil && strings.HasPrefix(info.Main.Version, "v"):
		return info.Main.Version
	}
	return "devel"
}
