package teams

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestADataFileThatIsPutBackMakesNothingUnasked(t *testing.T) {
	for name, keepsTime := range map[string]bool{"by a plain copy": false, "with its old time": true} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "copies: {local-lvm: 1}\ncallers:\n  root@pam: {answer-after: 1ms}\n")
			restart := func() rig.Caller {
				r.Gates[0] = r.NewGate()
				return r.Root(rig.Terraform)
			}
			c, release, tasks := r.Root(rig.Terraform), r.Sim.HoldAllocations("local-lvm"), map[int]string{}
			for id := 500; id <= 504; id++ {
				tasks[id] = c.Data(c.Clone(id, ""))
			}
			r.Await("the first clone runs", func(v core.View) bool { return v.Locks().Claim(500).State == job.Running })
			r.Gates[0].Close()
			path := filepath.Join(r.DataDir, "pvegate.db")
			copied, err := os.ReadFile(path)
			require.NoError(t, err)
			info, err := os.Stat(path)
			require.NoError(t, err)

			c = restart()
			release()
			for id := 500; id <= 504; id++ {
				require.Equal(t, "OK", c.Wait(tasks[id]))
				destroy(t, c, id)
			}
			r.Gates[0].Close()
			require.NoError(t, os.WriteFile(path, copied, 0o600))
			written := time.Now().Add(time.Minute)
			if keepsTime {
				written = info.ModTime()
			}
			require.NoError(t, os.Chtimes(path, written, written))

			c = restart()
			parked := func(f status.Finding) bool { return f.Kind == string(finding.ParkedJobs) }
			c.AwaitOverview("a finding says so", func(s status.Status) bool { return slices.ContainsFunc(s.Findings, parked) })
			require.Equal(t, "OK", c.Run(c.Clone(600, "")), "new work does not wait behind them")
			require.Equal(t, 6, r.Sim.Count(pvesim.RouteClone))

			require.Equal(t, "OK", c.Wait(tasks[502]), "its client asks")
			require.True(t, c.Do(http.MethodPost, "/pvegate/api/v1/jobs/"+tasks[501]+"/cancel", "").OK())
			require.Contains(t, string(builder(r, "b@pve", rig.Ansible).Do(http.MethodPost, "/pvegate/api/v1/unpark", "").Body), "No job")
			require.Contains(t, string(c.Do(http.MethodPost, "/pvegate/api/v1/unpark", "").Body), "2 jobs")
			r.AwaitIdle()
			require.Len(t, r.Sim.Created(), 4)
			c.AwaitOverview("the finding has gone", func(s status.Status) bool { return !slices.ContainsFunc(s.Findings, parked) })
		})
	}
}
