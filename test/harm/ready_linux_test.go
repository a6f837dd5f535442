package harm

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const balancersCheck = "/readyz?exclude=store"

func adminPorts(r *rig.Rig) (ports []rig.Caller) {
	for _, g := range r.Gates {
		ports = append(ports, adminPort(r, "http://"+g.AdminAddr().String()))
	}
	return ports
}

func TestReplicasStayWithTheLoadBalancerInAnOutageThatTheyShare(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*pvesim.Node){"away": (*pvesim.Node).Down, "no quorum": func(n *pvesim.Node) { n.SetQuorum(false) }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rig.OnBothStores(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}}}, func(t *testing.T, r *rig.Rig) {
				for _, node := range r.Sim.Nodes() {
					outage(node)
				}
				ports := adminPorts(r)
				r.Poll("all have noticed, and all stay", func() bool {
					noticed, staying := 0, 0
					for i, port := range ports {
						if name == "no quorum" { // Only passing calls show that.
							_ = r.Root(rig.Terraform).At(r.URL(i)).Get("version")
						}
						if !port.Get("/readyz").OK() {
							noticed++
						}
						if port.Get(balancersCheck).OK() {
							staying++
						}
					}
					require.False(t, noticed == len(ports) && staying == 0, "every replica has left")
					return noticed == len(ports) && staying == len(ports)
				})
			})
		})
	}
}

func TestAReplicaLeavesTheLoadBalancerOnlyWhileALivePeerDoesBetter(t *testing.T) {
	t.Parallel()
	r := startForProcesses(t, rig.Options{Replicas: 1})
	addr, cut := relay(t, r.Sim.Node("pve1").Addr(), unchanged)
	port := adminPort(r, serve(t, r, "PVEGATE_UPSTREAM=https://"+addr).Admin)
	cut()
	r.Poll("the replica has lost Proxmox", func() bool { return !port.Get("/readyz").OK() })
	require.Equal(t, http.StatusOK, port.Get(balancersCheck).Status, "it is alone")

	healthy := serve(t, r)
	r.Poll("it leaves", func() bool { return !port.Get(balancersCheck).OK() })
	require.True(t, adminPort(r, healthy.Admin).Get(balancersCheck).OK())

	healthy.stop(syscall.SIGKILL) // Its answer stays on the roll.
	r.Poll("it comes back", func() bool { return port.Get(balancersCheck).OK() })
}

func TestAReplicaWithoutQuorumLeavesForOneThatHasIt(t *testing.T) {
	t.Parallel()
	r := startForProcesses(t, rig.Options{Replicas: 1, Sim: pvesim.Config{Nodes: []string{"pve1", "pve2", "pve3"}}})
	minority := serve(t, r, "PVEGATE_UPSTREAM="+r.Sim.Node("pve1").URL())
	majority := serve(t, r, "PVEGATE_UPSTREAM="+r.Sim.Node("pve2").URL())
	r.Sim.Node("pve1").SetQuorum(false)
	c, port := r.Root(rig.Terraform).At(minority.URL), adminPort(r, minority.Admin)
	r.Poll("it leaves", func() bool { return c.Get("version").OK() && !port.Get(balancersCheck).OK() })
	require.True(t, adminPort(r, majority.Admin).Get(balancersCheck).OK())
}
