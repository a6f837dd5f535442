package teams

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestOthersAreOfferedATeamsIDsOnlyWhenNothingElseIsLeft(t *testing.T) {
	r := start(t, "id-range: 500-505\ncallers:\n  a@pve: {id-range: 500-502}\n")
	b := builder(r, "b@pve", rig.Terraform)
	require.Equal(t, 503, scan(builder(r, "c@pve", rig.Karpenter), 500), "a client that looks upwards is led past them")
	require.Equal(t, "504", b.Data(b.Check(501)), "and one that takes the number in the answer is given another")
	require.Equal(t, []int{505, 500}, build(t, b, 2))
	require.Equal(t, "OK", b.Run(b.Clone(502, "")), "a range that is not strict refuses nobody")
}

func TestARangeInsideAnotherIsLeftToItsOwnTeam(t *testing.T) {
	r := start(t, "callers:\n  a@pve: {id-range: 500-503}\n  b@pve: {id-range: 500-501}\n")
	require.Equal(t, 502, offered(t, builder(r, "a@pve", rig.Terraform)))
	require.Equal(t, 500, offered(t, builder(r, "b@pve", rig.Terraform)))
}

const strictWeb = "callers:\n  web:\n    members: [a@pve, b@pve!t]\n    id-range: 500-502\n    strict: true\n"

func TestAStrictRangeCapsItsMembersTogether(t *testing.T) {
	r := start(t, strictWeb)
	a, b := builder(r, "a@pve", rig.Terraform), builder(r, "b@pve", rig.Ansible)
	require.Equal(t, []int{500, 501, 502}, append(build(t, a, 2), build(t, b, 1)...))
	require.Equal(t, "unable to get any free VMID in range [500, 502] (pvegate: the strict range 500-502 of web is used up)", a.Get("cluster/nextid").Reason)
	destroy(t, b, 502)
	require.Equal(t, []int{502}, build(t, a, 1))
}

func TestAStrictRangeBindsEveryWayToMakeAGuest(t *testing.T) {
	r := start(t, strictWeb)
	r.Sim.AddGuest(pvesim.Guest{VMID: 200, Config: map[string]string{"scsi0": "local-lvm:1"}})
	backup := r.Sim.AddBackup(200, "local")
	member, root := builder(r, "a@pve", rig.Terraform), r.Root(rig.Capmox)
	for _, c := range []struct {
		caller rig.Caller
		vmid   int
		rule   string
	}{{member, 600, "it is outside"}, {root, 501, "it is in"}} {
		for path, form := range map[string]string{
			fmt.Sprintf("qemu/%d/clone", rig.Template): "newid=%d", "qemu": "vmid=%d", "qemu/": "force=1&archive=" + backup + "&vmid=%d",
			"lxc": "ostemplate=local:vztmpl/debian.tar.zst&vmid=%d",
		} {
			// Terraform would repeat a 5xx, and "already exists" would make Telmate and Packer try again without end.
			reply := c.caller.Do(http.MethodPost, "nodes/pve1/"+path, fmt.Sprintf(form, c.vmid))
			require.Equal(t, http.StatusBadRequest, reply.Status, path)
			require.Equal(t, fmt.Sprintf("unable to create VM %d: the ID is not available (pvegate: %s the strict range 500-502 of web)", c.vmid, c.rule), reply.Reason)
		}
	}
	require.Empty(t, r.Sim.Created())

	require.Equal(t, 503, scan(r.Root(rig.Karpenter), 500))
	require.Equal(t, 500, scan(builder(r, "b@pve", rig.Karpenter), 497))
	require.True(t, builder(r, "b@pve", rig.Karpenter).Check(20000).OK(), "above its range it would look for ever, so its clone is refused instead")
	require.Equal(t, "OK", member.Run(member.Clone(502, "")))
	require.Equal(t, "OK", root.Run(root.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=502&force=1&archive="+backup)), "a restore over a guest makes no new one")
}

func TestAFullRangeOfUnseenGuestsIsNotAskedAboutAgainAndAgain(t *testing.T) {
	const size = 300
	r := start(t, "id-range: 1000-1299\n")
	r.Sim.SeedGuests("pve1", 1000, size)
	r.Sim.RemoveGuest(1100)
	r.Sim.RemoveGuest(1200)
	c := r.Caller(r.Sim.PoolToken("team"), rig.Capmox)
	require.ElementsMatch(t, []int{1100, 1200}, []int{offered(t, c), offered(t, c)})
	require.Contains(t, c.Get("cluster/nextid").Reason, "unable to get any free VMID")

	before := r.Sim.Count(pvesim.RouteNextID)
	require.Contains(t, c.Get("cluster/nextid").Reason, "unable to get any free VMID")
	require.LessOrEqual(t, r.Sim.Count(pvesim.RouteNextID)-before, 16)

	r.Sim.RemoveGuest(1234)
	require.Equal(t, 1234, offered(t, r.Root(rig.Terraform)), "who can list the guests finds at once one that has gone without pvegate")
	destroy(t, r.Root(rig.Terraform), 1050)
	require.Equal(t, 1050, offered(t, c), "and anyone finds one that has gone through it")
	require.Len(t, r.Events(event.IDExhausted), 2)
}
