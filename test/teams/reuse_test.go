package teams

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const smallRange = "callers:\n  a@pve: {id-range: 500-503}\n"

func TestARangeDoesNotRunDryWhileItIsEmpty(t *testing.T) {
	r := start(t, smallRange)
	c := builder(r, "a@pve", rig.Terraform)
	destroy(t, c, build(t, c, 3)...)
	require.False(t, c.Check(500).OK(), "an ID is withheld while another is left")
	require.Equal(t, []int{503, 500}, build(t, c, 2))
	require.Equal(t, 501, scan(as(c, rig.Ansible), 500), "a client that looks for itself finds one too")
	require.Equal(t, []int{502}, build(t, c, 1))
	require.Contains(t, c.Get("cluster/nextid").Reason, "unable to get any free VMID")
}

func TestAnIDIsReusedEarlyOnlyIfItsOwnerKnowsAndDoesNotDeleteLate(t *testing.T) {
	r := start(t, smallRange)
	c := builder(r, "a@pve", rig.Terraform)
	build(t, c, 4)
	destroy(t, as(c, rig.Capmox), 500)
	unread := c.Data(c.Destroy(501))
	c.Data(c.Destroy(502))
	r.AwaitIdle()
	require.Contains(t, c.Get("cluster/nextid").Reason, "unable to get any free VMID")

	require.Equal(t, "OK", c.Wait(unread))
	require.Equal(t, 501, offered(t, c))
	require.Contains(t, c.Get("nodes/pve1/qemu/502/status/current").Reason, "does not exist")
	require.Equal(t, 502, offered(t, c))
	require.False(t, c.Check(500).OK())
}

func TestTheWithholdingTimesAreSettings(t *testing.T) {
	r := start(t, "reuse-after: 3h\nreuse-after-failure: 2d\n")
	c := r.Root(rig.Terraform)
	require.Equal(t, "OK", c.Run(c.Clone(500, "")))
	destroy(t, c, 500)
	r.Sim.FailCopies(1)
	require.NotEqual(t, "OK", c.Run(c.Clone(501, "")))
	withheld := r.AwaitEvents(event.IDWithheld, 2)
	require.Equal(t, []string{"for 3h0m0s", "for 48h0m0s"}, []string{withheld[0].Detail, withheld[1].Detail})
}

func TestNeverForbidsReuseByEveryRoad(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: "reuse-after: never\nid-range: 500-502\n", Tune: func(p *limits.Policy) { p.DestroyedFor = time.Nanosecond }})
	c, karpenter := r.Root(rig.Terraform), r.Root(rig.Karpenter)
	r.Sim.AddGuest(pvesim.Guest{VMID: 501})
	require.Equal(t, []int{500}, build(t, c, 1))
	require.False(t, c.Check(501).OK())
	destroy(t, karpenter, 500)
	r.Sim.RemoveGuest(501)

	require.Equal(t, 502, scan(karpenter, 500))
	require.Contains(t, c.Get("cluster/nextid").Reason, "unable to get any free VMID")
	for _, id := range []int{500, 501} {
		refusal := c.Clone(id, "")
		require.Equal(t, http.StatusBadRequest, refusal.Status)
		require.Contains(t, refusal.Reason, "reuse-after is never")
	}
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
	require.Contains(t, r.Caller(r.Sim.PoolToken("team"), rig.Capmox).Get("nodes/pve1/qemu/500/status/current").Reason, "does not exist",
		"a deleting client that may not see the ID can still finish")

	require.True(t, c.Do(http.MethodPost, "/pvegate/api/v1/ids/500/release", "").OK())
	require.Equal(t, []int{500}, build(t, c, 1))
}

func TestOnlyAnOperatorCanAllowAnIDToBeReused(t *testing.T) {
	r := start(t, "reuse-after: never\n")
	c := builder(r, "a@pve", rig.Terraform)
	require.Equal(t, "OK", c.Run(c.Clone(500, "")))
	destroy(t, c, 500)
	require.True(t, c.Do(http.MethodPost, "/pvegate/api/v1/ids/500/release", "").OK(), "it may end the withholding of its own ID")
	require.Contains(t, c.Clone(500, "").Reason, "reuse-after is never")
}
