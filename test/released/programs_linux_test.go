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

// The releases, by commit. Both wrote format 1. Only the second makes and restores backups.
const first, second = "a7d9349", "ddb5823"

var (
	againstRelease = flag.Bool("against-release", false, "test the first release in place of today's")
	buildDir       string
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "32") // The tests mostly wait for leases to end.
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

var buildRelease = map[string]func() (string, error){first: builderOf(first), second: builderOf(second)}

func builderOf(commit string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		source := filepath.Join(buildDir, "source-"+commit)
		if err := runIn("../..", "git", "archive", "--prefix="+filepath.Base(source)+"/", "-o", source+".tar", commit); err != nil {
			return "", err
		}
		if err := runIn(buildDir, "tar", "-xf", source+".tar"); err != nil {
			return "", err
		}
		return build(source, commit)
	})
}

// onEveryOldStore runs a test for each release and each kind of store.
func onEveryOldStore(t *testing.T, test func(t *testing.T, commit, store string)) {
	for _, commit := range []string{first, second} {
		t.Run(commit, func(t *testing.T) {
			t.Parallel()
			onBothStores(t, func(t *testing.T, store string) { test(t, commit, store) })
		})
	}
}

// today returns the program in this checkout.
func today(t *testing.T) string {
	t.Helper()
	if *againstRelease {
		return release(t, first)
	}
	testenv.Slow(t)
	return testenv.Binary(t)
}

// release returns a released program.
func release(t *testing.T, commit string) string {
	t.Helper()
	testenv.Slow(t)
	if program := os.Getenv("PVEGATE_TEST_RELEASED_" + commit); program != "" {
		return program
	}
	if runIn(".", testenv.Program(t, "git"), "cat-file", "-e", commit) != nil && os.Getenv("CI") != "true" {
		testenv.Skip(t, "this checkout lacks the released commit: run `git fetch --unshallow`")
	}
	program, err := buildRelease[commit]()
	require.NoError(t, err)
	return program
}
