package faults

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestBadDataFileStopsTheStartAndIsLeftAlone(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := realFleet(t, rig.Options{})
	file := filepath.Join(f.DataDir, "pvegate.db")
	requireNoStart := func(cause string) {
		t.Helper()
		before, err := os.ReadFile(file)
		require.NoError(t, err)
		p := f.command(nil, "serve")
		require.Equal(t, 1, p.wait())
		require.Contains(t, p.log(), cause)
		require.Contains(t, p.log(), file)
		require.Equal(t, 1, strings.Count(p.log(), "\n"))
		after, err := os.ReadFile(file)
		require.NoError(t, err)
		require.True(t, bytes.Equal(before, after), "the file was changed")
	}
	holder := f.serve()
	requireNoStart("in use")
	holder.kill()
	require.NoError(t, os.Truncate(file, 10_000))
	requireNoStart("damaged")
}

// A limit on the size of files makes every write fail, as a full disk does.
func TestFullDiskRefusesNewWorkAndLosesNone(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := realFleet(t, rig.Options{YAML: "copies: [local-lvm=1]"})
	p := f.serve()
	limitFiles := func(size uint64) {
		require.NoError(t, unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	capmox, ansible := f.Root(rig.Capmox).At(p.URL), f.Root(rig.Ansible).At(p.URL)
	finish := f.Sim.HoldCopies("")
	capmox.Data(capmox.Clone(200, ""))
	queued := issued(t, capmox, capmox.Clone(201, ""))

	limitFiles(0)
	requireRefusal(t, ansible.Clone(202, ""), http.StatusInternalServerError, "pvegate: the store is unavailable")
	p.await("the store is down", 1)
	require.Contains(t, p.log(), "pvegate.db")
	require.True(t, ansible.Get("version").OK())
	require.Equal(t, "running", capmox.Status(queued).Status)

	limitFiles(unix.RLIM_INFINITY)
	p.await("the store is back", 1)
	finish()
	require.Equal(t, "OK", capmox.Wait(queued))
	require.Equal(t, 2, f.Sim.Count(pvesim.RouteClone))
}
