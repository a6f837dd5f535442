package teams

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestAHigherPriorityGoesFirst(t *testing.T) {
	r := start(t, "copies: {local-lvm: 1}\ncallers:\n  low@pve: {priority: -1, answer-after: 1ms}\n  mid@pve: {answer-after: 1ms}\n  high@pve: {priority: 5, answer-after: 1ms}\n")
	release := r.Sim.HoldAllocations("local-lvm")
	for i, user := range []string{"low@pve", "mid@pve", "high@pve"} {
		c := builder(r, user, rig.Terraform)
		c.Data(c.Clone(500+10*i, ""))
		c.Data(c.Clone(501+10*i, ""))
	}
	release()
	r.AwaitIdle()
	require.Equal(t, []int{500, 520, 521, 510, 511, 501}, startOrder(r))
}

func TestATeamsLimitOnRunningJobsHoldsAcrossStoragesAndMembers(t *testing.T) {
	r := start(t, "callers:\n  web: {members: [a@pve, b@pve], max-running: 1, answer-after: 1ms}\n")
	a, b, root := builder(r, "a@pve", rig.Terraform), builder(r, "b@pve", rig.Terraform), r.Root(rig.Terraform)
	release := r.Sim.HoldCopies("local-lvm")
	a.Data(a.Clone(500, "&storage=local-lvm"))
	second := b.Data(b.Clone(501, "&storage=local"))
	require.Equal(t, "OK", root.Run(root.Clone(600, "&storage=local")), "it keeps nobody else from the storage")
	require.Equal(t, "OK", b.Run(b.Do(http.MethodPost, "nodes/pve1/qemu/600/status/start", "")), "and a call that needs no storage does not count")
	require.NotContains(t, startOrder(r), 501)
	require.Contains(t, b.TaskLog(second), "max-running of web")
	release()
	require.Equal(t, "OK", b.Wait(second))
}

func TestATeamsLimitOnQueuedJobsRefusesOrKeepsWaiting(t *testing.T) {
	r := start(t, "copies: {local-lvm: 1}\ncallers:\n  web: {members: [a@pve, b@pve], max-queued: 2, answer-after: 1ms}\n")
	a, capmox := builder(r, "a@pve", rig.Terraform), builder(r, "b@pve", rig.Capmox)
	release := r.Sim.HoldAllocations("local-lvm")
	for id := 500; id <= 502; id++ {
		a.Data(a.Clone(id, ""))
	}
	refusal := a.Clone(503, "")
	require.Equal(t, http.StatusInternalServerError, refusal.Status)
	require.Equal(t, "pvegate: the queue is full for web, whose max-queued is 2", refusal.Reason)
	require.Equal(t, "OK", a.Run(a.Destroy(502)), "a destroy that shortens the queue is let in")
	a.Data(a.Clone(503, ""))

	// After any error capmox would leave its machine unconfigured.
	asked, answer := r.Sim.Count(pvesim.RouteNextID), make(chan *pve.Reply)
	go func() { answer <- capmox.Clone(504, "") }()
	r.Poll("capmox's clone has been planned", func() bool { return r.Sim.Count(pvesim.RouteNextID) > asked })
	a.AwaitOverview("the queue is as it was", func(s status.Status) bool { return s.Counts.Queued == 2 })
	release()
	require.Equal(t, "OK", capmox.Run(<-answer))
	require.Len(t, r.Events(event.JobRefused), 1)
}
