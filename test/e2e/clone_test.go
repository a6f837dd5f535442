package e2e

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// busy fills local-lvm's lane with a clone that cannot finish until release.
func busy(r *rig.Rig) (release func()) {
	release = r.Sim.HoldAllocations("local-lvm")
	bpg := r.Root(rig.Terraform)
	bpg.Data(bpg.Clone(199, ""))
	return release
}

// patientTurns keeps a held turn from ending by itself on a slow machine.
var patientTurns = rig.Options{Tune: func(p *limits.Policy) { p.Turn = p.QueueWait }}

func TestNoSpellingSlipsPastAClaim(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	defer r.Sim.HoldTasks("qmclone")()
	require.True(t, r.Root(rig.Terraform).Clone(310, "&name=first").OK())

	const path, json = "/api2/json/nodes/pve1/qemu/9000/clone", "application/json"
	for _, c := range []struct{ target, contentType, body string }{
		{path + "/", "", "newid=310"},
		{"/api2//json//nodes/pve1//qemu/9000/clone", "", "newid=310"},
		{"/%61pi2/json/nodes/pve1/qemu%2F9000/%63lone", "", "newid=310"},
		{path + "%0A", "", "newid=310"},
		{path + "#x", "", "newid=310"},
		{"//x" + path, "", "newid=310"},
		{"/api2/json/nodes/localhost/qemu/9000/clone", "", "newid=310"},
		{"/api2/extjs/nodes/pve1/qemu/9000/clone", "", "newid=310"},
		{"/api2/htmljs/nodes/pve1/qemu/9000/clone", "", "newid=310"},
		{"/api2/html/nodes/pve1/qemu/9000/clone", "", "newid=310"},
		{"/api2/png/nodes/pve1/qemu/9000/clone", "", "newid=310"},
		{"/api2/spiceconfig/nodes/pve1/qemu/9000/clone", "", "newid=310"},
		{path + "?newid=310", "", "newid=311"},
		{path + "?name=a;newid=310", json, `{"newid":311}`},
		{path, "application/x-www-form-urlencoded; charset=UTF-8", "name=a;%6eewid=%33%310=junk&"},
		{path, "", "newid&newid=310%0A"},
		{path, json, `{"newid":"310"}`},
		{path, json + ", text/plain", `{"newid":311,"newid":3.1e2}`},
	} {
		caller := r.Root(rig.Terraform)
		if c.contentType != "" {
			caller.Header.Set("Content-Type", c.contentType)
		}
		require.Contains(t, string(caller.Do(http.MethodPost, c.target, c.body).Body), "unable to create VM 310: config file already exists", c)
	}
	require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone))
}

func TestAMalformedRequestGetsProxmoxsAnswer(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, patientTurns)
	defer busy(r)()
	const path, json = "nodes/pve1/qemu/9000/clone", "application/json"
	for _, c := range []struct{ method, target, contentType, body string }{
		{"POST", path, "", "newid=abc"},
		{"POST", path, "", "newid=0302"},
		{"POST", path, "", "newid="},
		{"POST", path, "", "newid=301&newid=302"},
		{"POST", path, "", "newid=301&full=yes"},
		{"POST", path, "", "newid=301&full=1&storage=nowhere"},
		{"POST", path, "", "newid=301&name=under_score"},
		{"POST", path, "", "newid=301&full=1&format=a.b"},
		{"POST", path, "", "newid=301&storage=local-lvm"},
		{"POST", path, json, `{"newid":`},
		{"POST", path, json, `[301]`},
		{"POST", path, "text/plain", "newid=301"},
		{"POST", path, "", "newid=301&description=" + strings.Repeat("x", pve.MaxBody)},
		{"POST", "nodes/pve1/qemu/8888/clone", "", "newid=301"},
		{"POST", "nodes/pve1/qemu/09000/clone", "", "newid=301"},
		{"POST", "nodes/nowhere/qemu/9000/clone", "", "newid=301"},
		{"POST", "nodes/" + strings.Repeat("n", 300) + "/qemu", "", "vmid=301"},
		{"POST", path, "", "newid=301&full=1&storage=no:such"},
		{"POST", "/api2/text/" + path, "", "newid=301"},
		{"POST", "/api2/extjs/" + path, "", "newid=301&full=1&storage=nowhere"},
		{"POST", "nodes/pve1/qemu", "", "name=no-id"},
		{"DELETE", "nodes/pve1/qemu/777", "", ""},
		{"DELETE", "nodes/pve1/qemu/9000", "", "purge=1"},
		{"GET", "cluster/nextid?vmid=", "", ""},
		{"GET", "cluster/nextid?vmid=99", "", ""},
		{"GET", "cluster/nextid?colour=red", "", ""},
		{"GET", "cluster/nextid", "", "a=b"},
		{"POST", "cluster/nextid", "", ""},
		{"GET", "nodes/pve1/tasks/UPID:pve1:40000001:00000001:6B2DED84:qmclone:9000:root@pam:/status", "", ""},
		{"GET", "nodes/pve1/tasks/nonsense/log", "", ""},
	} {
		caller := r.Root(rig.Capmox)
		if c.contentType != "" {
			caller.Header.Set("Content-Type", c.contentType)
		}
		label := c.method + " " + c.target + " " + c.body[:min(len(c.body), 60)]
		want, got := caller.At(r.Sim.URL()).Do(c.method, c.target, c.body), caller.Do(c.method, c.target, c.body)
		require.Equal(t, want.Error(), got.Error(), label)
		if strings.HasPrefix(string(want.Body), "{") {
			require.JSONEq(t, string(want.Body), string(got.Body), label)
		}
	}
	require.True(t, r.Root(rig.Capmox).Check(301).OK(), "a refused call leaves no claim")
}

func TestACloneWithoutAnIDGetsOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
		require.Empty(t, parallel(10, func(i int) error {
			name := "vm-" + strconv.Itoa(i)
			reply := r.Root(rig.Ansible).At(r.URL(i)).Do(http.MethodPost, "nodes/pve1/qemu/9000/clone", "name="+name)
			answer, err := pve.Decode[string](reply)
			if err != nil {
				return err
			}
			r.AwaitSim(name, func() bool { guest, _ := r.Sim.Guest(answer.VMID); return guest.Name == name })
			require.Equal(t, strconv.Itoa(answer.VMID), reply.Header.Get("X-Pvegate-Vmid"))
			return nil
		}))
		require.Len(t, createdNames(r), 10)
	})
}

func TestAConflictAfterA5xxOmitsTheWordsThatBpgTakesForSuccess(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	bpg := r.Root(rig.Terraform)
	r.Sim.Inject(pvesim.RouteClone, 1, pvesim.Fault{Status: 500, Reason: "ipcc_send_rec failed"})
	require.EqualError(t, bpg.Clone(300, ""), "500 ipcc_send_rec failed")
	r.Sim.SeedGuests("pve1", 300, 1)
	reply := bpg.Clone(300, "")
	require.Equal(t, http.StatusBadRequest, reply.Status)
	require.NotContains(t, reply.Reason+string(reply.Body), "already exists")
}

func TestAHeldRequestGetsTheRealTaskOrIsDroppedOnHangUp(t *testing.T) {
	t.Parallel()
	rig.OnBothStores(t, patientTurns, func(t *testing.T, r *rig.Rig) {
		release := busy(r)
		bpg := r.Root(rig.Terraform).At(r.URL(1))
		held := make(chan *pve.Reply)
		go func() { held <- bpg.Clone(200, "") }()
		ctx, hangUp := context.WithCancel(r.Ctx)
		go func() { _, _ = bpg.Try(ctx, http.MethodPost, "nodes/pve1/qemu/9000/clone", "full=1&newid=201") }()
		r.AwaitEvents(event.JobQueued, 3)
		hangUp()
		require.Equal(t, job.Dropped, r.AwaitEvents(event.JobFailed, 1)[0].Job.End.Outcome)

		release()
		task, real := r.Sim.Task(bpg.Data(<-held))
		require.True(t, real)
		require.Equal(t, 200, task.VMID)
		r.AwaitIdle()
		require.Len(t, r.Sim.Created(), 2, "pvegate watches tasks that nobody polls")
		require.Len(t, r.AwaitEvents(event.JobDone, 2), 2)
	})
}

func TestAnIssuedTaskIDAnswersLikeARealOne(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	rig.OnBothStores(t, patientTurns, func(t *testing.T, r *rig.Rig) {
		release := busy(r)
		capmox, elsewhere := r.Root(rig.Capmox), r.Root(rig.Capmox).At(r.URL(1))
		upid, doomed := capmox.Data(capmox.Clone(200, "")), capmox.Data(capmox.Clone(201, ""))
		issued, ok := pve.ParseUPID(upid)
		require.True(t, ok)
		require.Greater(t, issued.PID, int64(1<<22))

		require.NotContains(t, string(elsewhere.Get(rig.TaskPath(upid)+"/status").Body), "exitstatus")
		require.Equal(t, pve.Task{
			UPID: upid, Node: "pve1", PID: issued.PID, PStart: issued.PStart, StartTime: issued.Start,
			Type: "qmclone", ID: "9000", User: "root@pam", TokenID: "root", Status: "running",
		}, elsewhere.Status(upid))
		require.Regexp(t, `^pvegate: waiting for a turn on pve1/local-lvm, behind qemu-clone \d+\n$`, elsewhere.TaskLog(upid))
		require.Contains(t, string(elsewhere.Get("nodes/pve1/tasks?source=active").Body), upid)
		require.NotContains(t, string(elsewhere.Get("nodes/pve1/tasks").Body), upid)
		require.NotContains(t, string(elsewhere.Get("cluster/resources").Body), "qemu/200")
		require.Contains(t, string(elsewhere.Get("nodes/pve1/qemu/200/status/current").Body), `"lock":"clone"`)
		require.Contains(t, string(elsewhere.Get("nodes/pve1/qemu/200/config?current=1").Body), `"lock":"clone"`)
		for _, mistaken := range []string{"status/current?colour=red", "config?current=maybe"} {
			require.Equal(t, http.StatusBadRequest, elsewhere.Get("nodes/pve1/qemu/200/"+mistaken).Status, mistaken)
		}
		require.True(t, pve.IsMissing(r.Caller(admin(r, "other@pve!t"), rig.Capmox).Get("nodes/pve1/qemu/200/config")))

		require.True(t, elsewhere.Do(http.MethodDelete, rig.TaskPath(doomed), "").OK())
		require.Equal(t, "pvegate: stopped by root@pam!root", capmox.Wait(doomed))
		release()
		require.Equal(t, "OK", elsewhere.Wait(upid))
		require.Regexp(t, `(?s)running as UPID:.*create full clone of drive.*transferred.*\nTASK OK\n$`, elsewhere.TaskLog(upid))
		require.Equal(t, elsewhere.TaskLog(upid), string(elsewhere.Get(rig.TaskPath(upid)+"/log?download=1").Body))
		require.Equal(t, 2, r.Sim.Count(pvesim.RouteClone))
	})
}

func TestStoppingARunningJobStopsItsTask(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	defer r.Sim.HoldCopies("")()
	root := r.Root(rig.Terraform)
	upid := root.Data(root.Clone(200, ""))
	r.AwaitSim("it copies", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
	require.True(t, root.Do(http.MethodDelete, rig.TaskPath(upid), "").OK())
	require.Contains(t, root.Wait(upid), "interrupted by signal")
	require.Empty(t, r.Sim.Created())
}

func TestAnOperatorChoosesHowACallerIsAnswered(t *testing.T) {
	t.Parallel()
	options := patientTurns
	options.YAML = "callers: {root@pam: {answer: task, answer-after: 10ms}}"
	r := rig.Start(t, options)
	defer busy(r)()
	terraform := r.Root(rig.Terraform)
	upid, _ := pve.ParseUPID(terraform.Data(terraform.Clone(200, "")))
	require.True(t, upid.Issued())
}

func TestEachDecisionIsOneLogLine(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	root := r.Root(rig.Terraform)
	require.Equal(t, "OK", root.Run(root.Clone(200, "")))
	r.AwaitEvents(event.JobDone, 1)
	for _, decision := range []string{"queued", "started", "done"} {
		require.Regexp(t, `"caller":"root@pam!root","vmid":200,"job":"\w+","call":"qemu-clone","lane":"pve1/local-lvm","wait":"[^"]+".*"message":"`+decision+`"`, r.Log())
	}
	require.NotContains(t, r.Log(), r.Sim.RootToken().Secret)
}
