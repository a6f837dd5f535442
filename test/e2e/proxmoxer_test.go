package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// python finds an interpreter that has proxmoxer. The system's is not always first on the path.
func python(t *testing.T) string {
	for _, name := range []string{"python3", "/usr/bin/python3"} {
		if exec.Command(name, "-c", "import proxmoxer, requests").Run() == nil {
			return name
		}
	}
	return testenv.Program(t, "python3-proxmoxer")
}

func TestProxmoxerSurvivesAQueueFourTimesItsTimeout(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	interpreter := python(t)
	run := func(t *testing.T, r *rig.Rig) (string, error) {
		r.Sim.UpdateTimings(func(timings *pvesim.Timings) { timings.Copy = 22 * time.Second })
		require.True(t, r.Root(rig.Terraform).Clone(200, "").OK())
		r.AwaitSim("the first clone copies", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
		r.Sim.UpdateTimings(func(timings *pvesim.Timings) { timings.Copy = time.Millisecond })

		ca := filepath.Join(t.TempDir(), "ca.pem")
		require.NoError(t, os.WriteFile(ca, r.CAPEM, 0o600))
		host, port, _ := net.SplitHostPort(r.Gates[0].Addr().String())
		user, name, _ := strings.Cut(r.Sim.RootToken().ID, "!")
		cmd := exec.CommandContext(r.Ctx, interpreter, "testdata/proxmoxer_clone.py", host, port, user, name, r.Sim.RootToken().Secret, ca)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "PYTHONPATH=" + os.Getenv("PYTHONPATH")} // No proxy or CA settings of the machine's.
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	t.Run("with an issued task ID", func(t *testing.T) {
		t.Parallel()
		r := rig.Start(t, rig.Options{YAML: "copies: {local-lvm: 1}"})
		out, err := run(t, r)
		require.NoError(t, err, out)
		require.Equal(t, "OK\n", out)
		require.True(t, createdNames(r)["from-proxmoxer"])
		require.Len(t, r.Events(event.JobIssued), 1)
	})
	t.Run("it times out if its request is held", func(t *testing.T) {
		out, err := run(t, rig.Start(t, rig.Options{YAML: "copies: {local-lvm: 1}\ncallers: {root@pam: {answer: hold}}"}))
		require.Error(t, err)
		require.Contains(t, out, "read timeout=5")
	})
}
