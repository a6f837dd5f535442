package dashboard_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestVolumesAForeignLockAndLostQuorumArePutInWords(t *testing.T) {
	testenv.Slow(t)
	const timeout = 2500 * time.Millisecond
	r := rig.Start(t, rig.Options{
		Sim:  pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}},
		Tune: func(p *limits.Policy) { p.LockTimeout, p.Attempts = timeout, 100 },
	})
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.StorageLockTimeout = timeout })
	b, c := openAsAdmin(t, r, r.URL(0), desktop), r.Root(rig.Terraform)
	require.True(t, c.Do(http.MethodPost, "nodes/pve1/storage/local-lvm/content", "vmid=700&filename=vm-700-disk-0&size=1G").OK())
	b.awaitText(".hold", "withheld: owns volumes")
	b.awaitText(".hold", "until they are deleted")

	release, capmox := r.Sim.HoldLock("pve1", "local-lvm"), r.Root(rig.Capmox)
	capmox.Data(capmox.Clone(500, ""))
	b.awaitText(".finding", "held from outside")
	b.awaitText(".job", "Waiting for the lock of pve1/local-lvm, which is held from outside pvegate")
	b.look("locked")
	release()
	b.awaitCount(`.finding[data-key^="storage-locked"]`, 0)

	r.Sim.Node("pve1").SetQuorum(false)
	c.AwaitOverview("the node is seen without quorum", func(s status.Status) bool { return c.Get("cluster/nextid").OK() && s.Upstreams[0].NoQuorum })
	b.awaitText(".part", "No quorum")
	b.search("700")
	b.awaitText(".entries .job", "Volume allocation")
}

func TestATeamsLimitAndParkedWorkAreShownAndStarted(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{YAML: "callers: {root@pam: {answer-after: 1ms, max-running: 1}}"})
	b, c := openAsAdmin(t, r, r.URL(0), phone), r.Root(rig.Capmox)
	release := r.Sim.HoldCopies("")
	for vmid := 500; vmid <= 502; vmid++ {
		c.Data(c.Clone(vmid, ""))
	}
	b.awaitText(`.job[data-vmid="502"]`, "max-running of root@pam, behind qemu-clone 500")

	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, (*core.Tx).Restored))
	release()
	b.awaitText(`.job[data-vmid="502"]`, "Parked after a restore")
	b.awaitText(".finding", "Start all")
	b.look("board-parked")
	b.use(`[aria-label="Start 502"]`)
	b.confirm()
	b.awaitText(".timeline li.done", "502")
	b.awaitText(`.job[data-vmid="501"]`, "cannot tell when")
	b.use(`.finding [data-action="unpark"]`)
	b.confirm()
	b.awaitText(".timeline li.done", "501")
}
