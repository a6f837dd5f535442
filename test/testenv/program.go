// Package testenv finds and starts the outside programs that tests use.
package testenv

import (
	"flag"
	"fmt"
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
	Skip(t, names[0]+" is not installed")
	return ""
}

// Skip skips a test and says so even without -v, when go test hides all that a
// passing package prints.
func Skip(t testing.TB, reason string) {
	t.Helper()
	if !testing.Verbose() {
		Announce(fmt.Sprintf("skip\t%s: %s\n", t.Name(), reason))
	}
	t.Skip(reason)
}

// Announce writes to the go command's own stderr, or else to the terminal.
func Announce(line string) {
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty"} {
		// In a plain file, go test's next line would overwrite this one.
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			defer out.Close()
			_, _ = out.WriteString(line)
			return
		}
	}
}

// RunManyAtOnce is for the TestMain of tests that mostly wait. The command line's -parallel still wins.
func RunManyAtOnce() { _ = flag.Set("test.parallel", "8") }

// RunManyAtOnceIfShort serves where the slow tests need the cores, and would disturb each other.
func RunManyAtOnceIfShort() {
	if flag.Parse(); testing.Short() {
		RunManyAtOnce()
		flag.Parse()
	}
}

// Slow leaves a test out of `go test -short`, which is meant to be quick.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}
