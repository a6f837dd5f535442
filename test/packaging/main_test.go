//go:build packaging && linux

package packaging

import (
	"cmp"
	"errors"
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

// scratchVariable names a directory that lasts for the whole run. It is set only inside the namespaces.
const scratchVariable = "PACKAGING_SCRATCH"

const checkout = "../.."

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(scratchVariable) != "":
		if err = prepareNamespaces(); err == nil {
			os.Exit(m.Run())
		}
	case os.Geteuid() == 0:
		err = rerunInNamespaces()
	case os.Getenv("CI") == "true":
		err = errors.New("the packaging tests need root, and CI skips nothing")
	default:
		fmt.Println("skipped: the packaging tests need root")
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func rerunInNamespaces() error {
	scratch, err := os.MkdirTemp("", "pvegate-packaging")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), scratchVariable+"="+scratch)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	return cmd.Run()
}

// prepareNamespaces diverts what buildah writes to /var/lib and /run, and brings loopback up.
func prepareNamespaces() error {
	if err := overlay("/var/lib", "/var/lib", filepath.Join(os.Getenv(scratchVariable), "var-lib")); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, ""); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// overlay shows original at target, and keeps changes in memory, mounted at the new directory.
func overlay(original, target, dir string) error {
	return cmp.Or(
		os.Mkdir(dir, 0o755),
		unix.Mount("tmpfs", dir, "tmpfs", 0, ""),
		os.Mkdir(dir+"/changes", 0o755),
		os.Mkdir(dir+"/work", 0o755),
		unix.Mount("overlay", target, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%[2]s/changes,workdir=%[2]s/work", original, dir)),
	)
}

// once builds something in a directory that later tests reuse.
func once(t *testing.T, name string, build func(dir string)) string {
	t.Helper()
	dir := filepath.Join(os.Getenv(scratchVariable), name)
	if _, err := os.Stat(dir + ".done"); err != nil {
		require.NoError(t, os.Mkdir(dir, 0o755), "an earlier test failed to build %s", name)
		build(dir)
		writeFile(t, dir+".done", "")
	}
	return dir
}

// command runs in dir. Leading NAME=value words add to the environment, as in a shell.
func command(dir string, words ...string) *exec.Cmd {
	env := os.Environ()
	for ; strings.Contains(words[0], "="); words = words[1:] {
		env = append(env, words[0])
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = dir, env
	return cmd
}

// output returns what a command that must succeed wrote to standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

func run(t *testing.T, dir string, words ...string) string {
	t.Helper()
	return output(t, command(dir, words...))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
}
