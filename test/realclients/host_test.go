package realclients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const commandLimit = 10 * time.Minute

// program returns the path that a variable names, and skips the test if it is unset.
func program(t *testing.T, variable string) string {
	t.Helper()
	name := os.Getenv(variable)
	if name == "" {
		testenv.Skip(t, variable+" is not set")
	}
	path, err := exec.LookPath(name)
	require.NoError(t, err, variable)
	path, err = filepath.Abs(path)
	require.NoError(t, err)
	return path
}

// host is one machine that runs a client. It shares no file with the others:
// bpg's processes agree on IDs through TMPDIR, which would hide the race.
type host struct {
	program string
	dir     string
	env     []string
}

// newHost copies a file to a new directory. The host inherits only
// PATH, so that no setting of the user's can point a client at a real cluster.
func newHost(t *testing.T, program, file string, env ...string) *host {
	t.Helper()
	// Plugins listen on a socket in TMPDIR, and t.TempDir's path can be too long for one.
	dir, err := os.MkdirTemp("", "host")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })

	h := &host{program: program, dir: dir}
	h.env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "CHECKPOINT_DISABLE=1"}, env...)
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	h.write(t, filepath.Base(file), string(content))
	return h
}

func (h *host) write(t *testing.T, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(h.dir, name), []byte(content), 0o600))
}

// run returns the program's standard output. Its error ends with what the program printed last.
func (h *host) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, h.program, args...)
	cmd.Dir = h.dir
	cmd.Env = append(append(cmd.Env, h.env...), env...)
	// An interrupt lets the client stop its plugins.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		const tail = 1000
		return out, fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(h.program), args[0], err, out[max(0, len(out)-tail):], &stderr)
	}
	return out, nil
}

type hosts []*host

// run starts one command on every host at once, aimed at an endpoint, and waits for all of them.
func (all hosts) run(t *testing.T, at endpoint, args ...string) error {
	t.Helper()
	env, began := at.env(t), time.Now()
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	for i, h := range all {
		wg.Go(func() { _, errs[i] = h.run(t.Context(), env, args...) })
	}
	wg.Wait()
	t.Logf("%s took %s", args[0], time.Since(began).Round(time.Second))
	return errors.Join(errs...)
}
