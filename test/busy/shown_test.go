package busy

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// listed reads a list, by one of its entries' fields.
func (s *scene) listed(c rig.Caller, path, key string) map[string]pve.Params {
	s.t.Helper()
	list, err := pve.Decode[[]pve.Params](c.Get(path))
	require.NoError(s.t, err)
	byKey := map[string]pve.Params{}
	for _, entry := range list.Data {
		require.NotContains(s.t, byKey, entry[key], "listed twice")
		byKey[entry[key]] = entry
	}
	return byKey
}

func (s *scene) panel(c rig.Caller) map[string]pve.Params {
	return s.listed(c, "cluster/tasks", "upid")
}

func (s *scene) loggedIn(user string) rig.Caller {
	s.Sim.AddUser(user, "a password")
	c := s.Root(webUI.agent)
	c.Header.Del("Authorization")
	login, err := pve.Decode[pve.Params](c.Do(http.MethodPost, "access/ticket", "password=a+password&username="+user))
	require.NoError(s.t, err)
	c.Header.Set("Cookie", "PVEAuthCookie="+url.QueryEscape(login.Data["ticket"]))
	return c
}

// requirePassed checks that a call reaches Proxmox as the client made it.
func (s *scene) requirePassed(c rig.Caller, path string) {
	s.t.Helper()
	formats := make(chan string, 8)
	defer s.Sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Path == "/"+path {
			formats <- r.Format
		}
		return pvesim.Pass
	})()
	require.True(s.t, c.Get("/api2/extjs/"+path).OK())
	require.Equal(s.t, "extjs", <-formats, "pvegate's own calls ask for JSON")
}

func TestTheTaskPanelShowsAQueuedCloneAndThenItsRefusal(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	root := s.Root(webUI.agent)
	release := s.allocating(s.client(terraform), "local-lvm")
	s.requirePassed(root, "cluster/tasks")

	queued := s.task(s.client(webUI), clone(400, ""))
	entry := s.panel(root)[queued.upid]
	require.ElementsMatch(t, strings.Fields("upid node pid starttime type id user tokenid saved"), slices.Collect(maps.Keys(entry)))
	require.NotEqual(t, "0", entry["pid"])
	require.Equal(t, entry, s.listed(root, "/api2/extjs/cluster/tasks", "upid")[queued.upid])
	require.Contains(t, string(root.Get("/api2/extjs/cluster/tasks").Body), `"success":1`)
	require.NotContains(t, string(root.Get("cluster/tasks").Body), `"total"`)

	s.Sim.Inject(pvesim.RouteClone, 1, pvesim.Fault{Status: http.StatusInternalServerError, Reason: "no such pool"})
	release()
	require.Equal(t, "no such pool", s.client(webUI).wait(queued))
	entry = s.panel(root)[queued.upid]
	require.ElementsMatch(t, strings.Fields("upid node starttime endtime type id user tokenid saved status"), slices.Collect(maps.Keys(entry)))
	require.Equal(t, "no such pool", entry["status"])
}

func TestTheTaskPanelShowsAJobOnceToThoseWhoWouldSeeItsTask(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	token := s.Sim.AddToken("ops@pve!ci", false)
	for _, path := range []string{"/vms", "/storage", "/sdn"} {
		s.Sim.Grant("ops@pve", path, "Administrator", true)
	}
	s.Sim.Grant("audit@pve", "/", "Sys.Audit", false)
	s.Sim.Grant("nodes@pve", "/nodes", "Sys.Audit", true)
	release := s.allocating(s.client(terraform), "local-lvm")
	ops := s.clientWith(capmox, token)
	job := s.task(ops, clone(400, ""))
	release()
	require.Equal(t, ok, ops.wait(job))

	for name, viewer := range map[string]struct {
		rig.Caller
		sees bool
	}{
		"its user": {s.loggedIn("ops@pve"), true}, "an auditor": {s.loggedIn("audit@pve"), true},
		"its token": {ops.caller, false}, "an auditor of nodes": {s.loggedIn("nodes@pve"), false},
	} {
		shown, direct := s.panel(viewer.Caller), s.panel(viewer.At(s.Sim.URL()))
		require.Equal(t, viewer.sees, len(direct) > 0, name)
		require.Len(t, shown, len(direct), "%s: the job stands in place of its attempt", name)
		require.Equal(t, viewer.sees, shown[job.upid]["status"] == ok, name)
	}
	forged := s.Caller(pvesim.Token{ID: "root@pam!root", Secret: "wrong"}, webUI.agent)
	require.Equal(t, http.StatusUnauthorized, forged.Get("cluster/tasks").Status)
}

func TestTheTaskPanelShowsOnlyTheNewestOfALongQueue(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := start(t, rig.Options{})
	s.allocating(s.client(terraform), "local-lvm")
	var last answer
	for i := range 105 {
		last = s.task(s.client(ansible), clone(400+i, ""))
	}
	panel := s.panel(s.Root(webUI.agent))
	require.Len(t, panel, 1+100)
	require.Contains(t, panel, last.upid)
}

func TestANewGuestHasItsNameInTheClustersList(t *testing.T) {
	bothWays(t, rig.Options{}, func(t *testing.T, s *scene) {
		c := s.client(terraform)
		names := func() map[string]pve.Params { return s.listed(c.caller, "cluster/resources", "id") }
		s.requirePassed(c.caller, "cluster/resources")

		// Proxmox reports once more, and then not again in this test.
		s.Sim.AddGuest(pvesim.Guest{VMID: 401, Name: "earlier"})
		s.Sim.UpdateTimings(func(t *pvesim.Timings) { t.ResourceLag = time.Hour })
		s.Sim.RemoveGuest(401)

		for id, more := range map[int]string{400: "&name=new", 401: "&name=later", 402: ""} {
			require.Equal(t, ok, c.run(clone(id, more)))
		}
		shown := names()
		require.Equal(t, s.either("", "new"), shown["qemu/400"]["name"])
		require.Equal(t, s.either("earlier", "later"), shown["qemu/401"]["name"])
		require.Regexp(t, s.either("^$", "^Copy-of-VM-"), shown["qemu/402"]["name"])
		require.Equal(t, "unknown", shown["qemu/400"]["status"])

		s.Sim.RemoveGuest(400)
		require.NotContains(t, names(), "qemu/400")
		require.NotContains(t, string(s.clientWith(terraform, s.Sim.BlindToken()).caller.Get("cluster/resources").Body), "later")
	})
}

func TestAGuestThatIsRenamedAtOnceKeepsItsNewName(t *testing.T) {
	t.Parallel()
	s := start(t, rig.Options{})
	c := s.client(terraform)
	require.Equal(t, ok, c.run(clone(400, "&name=first")))
	require.Equal(t, ok, c.run(put(vm(400)+"/config", "name=second")))
	require.Equal(t, "second", s.listed(c.caller, "cluster/resources?type=vm", "id")["qemu/400"]["name"])
}

func TestANodeWithoutQuorumIsShownAsSuch(t *testing.T) {
	t.Parallel()
	s := start(t, threeNodes())
	s.Sim.Node("pve1").SetQuorum(false)
	root := s.Root(rig.Terraform)
	shown := root.AwaitOverview("the node is seen without quorum", func(o status.Status) bool {
		return root.Get("cluster/nextid").OK() && o.Upstreams[0].NoQuorum
	})
	require.True(t, shown.Upstreams[0].Healthy)
	require.False(t, shown.Upstreams[1].NoQuorum)
}

func BenchmarkTaskPanelWithTenThousandQueuedJobs(b *testing.B) {
	r := rig.Start(b, rig.Options{Quiet: true, Tune: func(p *limits.Policy) { p.QueueLength = 100_000 }})
	defer r.Sim.HoldAllocations("")()
	c := r.Root(rig.Capmox)
	c.Data(c.Clone(199, ""))
	require.NoError(b, r.Gates[0].Ledger.Do(r.Ctx, func(tx *core.Tx) {
		for vmid := 10_000; vmid < 20_000; vmid++ {
			id := strconv.Itoa(vmid)
			task := pve.UPID{Node: "pve1", PID: int64(vmid), Type: "qmclone", ID: "9000", Caller: "root@pam"}.String()
			j := job.Job{ID: id, Reply: job.Reply{IDToIssue: task, TaskID: task}}
			j.Asked = job.Request{Kind: "qemu-clone", Caller: "root@pam", Node: "pve1", VMID: vmid}
			j.Steps = []job.Step{{Class: job.Bulk}}
			j.Take(job.StorageLock(job.Lane{Node: "pve1", Storage: "local-lvm"}), job.Exclusive)
			_, _ = tx.Admit(core.Application{Job: j}) // They are counted below.
		}
	}))
	require.GreaterOrEqual(b, c.Overview().Counts.Queued, 10_000)
	for b.Loop() {
		reply := c.Get("cluster/tasks")
		require.True(b, reply.OK())
		b.ReportMetric(float64(len(reply.Body)), "bytes/answer")
	}
}
