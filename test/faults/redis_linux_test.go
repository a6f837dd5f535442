package faults

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// work is what two replicas have under way when Redis fails.
type work struct {
	*rig.Rig
	t               *testing.T
	running, queued string
	offered         int
	finish          func()
}

func startWork(t *testing.T, r *rig.Rig) work {
	w := work{Rig: r, t: t, finish: r.Sim.HoldCopies("")}
	terraform, capmox := r.Root(rig.Terraform), r.Root(rig.Capmox).At(r.URL(1))
	w.running = terraform.Data(terraform.Clone(200, ""))
	w.queued = issued(t, capmox, capmox.Clone(201, ""))
	w.offered, _ = strconv.Atoi(capmox.Data(capmox.Get("cluster/nextid")))
	return w
}

// requireIntact shows that no claim, reservation or job was lost, and none ran twice.
func (w work) requireIntact() {
	t := w.t
	t.Helper()
	other := w.Caller(w.Sim.AddToken("root@pam!other", false), rig.Capmox)
	requireRefusal(t, other.Clone(201, ""), http.StatusBadRequest, "another request is creating it")
	require.True(t, other.Check(w.offered).SaysTaken())
	require.Equal(t, strconv.Itoa(w.offered+1), other.Data(other.Get("cluster/nextid")))
	w.finish()
	for i, upid := range []string{w.running, w.queued} {
		require.Equal(t, "OK", w.Root(rig.Capmox).At(w.URL(i+1)).Wait(upid))
		require.Equal(t, []string{"OK"}, tasksOn(w.Rig, "qmclone", 200+i))
	}
}

func TestRedisOutageDelaysGovernedCallsAndNothingElse(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, outage := range map[string][2]func(*testenv.RedisServer){
		"killed": {(*testenv.RedisServer).Stop, (*testenv.RedisServer).Start},
		"hung":   {(*testenv.RedisServer).Pause, (*testenv.RedisServer).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The outage outlasts every lease.
			r := rig.Start(t, rig.Options{Replicas: 2, Tune: func(p *limits.Policy) { oneAtATime(p); p.Lease = 4 * time.Second }})
			r.Sim.AddGuest(pvesim.Guest{VMID: 300})
			w := startWork(t, r)
			held := cloneLater(r.Ctx, r.Root(rig.Terraform).At(r.URL(1)), 202, "")
			r.AwaitEvents(event.JobQueued, 3)

			outage[0](r.Redis)
			r.AwaitLog("the store is down", 2)
			ansible, capmox := r.Root(rig.Ansible), r.Root(rig.Capmox)
			patient := cloneLater(r.Ctx, capmox, 203, "")
			require.True(t, ansible.Get("nodes/pve1/qemu/300/config").OK())
			require.True(t, ansible.Do(http.MethodPut, "nodes/pve1/qemu/300/config", "cores=2").OK())
			require.True(t, plainGet(t, r, "http://"+r.Gates[0].AdminAddr().String(), "/readyz").OK())
			require.Equal(t, "running", ansible.Status(w.running).Status)
			require.Equal(t, "running", ansible.Status(w.queued).Status)
			requireRefusal(t, ansible.Get("cluster/nextid"), http.StatusInternalServerError, "pvegate: the store is unavailable")
			requireRefusal(t, ansible.Clone(204, ""), http.StatusInternalServerError, "pvegate: the store is unavailable")
			require.Empty(t, patient, "capmox is held")

			outage[1](r.Redis)
			r.AwaitLog("the store is back", 2)
			w.requireIntact()
			require.Equal(t, "OK", capmox.Run(receive(t, r, patient)))
			require.Equal(t, "OK", capmox.Run(receive(t, r, held)))
			require.Equal(t, 4, r.Sim.Count(pvesim.RouteClone), "the refused clone never runs")
		})
	}
}

func TestCapmoxWaitsForRedisUpToTheQueueLimit(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const limit = 4 * time.Second
	r := rig.Start(t, rig.Options{Replicas: 1, Tune: func(p *limits.Policy) { p.QueueWait = limit }})
	r.Redis.Stop()
	began := time.Now()
	requireRefusal(t, r.Root(rig.Capmox).Clone(200, ""), http.StatusInternalServerError, "pvegate: the store is unavailable")
	require.GreaterOrEqual(t, time.Since(began), limit)
}

func TestEmptiedRedisIsRefilledByTheReplicas(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, rig.Options{Replicas: 2, Tune: oneAtATime})
	w := startWork(t, r)
	r.Redis.Flush()
	r.AwaitLog("the store was emptied or lost writes", 2)

	// A newcomer knows only what was put back, the certificate included.
	r.Gates = append(r.Gates, r.NewGate())
	require.Equal(t, "running", r.Root(rig.Capmox).At(r.URL(2)).Status(w.queued).Status)
	w.requireIntact()
}

// snapshot returns a function that puts Redis back as it is now.
func snapshot(t *testing.T, s *testenv.RedisServer) (rollBack func()) {
	const copyKeys = `for _, key in ipairs(redis.call('KEYS', ARGV[2] .. '{*')) do
		redis.call('COPY', key, ARGV[1] .. key:sub(#ARGV[2] + 1), 'REPLACE') end return 1`
	require.NoError(t, s.Do("eval", copyKeys, 0, "saved", "").Err())
	return func() { require.NoError(t, s.Do("eval", copyKeys, 0, "", "saved").Err()) }
}

func TestRolledBackRedisRunsNoJobAgain(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, rig.Options{Replicas: 2, Tune: oneAtATime})
	c := r.Root(rig.Capmox)
	release := r.Sim.HoldAllocations("")
	c.Data(c.Clone(300, ""))
	earlier := issued(t, c, c.Clone(301, ""))
	rollBack := snapshot(t, r.Redis)
	release()
	require.Equal(t, "OK", c.Wait(earlier))
	w := startWork(t, r)

	rollBack()
	r.AwaitLog("the store was emptied or lost writes", 2)
	w.requireIntact()
	require.Equal(t, "OK", c.Wait(earlier))
	require.Equal(t, 4, r.Sim.Count(pvesim.RouteClone))
}

func TestWorkOutlivesTheRedisPrimary(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	r := rig.Start(t, rig.Options{Replicas: 2, RedisURL: group.URL, Tune: oneAtATime})
	w := startWork(t, r)
	group.KillPrimary()
	w.requireIntact()
}

func TestNothingIsPromisedUntilRedisReplicasHaveIt(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	group := testenv.Sentinel(t)
	r := rig.Start(t, rig.Options{Replicas: 2, RedisURL: group.URL, YAML: "redis-replicas: 1", Tune: oneAtATime})
	w := startWork(t, r)
	dead := group.KillPrimary() // The new primary has no replica.
	ansible := r.Root(rig.Ansible)
	requireRefusal(t, ansible.Clone(300, ""), http.StatusInternalServerError, "pvegate: the store is unavailable")

	dead.Start()
	require.NoError(t, dead.Do("replicaof", "127.0.0.1", strings.TrimPrefix(group.Primary().Addr, "127.0.0.1:")).Err())
	require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, nil))
	w.requireIntact()
}

func TestReplicasShareTheirWorkOnEveryKindOfRedis(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"cluster": func(t *testing.T) string { return testenv.Cluster(t).URL },
		"valkey":  func(t *testing.T) string { return testenv.Valkey(t).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			startWork(t, rig.Start(t, rig.Options{Replicas: 2, RedisURL: start(t), Tune: oneAtATime})).requireIntact()
		})
	}
}

func TestReplicaWithAnotherSecretKeyDoesNotStart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f := realFleet(t, rig.Options{Replicas: 1})
	const otherKey = "PVEGATE_SECRET_KEY=another key, which is also long enough"
	stranger := f.command([]string{otherKey}, "serve")
	require.Equal(t, 1, stranger.wait())
	require.Contains(t, stranger.log(), "the secret key differs from the one that this store was set up with")
	f.serve()
	f.serve(otherKey, "PVEGATE_REDIS_PREFIX=other")
}

func TestTwoClustersShareOneRedis(t *testing.T) {
	t.Parallel()
	redis := testenv.Redis(t)
	var offers []string
	for _, prefix := range []string{"east", "west"} {
		r := rig.Start(t, rig.Options{Replicas: 1, RedisURL: redis.URL, YAML: "redis-prefix: " + prefix})
		r.Sim.HoldTasks("")
		c := r.Root(rig.Terraform)
		offers = append(offers, c.Data(c.Get("cluster/nextid")))
		c.Data(c.Clone(200, ""))
	}
	require.Equal(t, offers[0], offers[1])
}

func TestReplicaDoesNotStartWithoutRedis(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Replicas: 1})
	r.Redis.Stop()
	_, err := gateway.Start(context.Background(), gateway.Options{Settings: r.Settings()})
	require.ErrorContains(t, err, "Redis at "+r.Redis.Addr)
}
