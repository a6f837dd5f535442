package admin_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var changes = []string{"jobs/1/cancel", "ids/100/release", "findings/x/dismiss", "drain", "resume", "jobs/cancel", "ids/release"}

func read[T any](t *testing.T, c rig.Caller, path string) (answer T) {
	t.Helper()
	reply := c.Get(admin.Root + path)
	require.True(t, reply.OK(), "%s", reply.Body)
	require.NoError(t, json.Unmarshal(reply.Body, &answer))
	return answer
}

func post(c rig.Caller, path string) *pve.Reply { return c.Do(http.MethodPost, admin.Root+path, "") }

// tenants has root's clone to 500 allocating, then root's to 501 and a tenant's to 502 queued.
type tenants struct {
	*rig.Rig
	root, tenant         rig.Caller
	rootsJob, tenantsJob string
	rootsID, tenantsID   string
}

func startTenants(t *testing.T) tenants {
	r := rig.Start(t, rig.Options{
		Tune: func(p *limits.Policy) { p.Turn = time.Hour }, YAML: "callers: {root@pam: {answer-after: 1ms}, tenant@pve: {answer-after: 1ms}}",
	})
	r.Sim.UpdateTimings(func(t *pvesim.Timings) { t.AuthDelay = 0 })
	s := tenants{Rig: r, root: r.Root(rig.Capmox), tenant: r.Caller(r.Sim.AddToken("tenant@pve!ci", false), rig.Capmox)}
	for path, role := range map[string]string{"/vms": "PVEVMAdmin", "/storage": "PVEDatastoreUser", "/sdn": "PVESDNUser"} {
		r.Sim.Grant("tenant@pve", path, role, true)
	}
	t.Cleanup(r.Sim.HoldAllocations(""))
	_ = s.root.Check(500) // Once it is claimed, it no longer counts as reserved.
	s.root.Data(s.root.Clone(500, "&name=payroll-a"))
	s.root.Data(s.root.Clone(501, "&name=payroll-b&description=hunter2"))
	s.tenant.Data(s.tenant.Clone(502, "&name=web"))
	s.rootsID, s.tenantsID = s.root.Data(s.root.Get("cluster/nextid")), s.tenant.Data(s.tenant.Get("cluster/nextid"))
	s.rootsJob, s.tenantsJob = s.claim(501).ID, s.claim(502).ID
	return s
}

func (s tenants) claim(vmid int) *job.Job {
	return store.Read(s.Gates[0].Ledger, func(v core.View) *job.Job { return v.Locks().Claim(vmid) })
}

func (s tenants) granted(user, privilege string) rig.Caller {
	token := s.Sim.AddToken(user+"!t", false)
	s.Sim.Grant(user, "/", privilege, false)
	return s.Caller(token, "")
}

func TestStrangersGet401OnBothListeners(t *testing.T) {
	s := startTenants(t)
	anonymous, forged := s.Root(""), s.Caller(pvesim.Token{ID: s.Sim.RootToken().ID, Secret: "forged"}, "")
	anonymous.Header.Del("Authorization")
	plain := "http://" + s.Gates[0].AdminAddr().String()
	for _, c := range []rig.Caller{anonymous, forged, anonymous.At(plain), s.root.At(plain)} {
		for _, path := range []string{"status", "history?q=500", "jobs/" + s.rootsJob, "nothing"} {
			require.Equal(t, http.StatusUnauthorized, c.Get(admin.Root+path).Status, path)
		}
		for _, path := range changes {
			require.Equal(t, http.StatusUnauthorized, post(c, path).Status, path)
		}
	}
	require.Empty(t, s.Events(event.DrainChanged))
}

func TestAnAuditorSeesEverythingButSecrets(t *testing.T) {
	s := startTenants(t)
	auditor := s.granted("audit@pve", "Sys.Audit")
	present := read[status.Status](t, auditor, "status")
	require.Equal(t, []status.Lane{{Name: "pve1/local-lvm", Kind: "local", Running: 1, Backlog: status.Backlog{Queued: 2}, CopyCap: present.Lanes[0].CopyCap}}, present.Lanes)
	require.Equal(t, 2, present.Counts.Reserved)
	require.Equal(t, s.Sim.URL(), present.Upstreams[0].URL)

	job := s.claim(501)
	for _, path := range []string{"status", "history?q=payroll", "jobs/" + job.ID, "jobs/" + url.PathEscape(job.Reply.TaskID)} {
		body := string(auditor.Get(admin.Root + path).Body)
		require.Contains(t, body, "payroll-b")
		sealed, _ := json.Marshal(job.Asked)
		for _, secret := range []string{job.Asked.Digest, job.Asked.Login, string(sealed), "hunter2", s.Sim.RootToken().Secret} {
			require.NotContains(t, body, secret)
		}
	}
	for _, path := range []string{"jobs/" + s.rootsJob + "/cancel", "ids/" + s.rootsID + "/release", "drain", "resume"} {
		require.Equal(t, http.StatusForbidden, post(auditor, path).Status, path)
	}
}

func TestATenantSeesAndChangesOnlyItsOwn(t *testing.T) {
	s := startTenants(t)
	present := read[status.Status](t, s.tenant, "status")
	require.Equal(t, []int{0, 1, 1}, []int{present.Counts.Running, present.Counts.Queued, present.Counts.Reserved})
	require.Nil(t, present.Totals)
	require.True(t, present.Jobs[0].Cancellable)
	for _, path := range []string{"status", "history?q=payroll", "history?q=501", "history?q=" + s.rootsID} {
		require.NotRegexp(t, `payroll|root@pam|127\.0\.0\.1|"vmid":(500|501|`+s.rootsID+`)`, string(s.tenant.Get(admin.Root+path).Body))
	}

	require.Equal(t, s.tenant.Get(admin.Root+"jobs/none").Body, s.tenant.Get(admin.Root+"jobs/"+s.rootsJob).Body)
	require.Equal(t, post(s.tenant, "jobs/none/cancel").Body, post(s.tenant, "jobs/"+s.rootsJob+"/cancel").Body)
	for _, vmid := range []string{s.rootsID, "501", "777"} {
		require.JSONEq(t, fmt.Sprintf(`{"message":"ID %s is not reserved or withheld"}`, vmid), string(post(s.tenant, "ids/"+vmid+"/release").Body))
	}
	require.Empty(t, s.Events(event.IDReleased))
	require.NotNil(t, s.claim(501))

	require.True(t, post(s.tenant, "jobs/"+s.tenantsJob+"/cancel").OK())
	require.True(t, post(s.tenant, "ids/"+s.tenantsID+"/release").OK())
	require.True(t, post(s.granted("ops@pve", "Sys.Modify"), "jobs/"+s.rootsJob+"/cancel").OK())
	require.Equal(t, "pvegate: cancelled by ops@pve!t", read[status.Job](t, s.root, "jobs/"+s.rootsJob).Exit)
}

func TestATicketChangesNothingWithoutItsCSRFTokenOrFromAnotherSite(t *testing.T) {
	s := startTenants(t)
	s.Sim.AddUser("tenant@pve", "password")
	user := s.Root("")
	user.Header.Del("Authorization")
	login, err := pve.Decode[map[string]json.RawMessage](user.Do(http.MethodPost, "access/ticket", "username=tenant@pve&password=password"))
	require.NoError(t, err)
	var ticket, csrf string
	require.NoError(t, json.Unmarshal(login.Data["ticket"], &ticket))
	require.NoError(t, json.Unmarshal(login.Data["CSRFPreventionToken"], &csrf))
	user.Header.Set("Cookie", "PVEAuthCookie="+url.QueryEscape(ticket))
	require.Equal(t, "web", read[status.Status](t, user, "status").Jobs[0].Name, "a user owns its tokens' jobs")

	cancel := "jobs/" + s.tenantsJob + "/cancel"
	require.Equal(t, http.StatusNotFound, user.Get(admin.Root+cancel).Status)
	require.Equal(t, http.StatusUnauthorized, post(user, cancel).Status)
	user.Header.Set("CSRFPreventionToken", "00000000:wrong")
	require.Equal(t, http.StatusUnauthorized, post(user, cancel).Status)
	user.Header.Set("CSRFPreventionToken", csrf)
	user.Header.Set("Origin", "https://elsewhere.example")
	require.Equal(t, http.StatusForbidden, post(user, cancel).Status)
	require.NotNil(t, s.claim(502))
	user.Header.Del("Origin")
	require.True(t, post(user, cancel).OK())
}

func TestBadInputGetsAClear400(t *testing.T) {
	root := rig.Start(t, rig.Options{}).Root("")
	for _, path := range []string{"status?limit=-1", "status?limit=many", "history?vmid=x", "history?outcome=fine", "history?since=then", "history?cursor=1"} {
		require.Equal(t, http.StatusBadRequest, root.Get(admin.Root+path).Status, path)
	}
	require.Contains(t, string(post(root, "ids/99/release").Body), "a VMID is a number")
}

func TestHistoryReachesJobsThatHaveLeftMemory(t *testing.T) {
	testenv.Slow(t)
	rig.OnBothStores(t, rig.Options{Tune: func(p *limits.Policy) { p.RecentFor = time.Second }}, func(t *testing.T, r *rig.Rig) {
		root := r.Root(rig.Terraform)
		root.Run(root.Clone(500, "&name=Web-1"))
		root.Run(root.Destroy(500))
		root.Run(root.Clone(501, "&name=db"))
		r.Await("the jobs are forgotten", func(v core.View) bool { return len(slices.Collect(v.Jobs())) == 0 })

		for _, query := range []string{"500", "web"} {
			history := read[status.History](t, root.At(r.URL(1)), "history?q="+query)
			require.True(t, history.Complete)
			require.Len(t, history.Jobs, 2)
			require.Equal(t, []string{"qemu-destroy", "qemu-clone", "destroyed"}, []string{history.Jobs[0].Call, history.Jobs[1].Call, history.IDs[0].State})
			require.NotEmpty(t, read[status.Job](t, root, "jobs/"+history.Jobs[1].ID).Log)
		}
		cut := read[status.History](t, root, "history?q=500&limit=1")
		require.Len(t, cut.Jobs, 1)
		require.False(t, cut.Complete)
	})
}

func TestWithTheStoreDownADrainIsNeverCalledSafe(t *testing.T) {
	testenv.Slow(t)
	r := rig.Start(t, rig.Options{Replicas: 1})
	root := r.Root("")
	require.True(t, post(root, "drain").OK())
	require.True(t, read[status.Status](t, root, "status").Drain.Safe)
	r.Redis.Stop()
	present := read[status.Status](t, root, "status")
	require.False(t, present.Drain.Safe)
	require.False(t, present.Store.Healthy)
}
