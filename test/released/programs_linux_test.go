package released

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const releasedCommit = "a7d9349"

var (
	againstRelease = flag.Bool("against-release", false, "test the released program in place of today's")
	buildDir       string
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	var err error
	if buildDir, err = os.MkdirTemp("", "pvegate-released"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

func runIn(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func build(source, name string) (string, error) {
	program := filepath.Join(buildDir, name)
	return program, runIn(source, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./cmd/pvegate")
}

var buildRelease = sync.OnceValues(func() (string, error) {
	archive := filepath.Join(buildDir, "source.tar")
	if err := runIn("../..", "git", "archive", "--prefix=source/", "-o", archive, releasedCommit); err != nil {
		return "", err
	}
	if err := runIn(buildDir, "tar", "-xf", archive); err != nil {
		return "", err
	}
	return build(filepath.Join(buildDir, "source"), "release")
})

// today returns the program in this checkout.
func today(t *testing.T) string {
	t.Helper()
	if *againstRelease {
		return release(t)
	}
	testenv.Slow(t)
	return testenv.Binary(t)
}

// release returns the released program.
func release(t *testing.T) string {
	t.Helper()
	testenv.Slow(t)
	if program := os.Getenv("PVEGATE_TEST_RELEASED"); program != "" {
		return program
	}
	if runIn(".", testenv.Program(t, "git"), "cat-file", "-e", releasedCommit) != nil && os.Getenv("CI") != "true" {
		testenv.Skip(t, "this checkout lacks the released commit: run `git fetch --unshallow`")
	}
	program, err := buildRelease()
	require.NoError(t, err)
	return program
}
