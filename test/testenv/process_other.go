//go:build !linux

package testenv

import "os/exec"

// endWithParent does nothing, as only Linux can tie a process to its parent.
func endWithParent(*exec.Cmd) {}
