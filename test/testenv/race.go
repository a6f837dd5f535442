package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func underRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// FailOnRace returns an environment variable for the processes that a test starts. If one of them
// reports a data race, the test fails, even if the process is killed later or its output is never read.
// Call it before they start, so that the check comes after their own cleanups.
func FailOnRace(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		reports, err := os.ReadDir(dir)
		require.NoError(t, err)
		for _, report := range reports {
			text, err := os.ReadFile(filepath.Join(dir, report.Name()))
			require.NoError(t, err)
			t.Errorf("a process of this test reported a data race:\n%s", text)
		}
	})
	// By default such a process also sleeps for a second before it exits.
	return fmt.Sprintf(`GORACE=log_path="%s" atexit_sleep_ms=0`, filepath.Join(dir, "race"))
}
