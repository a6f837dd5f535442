package faults

import (
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// twoNodes has template 9001 on pve1 and 9002 on pve2, both on the shared storage.
func twoNodes(t *testing.T, tune func(*limits.Policy)) *rig.Rig {
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}, Tune: tune})
	r.Sim.AddTemplate("pve1", 9001, "shared")
	r.Sim.AddTemplate("pve2", 9002, "shared")
	return r
}

const onPVE1, onPVE2 = "nodes/pve1/qemu/9001/clone", "nodes/pve2/qemu/9002/clone"

// queueForPVE2 leaves clone 201 queued for pve2, behind one on pve1 that waits for release.
func queueForPVE2(t *testing.T, r *rig.Rig) (upid string, release func()) {
	release = r.Sim.HoldAllocations("shared")
	terraform, capmox := r.Root(rig.Terraform), r.Root(rig.Capmox)
	terraform.Data(terraform.Do(http.MethodPost, onPVE1, "full=1&newid=200"))
	return issued(t, capmox, capmox.Do(http.MethodPost, onPVE2, "full=1&newid=201")), release
}

func TestCallsGoStraightToTheirNodeAndFailOver(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := twoNodes(t, func(p *limits.Policy) { p.ProxmoxWait = time.Second })
	var via sync.Map
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		via.Store(req.Route, req.Via)
		return pvesim.Pass
	})
	nodeOf := func(route string) string { node, _ := via.Load(route); return node.(string) }
	c, admin := r.Root(rig.Terraform), "http://"+r.Gates[0].AdminAddr().String()
	require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, onPVE2, "newid=200")))
	require.Equal(t, "pve2", nodeOf("/nodes/{node}/qemu/{vmid}/clone"))
	require.Equal(t, "pve1", nodeOf("/cluster/nextid"))

	r.Sim.Node("pve1").Down()
	require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, onPVE2, "newid="+c.Data(c.Get("cluster/nextid")))))
	require.Equal(t, "pve2", nodeOf("/cluster/nextid"))
	require.True(t, c.Do(http.MethodPost, "pools", "poolid=a").OK(), "a write that was not sent moves on")
	require.Equal(t, 595, c.Clone(300, "").Status)
	require.Equal(t, http.StatusInternalServerError, r.Root(rig.Capmox).Clone(300, "").Status, "go-proxmox reads 595 as success")
	require.True(t, plainGet(t, r, admin, "/readyz").OK())

	r.Sim.Node("pve2").Down()
	requireRefusal(t, c.Get("version"), http.StatusInternalServerError, "pvegate: no Proxmox node can be reached")
	require.Equal(t, http.StatusServiceUnavailable, plainGet(t, r, admin, "/readyz").Status)

	require.NoError(t, r.Sim.Node("pve1").Up())
	require.Equal(t, "OK", c.Run(c.Clone(300, "")))
	require.Zero(t, r.Sim.Stats().Rejected, "health checks need no credential")
}

func TestOnlyAReadIsRepeatedAfterAFailedRelay(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := twoNodes(t, nil)
	c := r.Root(rig.Terraform)
	for _, status := range []int{595, 596, 599} {
		r.Sim.Inject(pvesim.RouteResources, 2, pvesim.Fault{Status: status, Reason: "relay failed"})
		require.True(t, c.Get("cluster/resources").OK())
	}
	r.Sim.Inject("POST /pools", 1, pvesim.LoseReplyEOF)
	requireRefusal(t, c.Do(http.MethodPost, "pools", "poolid=a"), http.StatusInternalServerError, "the outcome is unknown")
	require.Equal(t, 1, r.Sim.Count("POST /pools"))
}

func TestJobWaitsForItsNodeAndHoldsNobodyUp(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := twoNodes(t, nil)
	upid, release := queueForPVE2(t, r)
	r.Sim.Node("pve2").Down()
	release()
	r.AwaitEvents(event.JobRequeued, 1)
	c := r.Root(rig.Terraform)
	require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, onPVE1, "full=1&newid=202")), "in the same lane")
	require.Equal(t, "running", c.Status(upid).Status)

	require.NoError(t, r.Sim.Node("pve2").Up())
	require.Equal(t, "OK", c.Wait(upid))
	require.Equal(t, []string{"OK"}, tasksOn(r, "qmclone", 201))
}

func TestJobOnANodeThatStaysDownFails(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	outages := map[string]func(*testing.T, *rig.Rig){
		"it refuses connections": func(_ *testing.T, r *rig.Rig) { r.Sim.Node("pve2").Down() },
		"only its daemon is down": func(_ *testing.T, r *rig.Rig) {
			r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
				if req.Node == "pve2" && (req.Is(pvesim.RouteClone) || req.Is(pvesim.RouteTaskStatus)) {
					return pvesim.Fault{Status: 595, Reason: "Connection refused"}
				}
				return pvesim.Pass
			})
		},
		"it hangs for longer than a lease": func(t *testing.T, r *rig.Rig) {
			r.Sim.Node("pve2").Down()
			mute, err := net.Listen("tcp", r.Sim.Node("pve2").Addr())
			require.NoError(t, err)
			t.Cleanup(func() { _ = mute.Close() })
		},
	}
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := twoNodes(t, func(p *limits.Policy) { p.NodeDown, p.Lease = 2*time.Second, 2*time.Second })
			upid, release := queueForPVE2(t, r)
			outage(t, r)
			release()
			require.Equal(t, "pvegate: node pve2 has been unreachable for 2s", r.Root(rig.Capmox).Wait(upid))
			require.Empty(t, tasksOn(r, "qmclone", 201))
			require.Len(t, r.Events(event.JobRequeued), 1)
		})
	}
}

func TestTaskOnANodeThatStaysDownFreesItsLaneAndEndsAsUnknown(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := twoNodes(t, func(p *limits.Policy) {
		p.NodeDown = 10 * time.Second // Several of the slowest polls, so that one falls between the two limits.
		p.Turn, p.Copies = 200*time.Millisecond, map[string]int{"shared": 1}
	})
	c := r.Root(rig.Terraform)
	finish := r.Sim.HoldCopies("shared")
	upid := c.Data(c.Do(http.MethodPost, onPVE2, "full=1&newid=200"))
	r.Sim.Node("pve2").Down()
	next := c.Data(c.Do(http.MethodPost, onPVE1, "full=1&newid=201"))
	require.Empty(t, r.Events(event.JobFailed), "the lane was freed before the job ended")
	finish()
	require.Equal(t, "OK", c.Wait(next))
	require.Equal(t, "pvegate: outcome unknown: node pve2 has not answered about the task for 10s", c.Wait(upid))
}
