package harm

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// oneCopy makes a second clone wait until pvegate has seen the first one end.
const oneCopy = "PVEGATE_COPIES=local-lvm=1"

// twoClones starts one clone on a replica and queues another. Neither ends before finish.
func twoClones(r *rig.Rig, replica *process) (upids []string, finish func()) {
	finish = r.Sim.HoldCopies("")
	bpg, capmox := r.Root(rig.Terraform).At(replica.URL), r.Root(rig.Capmox).At(replica.URL)
	return []string{bpg.Data(bpg.Clone(200, "")), capmox.Data(capmox.Clone(201, ""))}, finish
}

func requireBothClonedOnce(t *testing.T, r *rig.Rig, replica *process, upids []string) {
	t.Helper()
	c := r.Root(rig.Capmox).At(replica.URL)
	for _, j := range awaitJobsEnded(c).Recent {
		require.Equal(t, "OK", j.Exit, "the clone to %d", j.VMID)
	}
	for _, upid := range upids {
		require.Equal(t, "OK", c.Wait(upid))
	}
	require.Equal(t, 2, r.Sim.Count(pvesim.RouteClone))
}

// serveBehindRelay starts a replica that loses Proxmox, and knows it, once cut returns.
func serveBehindRelay(t *testing.T, r *rig.Rig) (p *process, cut func()) {
	addr, cutRelay := relay(t, r.Sim.Node("pve1").Addr(), unchanged)
	p = serve(t, r, oneCopy, "PVEGATE_UPSTREAM=https://"+addr)
	return p, func() {
		cutRelay()
		c, admin := r.Root(rig.Ansible).At(p.URL), adminPort(r, p.Admin)
		r.Poll("the replica has lost Proxmox", func() bool { return !c.Get("version").OK() && !admin.Get("/readyz").OK() })
	}
}

func TestAReplicaCutOffFromProxmoxTakesNoWork(t *testing.T) {
	t.Parallel()
	r := startForProcesses(t, rig.Options{Replicas: 1, YAML: "node-down-limit: 10s"})
	cutOff, cut := serveBehindRelay(t, r)
	cut()
	healthy := serve(t, r, oneCopy)
	upids, finish := twoClones(r, healthy)
	healthy.stop(syscall.SIGTERM)
	healthy = serve(t, r, oneCopy)
	finish()
	requireBothClonedOnce(t, r, healthy, upids)
	require.NotContains(t, cutOff.log(), `"taken-over"`)
	require.NotContains(t, cutOff.log(), `"started"`)
}

func TestAReplicaCutOffFromProxmoxHandsItsWorkOver(t *testing.T) {
	t.Parallel()
	r := startForProcesses(t, rig.Options{Replicas: 1, YAML: "node-down-limit: 20s"})
	cutOff, cut := serveBehindRelay(t, r)
	healthy := serve(t, r, oneCopy)
	upids, finish := twoClones(r, cutOff)
	cut()
	finish()
	requireBothClonedOnce(t, r, healthy, upids)
}

func TestAClockThatStepsBackLeavesNoJobWithADeadReplica(t *testing.T) {
	t.Parallel()
	for name, diesFirst := range map[string]bool{"it dies before the step": true, "it dies after the step": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clock := newSteppedClock(t)
			r := startForProcesses(t, rig.Options{Replicas: 1, RedisURL: clock.URL})
			doomed, survivor := serve(t, r, oneCopy), serve(t, r, oneCopy)
			upids, finish := twoClones(r, doomed)
			c := r.Root(rig.Ansible).At(survivor.URL)
			c.AwaitOverview("the survivor knows both jobs", func(s status.Status) bool { return len(s.Jobs) == 2 })
			if diesFirst {
				doomed.stop(syscall.SIGKILL)
			}
			clock.step(r, c, -time.Hour)
			doomed.stop(syscall.SIGKILL)
			finish()
			requireBothClonedOnce(t, r, survivor, upids)
		})
	}
}
