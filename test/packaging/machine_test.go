//go:build packaging && linux

package packaging

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// machine is a throwaway copy of a root file system, to run commands in.
type machine struct {
	t    *testing.T
	root string
	env  []string
	user *syscall.Credential
}

func newMachine(t *testing.T, original string) machine {
	t.Helper()
	// Not t.TempDir, whose removal would descend into the mounts. They end with the namespace.
	root, err := os.MkdirTemp(os.Getenv(scratchVariable), "machine")
	require.NoError(t, err)
	require.NoError(t, overlay(original, root, root+"-changes"))
	m := machine{t: t, root: root, env: []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}}
	writeFile(t, m.path("/dev/null"), "")
	require.NoError(t, unix.Mount("/dev/null", m.path("/dev/null"), "", unix.MS_BIND, ""))
	return m
}

func (m machine) path(inside string) string { return filepath.Join(m.root, inside) }

// freeze makes everything read-only but the given directories.
func (m machine) freeze(writable ...string) {
	for _, dir := range writable {
		require.NoError(m.t, unix.Mount(m.path(dir), m.path(dir), "", unix.MS_BIND, ""))
	}
	require.NoError(m.t, unix.Mount("", m.root, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, ""))
}

// as takes a user written UID:GID.
func (m machine) as(user string) machine {
	m.user = &syscall.Credential{}
	_, err := fmt.Sscanf(user, "%d:%d", &m.user.Uid, &m.user.Gid)
	require.NoError(m.t, err, user)
	return m
}

func (m machine) command(argv ...string) *exec.Cmd {
	cmd := &exec.Cmd{Path: argv[0], Args: argv, Env: m.env, Dir: "/", SysProcAttr: &syscall.SysProcAttr{Chroot: m.root, Credential: m.user}}
	for _, variable := range m.env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok {
			for _, dir := range filepath.SplitList(dirs) {
				if _, err := os.Lstat(m.path(filepath.Join(dir, argv[0]))); err == nil {
					cmd.Path = filepath.Join(dir, argv[0])
					return cmd
				}
			}
		}
	}
	return cmd
}

func (m machine) run(argv ...string) string {
	m.t.Helper()
	return output(m.t, m.command(argv...))
}

// await runs a health check until it passes.
func (m machine) await(argv ...string) {
	m.t.Helper()
	require.Eventually(m.t, func() bool { return m.command(argv...).Run() == nil }, patience, tick, "%s never passed", argv)
}
