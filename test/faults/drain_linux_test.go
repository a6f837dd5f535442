package faults

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestDrainFinishesJobsAndSaysWhenItIsSafe(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := realFleet(t, rig.Options{Replicas: 1, YAML: "copies: [local-lvm=1]"})
	first, second := f.serve(), f.serve()
	operate := func(p *process, args ...string) *process {
		return f.command([]string{"PVEGATE_ADMIN_LISTEN=" + strings.TrimPrefix(p.Admin, "http://")}, args...)
	}
	capmox := f.Root(rig.Capmox).At(second.URL)
	finish := f.Sim.HoldCopies("local-lvm")
	terraform := f.Root(rig.Terraform).At(second.URL)
	terraform.Data(terraform.Clone(200, ""))
	queued := issued(t, capmox, capmox.Clone(201, ""))
	calledOff := issued(t, capmox, capmox.Clone(202, ""))

	drain := operate(first, "drain")
	first.await(`"drain-changed"`, 1)
	second.kill()
	second = f.serve() // A drain lasts across a restart.
	capmox = capmox.At(second.URL)
	for _, p := range []*process{first, second} {
		c := capmox.At(p.URL)
		require.Equal(t, "100", c.Data(c.Get("cluster/nextid")), "Proxmox's own answer")
		require.Equal(t, "running", c.Status(queued).Status)
	}
	_, real := f.Sim.Task(capmox.Data(capmox.Clone(203, "")))
	require.True(t, real, "a new clone is not queued")
	require.Equal(t, "OK", capmox.Run(capmox.Destroy(202)), "a destroy still calls off its queued clone")
	require.Contains(t, capmox.Wait(calledOff), "cancelled")

	finish()
	f.AwaitSim("the queued clone has run", func() bool { return strings.Join(tasksOn(f.Rig, "qmclone", 201), "") == "OK" })
	early := operate(second, "drain", "--timeout", "2s")
	require.Equal(t, 1, early.wait(), "its client has yet to read the result")
	require.Equal(t, "OK", capmox.Wait(queued))
	require.Zero(t, drain.wait())
	require.Contains(t, strings.ToLower(drain.log()), "safe to")
	require.Equal(t, 3, f.Sim.Count(pvesim.RouteClone))

	require.Zero(t, operate(second, "resume").wait())
	require.Equal(t, "110", capmox.Data(capmox.Get("cluster/nextid")))
	capmox = capmox.At(first.URL)
	requireRefusal(t, capmox.Clone(201, ""), http.StatusBadRequest, "pvegate: a guest has this ID")
}
