package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const mainPackage = "github.com/pvegate/pvegate/cmd/pvegate"

var (
	plainBinary = sync.OnceValues(func() (string, error) { return build("plain") })
	raceBinary  = sync.OnceValues(func() (string, error) { return build("race") })
)

// Binary returns the path of this checkout's pvegate. It has the race detector if the
// test has, so give each process the variable from FailOnRace, as a rig's Environ does.
func Binary(t testing.TB) string {
	t.Helper()
	if !underRace() {
		return PlainBinary(t)
	}
	path, err := raceBinary()
	require.NoError(t, err)
	return path
}

// PlainBinary never has the race detector, which takes several times the memory. It is for tests that measure that.
func PlainBinary(t testing.TB) string {
	t.Helper()
	path, err := plainBinary()
	require.NoError(t, err)
	return path
}

// build brings .testbin/KIND/pvegate up to date. Test packages take turns at it, and
// go build leaves a file alone that matches the source, so only the first one links.
func build(kind string) (string, error) {
	root, err := goCommand("list", "-f", "{{.Module.Dir}}", mainPackage)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(strings.TrimSpace(root), ".testbin", kind)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, "pvegate")
	if _, err := goCommand("build", fmt.Sprint("-race=", kind == "race"), "-buildvcs=false", "-ldflags=-s -w", "-o", path, mainPackage); err != nil {
		return "", err
	}
	return path, readSourceFolders()
}

// readSourceFolders keeps go test from reusing a result after the program has changed.
// It knows only of the packages that a test imports, and of the files and folders that it opens.
func readSourceFolders() error {
	folders, err := goCommand("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", mainPackage)
	if err != nil {
		return err
	}
	for folder := range strings.Lines(folders) {
		if err := filepath.WalkDir(strings.TrimSpace(folder), func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
}

func goCommand(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(output), nil
}
