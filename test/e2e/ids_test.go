package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func offered(t *testing.T, c rig.Caller) int {
	t.Helper()
	id, err := strconv.Atoi(c.Data(c.Get("cluster/nextid")))
	require.NoError(t, err)
	return id
}

// admin returns a second caller that may do anything.
func admin(r *rig.Rig, id string) pvesim.Token {
	token := r.Sim.AddToken(id, false)
	r.Sim.Grant(pve.UserOf(id), "/", "Administrator", true)
	return token
}

func TestNextIDAscendsAndLeavesProxmoxsOwnTenAlone(t *testing.T) {
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		r.Sim.SeedGuests("pve1", 112, 1)
		var ids []int
		token := r.Sim.PoolToken("team")
		for i := range 4 {
			ids = append(ids, offered(t, r.Caller(token, rig.Ansible).At(r.URL(i))))
		}
		require.Equal(t, []int{110, 111, 113, 114}, ids)
	})
}

func TestNextIDCrossesThousandsOfUnseenGuests(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Sim.SeedGuests("pve1", 101, 5000)
	blind := r.Caller(r.Sim.PoolToken("team"), rig.Terraform)
	require.Greater(t, offered(t, blind), 5100)
	cold := r.Sim.Stats().Total()
	require.Less(t, cold, 25)
	offered(t, blind)
	require.Equal(t, 2, r.Sim.Stats().Total()-cold)
}

func TestATakenIDReadsExactlyAsInProxmox(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	holder, other := r.Root(rig.Capmox), r.Caller(admin(r, "other@pve!t"), rig.Capmox)
	require.Equal(t, "500", holder.Data(holder.Check(500)))
	formats := []string{"json", "extjs"}
	var answers []*pve.Reply
	for _, format := range formats {
		answers = append(answers, other.Get("/api2/"+format+"/cluster/nextid?vmid=500"))
	}
	r.Sim.SeedGuests("pve1", 500, 1)
	for i, format := range formats {
		own := other.At(r.Sim.URL()).Get("/api2/" + format + "/cluster/nextid?vmid=500")
		require.Equal(t, own.Error(), answers[i].Error())
		require.JSONEq(t, string(own.Body), string(answers[i].Body))
		require.Equal(t, own.Header.Get("Content-Type"), answers[i].Header.Get("Content-Type"))
	}
}

func TestCheckingOnesOwnReservation(t *testing.T) {
	t.Parallel()
	t.Run("is free once on the connection that was offered it", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		bpg := r.Root(rig.Terraform)
		id := offered(t, bpg)
		require.Equal(t, strconv.Itoa(id), bpg.Data(bpg.Check(id)))
		require.Equal(t, strconv.Itoa(id+1), bpg.Data(bpg.Check(id)))
	})
	t.Run("gives Go clients a fresh ID on another connection", func(t *testing.T) {
		r := rig.Start(t, rig.Options{})
		id, twin := offered(t, r.Root(rig.Terraform)), r.Root(rig.Terraform)
		require.Equal(t, strconv.Itoa(id+1), twin.Data(twin.Check(id)))
	})
	t.Run("is taken for others if it gets claimed meanwhile", func(t *testing.T) {
		r := rig.Start(t, rig.Options{Replicas: 2, Tune: func(p *limits.Policy) { p.RivalWait = time.Minute }})
		first, second := r.Root(rig.Capmox), r.Root(rig.Capmox).At(r.URL(1))
		require.True(t, first.Check(500).OK())
		answer := make(chan *pve.Reply)
		go func() { answer <- second.Check(500) }()
		r.AwaitSim("the second check has passed Proxmox", func() bool { return r.Sim.Count(pvesim.RouteNextID) == 2 })
		require.True(t, first.Clone(500, "").OK())
		require.True(t, (<-answer).SaysTaken())
	})
	t.Run("is free for others if it does not", func(t *testing.T) {
		r := rig.Start(t, rig.Options{Tune: func(p *limits.Policy) { p.RivalWait = 50 * time.Millisecond }})
		require.True(t, r.Root(rig.Capmox).Check(500).OK())
		require.True(t, r.Root(rig.Capmox).Check(500).OK())
	})
}

func TestTheWebUIsChecksReserveNothing(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	ui := r.Root("Mozilla/5.0")
	require.JSONEq(t, `{"data":"110","success":1}`, string(ui.Get("/api2/extjs/cluster/nextid").Body))
	require.Equal(t, "OK", ui.Run(ui.Clone(300, "")))
	require.Equal(t, "OK", ui.Run(ui.Destroy(300)))
	for _, id := range []int{110, 300, 400} { // its own reservation, a withheld ID, a free one
		require.JSONEq(t, fmt.Sprintf(`{"data":"%d","success":1}`, id), string(ui.Get(fmt.Sprint("/api2/extjs/cluster/nextid?vmid=", id)).Body))
	}
	require.True(t, r.Caller(admin(r, "other@pve!t"), rig.Capmox).Check(400).OK())
}

func TestADestroyedIDIsWithheldButMayBeNamed(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	root := r.Root(rig.Terraform)
	require.Equal(t, "OK", root.Run(root.Clone(110, "")))
	require.Equal(t, "OK", root.Run(root.Destroy(110)))
	require.True(t, root.Check(110).SaysTaken())
	require.Equal(t, 111, offered(t, root))
	require.Equal(t, "OK", root.Run(root.Clone(110, "&name=replacement")))
}

func TestRanges(t *testing.T) {
	t.Parallel()
	const ranges = `
id-range: 1000-1003
id-exclude: 1001
callers:
  team@pve: {id-range: 2000-2999}
  team@pve!ci: {id-range: 3000-3999, id-exclude: 3000-3499}
`
	t.Run("apply overall, by user and by token", func(t *testing.T) {
		r := rig.Start(t, rig.Options{YAML: ranges})
		root := r.Root(rig.Terraform)
		require.Equal(t, []int{1000, 1002, 1003}, []int{offered(t, root), offered(t, root), offered(t, root)})
		require.EqualError(t, root.Get("cluster/nextid"), "500 unable to get any free VMID in range [1000, 1003]")
		require.Equal(t, 2000, offered(t, r.Caller(admin(r, "team@pve!laptop"), rig.Terraform)))
		ci := r.Caller(admin(r, "team@pve!ci"), rig.Terraform)
		require.Equal(t, 3500, offered(t, ci))
		require.Equal(t, "3501", ci.Data(ci.Check(4000)), "bpg steps past the end of the range")
		require.True(t, r.Root(rig.Karpenter).Check(1001).SaysTaken())
		require.Equal(t, "OK", root.Run(root.Clone(1001, "")), "an excluded ID may be named")
	})
	t.Run("stay within the datacenter's", func(t *testing.T) {
		r := rig.Start(t, rig.Options{YAML: ranges})
		r.Sim.SetNextIDRange(2500, 2502)
		team := r.Caller(admin(r, "team@pve!laptop"), rig.Terraform)
		require.Equal(t, []int{2500, 2501}, []int{offered(t, team), offered(t, team)})
		require.EqualError(t, team.Get("cluster/nextid"), "500 unable to get any free VMID in range [2500, 2501]")
	})
}

func TestARejectedCallerChangesAndLearnsNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		root := r.Root(rig.Capmox)
		defer r.Sim.HoldAllocations("")()
		require.True(t, root.Clone(200, "").OK())
		upid := root.Data(root.Clone(201, ""))
		decisions := func() int {
			return len(r.Events(event.IDReserved)) + len(r.Events(event.JobQueued)) + len(r.Events(event.JobFailed))
		}
		before := decisions()

		forged := r.Caller(pvesim.Token{ID: r.Sim.RootToken().ID, Secret: "00000000-0000-0000-0000-000000000000"}, rig.Capmox).At(r.URL(1))
		for _, reply := range []*pve.Reply{
			forged.Get("cluster/nextid"), forged.Check(300), forged.Clone(300, ""), forged.Destroy(201),
			forged.Get(rig.TaskPath(upid) + "/status"), forged.Get(rig.TaskPath(upid) + "/log"), forged.Get("nodes/pve1/tasks?source=all"),
			forged.Do(http.MethodDelete, rig.TaskPath(upid), ""), forged.Get("nodes/pve1/qemu/201/config"),
		} {
			require.Equal(t, http.StatusUnauthorized, reply.Status)
			require.Empty(t, reply.Body)
		}
		_, err := nextID(r.Ctx, r.GoProxmox(r.URL(0), pvesim.Token{ID: "root@pam!root", Secret: "wrong"}))
		require.Error(t, err)

		blind := r.Caller(r.Sim.BlindToken(), rig.Capmox).At(r.URL(2))
		for _, call := range []func(rig.Caller) *pve.Reply{
			func(c rig.Caller) *pve.Reply { return c.Clone(201, "") },
			func(c rig.Caller) *pve.Reply { return c.Destroy(201) },
			func(c rig.Caller) *pve.Reply { return c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=300") },
			func(c rig.Caller) *pve.Reply { return c.Do(http.MethodPost, "nodes/pve1/qemu/9000/clone", "name=a") },
			func(c rig.Caller) *pve.Reply { return c.Get("nodes/pve1/qemu/201/config") },
		} {
			reply := call(blind)
			require.Equal(t, http.StatusForbidden, reply.Status)
			require.Equal(t, call(blind.At(r.Sim.URL())).Reason, reply.Reason)
		}
		require.EqualError(t, blind.Get(rig.TaskPath(upid)+"/status"), "403 Permission check failed (/nodes/pve1, Sys.Audit)")
		require.EqualError(t, blind.Do(http.MethodDelete, rig.TaskPath(upid), ""), "403 Permission check failed (/nodes/pve1, Sys.Modify)")
		require.NotContains(t, string(blind.Get("nodes/pve1/tasks?source=all").Body), "UPID")
		require.Equal(t, before, decisions())
	})
}
