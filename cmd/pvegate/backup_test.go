package main

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func mustFail(t *testing.T, want string, args ...string) {
	t.Helper()
	_, err := runRoot(t, args...)
	require.ErrorContains(t, err, want)
}

func TestARestoreKeepsTheCAAndIDsAndHistoryAndParksTheQueue(t *testing.T) {
	r := rig.Start(t, rig.Options{YAML: "copies: {local-lvm: 1}\ncallers: {root@pam: {answer-after: 1ms}}"})
	onHostOf(t, r, 0)
	root, file := r.Root(rig.Terraform), filepath.Join(t.TempDir(), "backup")
	root.Run(root.Clone(400, "&name=payroll"))
	require.False(t, root.Clone(400, "&name=latecomer").OK())
	reserved := root.Data(root.Get("cluster/nextid"))
	first, second, release := queueBehindOne(r)
	r.Await("the first has its task", func(v core.View) bool { return v.JobByTask(first).State == job.Running })

	mustRun(t, "backup", file)
	mustRun(t, "backup", file)
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NotRegexp(t, "payroll|PRIVATE|root@pam|"+r.Sim.RootToken().Secret, string(content))
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	require.Equal(t, http.StatusNotFound, root.Get(admin.Root+"backup").Status, "no login of Proxmox's earns a backup")
	require.Equal(t, http.StatusUnauthorized, root.At("http://"+r.Gates[0].AdminAddr().String()).Get(admin.Root+"backup").Status)

	dataFile := gateway.DataFile(r.Settings())
	mustFail(t, "is not a backup", "backup", dataFile)
	mustFail(t, "in use", "restore", file)
	r.Gates[0].Close()
	mustFail(t, "not empty", "restore", file)
	require.NoError(t, os.Remove(dataFile))
	mustFail(t, "no data file", "backup", "--data-file", file)

	cut := filepath.Join(t.TempDir(), "cut")
	require.NoError(t, os.WriteFile(cut, content[:len(content)-1], 0o600))
	mustFail(t, "cut short", "restore", cut)
	t.Setenv("PVEGATE_SECRET_KEY", strings.ToUpper(rig.Secret))
	mustFail(t, "another secret key", "restore", file)
	t.Setenv("PVEGATE_SECRET_KEY", "")
	mustFail(t, "put the old key", "restore", file)
	require.NoFileExists(t, dataFile)
	require.NoFileExists(t, filepath.Join(r.DataDir, "secret-key"))

	t.Setenv("PVEGATE_SECRET_KEY", rig.Secret)
	require.Contains(t, mustRun(t, "restore", file), "Parked 1 queued job")
	r.Gates[0] = r.NewGate()
	onHostOf(t, r, 0)
	root = r.Root(rig.Terraform) // It trusts only the CA from before.
	release()
	require.Equal(t, "OK", root.Wait(first))
	require.True(t, store.Read(r.Gates[0].Ledger, func(v core.View) bool { return v.JobByTask(second).Control.Parked }))
	require.Equal(t, 2, r.Sim.Count(pvesim.RouteClone))
	require.Equal(t, "OK", root.Wait(second))
	require.NotEqual(t, reserved, root.Data(root.Get("cluster/nextid")))
	require.Regexp(t, `latecomer .* refused: .*\n.* payroll .* done\n$`, mustRun(t, "history", "400"))
}

func TestAnIgnoredDataFileIsReportedAndItsAdviceWorks(t *testing.T) {
	testenv.Slow(t)
	old, r := rig.Start(t, rig.Options{}), rig.Start(t, rig.Options{Replicas: 1})
	root := old.Root(rig.Terraform)
	root.Run(root.Clone(400, "&name=payroll"))
	old.Gates[0].Close()
	require.NotContains(t, old.Log()+r.Log(), "is ignored")
	require.NoError(t, os.Rename(gateway.DataFile(old.Settings()), gateway.DataFile(r.Settings())))
	r.NewGate()
	require.Contains(t, r.Log(), "pvegate backup --data-file")

	onHostOf(t, r, 0)
	t.Setenv("PVEGATE_REDIS_URL", r.Redis.URL)
	t.Setenv("PVEGATE_UPSTREAM", r.Sim.URL())
	said, _ := runRoot(t, "doctor")
	require.Contains(t, said, "is ignored")
	file := filepath.Join(t.TempDir(), "backup")
	mustRun(t, "backup", "--data-file", file)
	mustFail(t, "not empty", "restore", file)
	require.Contains(t, mustRun(t, "restore", "--redis-prefix=moved", file), "{moved}:*, with 1 call")
}
