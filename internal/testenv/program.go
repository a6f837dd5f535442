// Package testenv finds and starts the outside programs that tests use.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of the first of names that is installed. Without one
// it skips the test, except in CI, where a missing tool is a failure.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed, and CI skips nothing", names[0])
	}
	t.Skipf("skipped: %s is not installed", names[0])
	return ""
}
