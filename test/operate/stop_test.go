package operate

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func onBothStores(t *testing.T, test func(*testing.T, *rig.Rig)) {
	t.Parallel()
	for name, replicas := range map[string]int{"embedded": 0, "redis": 1} {
		t.Run(name, func(t *testing.T) { test(t, newRig(t, rig.Options{Replicas: replicas})) })
	}
}

func TestOnlookersDoNotPutOffAStop(t *testing.T) {
	onBothStores(t, func(t *testing.T, r *rig.Rig) {
		g := startReplica(t, r, gateway.Options{QuietAfter: never}, "")
		c, template := g.root(rig.Terraform), "nodes/pve1/qemu/"+strconv.Itoa(rig.Template)
		for _, path := range []string{
			"version", "nodes", "cluster/resources", "cluster/tasks", "nodes/pve1/tasks", "nodes/pve1/qemu",
			template + "/status/current", "/pvegate/api/v1/status", "/api2/extjs/cluster/nextid",
		} {
			require.True(t, c.Get(path).OK(), path)
		}
		r.Sim.AddUser("monitor@pve", "a password")
		require.True(t, c.Do(http.MethodPost, "access/ticket", "username=monitor@pve&password=a+password").OK())
		require.True(t, g.ready())
		require.NoError(t, receive(g, g.stopLater()))
		require.False(t, g.logged(finishing))
	})
}

func TestALoneReplicaServesUntilItsJobsHaveEndedAndBeenRead(t *testing.T) {
	testenv.Slow(t)
	onBothStores(t, func(t *testing.T, r *rig.Rig) {
		g := startReplica(t, r, gateway.Options{QuietAfter: time.Nanosecond}, oneCopy)
		c, finish := g.root(rig.Capmox), r.Sim.HoldCopies("")
		c.Data(g.root(rig.Terraform).Clone(200, ""))
		stopped := g.stopLater()
		g.awaitLog(`"jobs":1,`)
		require.True(t, g.ready(), "a load balancer must go on sending its clients")
		issued := c.Data(c.Clone(201, ""))
		finish()
		g.await("both have ended", func(v core.View) bool { return v.Unfinished() == 0 })
		require.Never(t, func() bool { return !g.ready() }, 300*time.Millisecond, rig.PollEvery, "a result is unread")
		require.Equal(t, "OK", c.Wait(issued))
		require.NoError(t, receive(g, stopped))
	})
}

func TestAStopWaitsForAClientAtWorkAndNotForItsLists(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, rig.Options{})
	r.Sim.AddGuest(pvesim.Guest{VMID: 300})
	const quiet = 5 * time.Second
	g := startReplica(t, r, gateway.Options{QuietAfter: quiet}, "")
	c := g.root(rig.Terraform)
	require.True(t, c.Do(http.MethodPut, "nodes/pve1/qemu/300/config", "name=a").OK())
	stopped := g.stopLater()
	g.awaitLog(`"jobs":0,"unread_results":0,"clients_at_work":true`)
	began := time.Now()
	r.Poll("the client has followed its guest for longer than the quiet time", func() bool {
		require.True(t, c.Get("nodes/pve1/qemu/300/status/current").OK())
		return time.Since(began) > quiet+time.Second
	})
	r.Poll("it has stopped", func() bool {
		_, _ = c.Try(r.Ctx, http.MethodGet, "cluster/resources", "") // The last one finds the port closed.
		return len(stopped) > 0
	})
	require.NoError(t, <-stopped)
}

func TestAStopThatRunsOutOfTimeIssuesNoTaskID(t *testing.T) {
	onBothStores(t, func(t *testing.T, r *rig.Rig) {
		startReplica(t, r, gateway.Options{}, "").Close() // A peer that has died is none.
		g := startReplica(t, r, gateway.Options{}, oneCopy+"stop-wait: 300ms")
		c, finish := g.root(rig.Terraform), r.Sim.HoldCopies("")
		running := c.Data(c.Clone(200, ""))
		held := g.cloneLater(rig.Terraform, 201)
		require.NoError(t, receive(g, g.stopLater()))
		require.True(t, g.logged("stop-wait is over"))
		refusal := receive(g, held)
		require.Equal(t, http.StatusInternalServerError, refusal.Status)
		require.Contains(t, refusal.Reason, "pvegate: stopping, so this request cannot wait for its turn and was not run")

		next := startReplica(t, r, gateway.Options{}, oneCopy)
		finish()
		require.Equal(t, "OK", next.root(rig.Terraform).Wait(running))
		next.await("nothing is left", func(v core.View) bool { return v.Unfinished() == 0 })
		require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
	})
}

func TestOnlyTheLastLiveReplicaFinishesFirst(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, rig.Options{Replicas: 1})
	start := func() *replica { return startReplica(t, r, gateway.Options{QuietAfter: never}, oneCopy) }
	first, crashed, second := start(), start(), start()
	first.await("all have answered the roll", func(v core.View) bool { roll, _ := v.Roll(); return len(roll) == 3 })
	crashed.Close()
	c, finish := first.root(rig.Terraform), r.Sim.HoldCopies("")
	running := c.Data(c.Clone(200, ""))
	held := first.cloneLater(rig.Terraform, 201)

	require.NoError(t, receive(first, first.stopLater()))
	issued := c.Data(receive(first, held))
	task, _ := pve.ParseUPID(issued)
	require.True(t, task.Issued())

	stopped := second.stopLater()
	second.awaitLog(finishing)
	require.Len(t, second.root(rig.Terraform).Overview().Jobs, 2)

	c = start().root(rig.Terraform)
	require.NoError(t, receive(second, stopped), "a new peer ends the wait")
	finish()
	require.Equal(t, "OK", c.Wait(running))
	require.Equal(t, "OK", c.Wait(issued))
}

func TestParkedJobsDoNotPutOffAStop(t *testing.T) {
	r := newRig(t, rig.Options{})
	g := startReplica(t, r, gateway.Options{QuietAfter: time.Nanosecond}, oneCopy+"callers: {root@pam: {answer-after: 1ms}}")
	c, finish := g.root(rig.Terraform), r.Sim.HoldCopies("")
	running := c.Data(c.Clone(200, ""))
	c.Data(c.Clone(201, ""))
	require.NoError(t, g.Ledger.Do(r.Ctx, (*core.Tx).Restored))
	finish()
	require.Equal(t, "OK", c.Wait(running))
	require.NoError(t, receive(g, g.stopLater()))
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
}
