package watch

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestEveryWriteIsRecordedWithNoValueAndNoTicket(t *testing.T) {
	for mode, o := range map[string]rig.Options{"govern": {}, "watch": watching} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, o)
			r.Sim.AddGuest(pvesim.Guest{VMID: 200, Running: true, Config: map[string]string{"agent": "1"}})
			r.Sim.AddUser("ops@pve", "hunter2")
			token := r.Sim.AddToken("root@pam!ci", false)
			c, nobody := r.Caller(token, rig.Terraform), r.Root("curl")
			nobody.Header.Del("Authorization")

			session, err := pve.Decode[pve.Params](nobody.Do(http.MethodPost, "access/ticket", "username=ops&realm=pve&password=hunter2"))
			require.NoError(t, err)
			ticket := session.Data["ticket"]
			_ = nobody.Do(http.MethodPost, "access/ticket?password=hunter3", "username=ops@pve")
			_ = c.Do(http.MethodPost, vm+"/agent/exec", "command=echo&command=hunter2")
			_ = c.Do(http.MethodPost, vm+"/vncproxy", "")
			_ = c.Do(http.MethodPost, "/api2/extjs/"+vm+"/agent/exec", "hunter2=1")
			_ = c.Do(http.MethodPost, "pools", "poolid=web&comment=hunter2")
			_ = c.Do(http.MethodPut, "access/acl", "path=/vms&roles=PVEAuditor&users=ops@pve")
			_ = c.Do(http.MethodPut, vm+"/config", "cipassword=hunter2")
			c.Run(c.Do(http.MethodPost, "nodes/pve1/vzdump", "vmid=200&storage=local"))
			_ = c.Do(http.MethodDelete, "access/users/"+url.PathEscape(ticket)+"?vncticket="+url.QueryEscape(ticket), "")
			_ = c.Do(http.MethodPost, "access/users/"+token.ID+"="+token.Secret, "")
			_ = c.Do(http.MethodPost, "access/users%3Fuserid=a@pve&password=hunter2", "")
			_ = c.Do(http.MethodPost, "access/users/"+url.PathEscape(url.QueryEscape(ticket)), "")
			_ = c.Do(http.MethodPost, "nodes/pve1/storage/PVE/content/PVE:vm-200-disk-0", "")
			_ = c.Get(vm + "/config")

			const ci = "root@pam!ci 127.0.0.1 "
			want := []string{
				"ops@pve 127.0.0.1 login POST /access/ticket done OK",
				"ops@pve 127.0.0.1 login POST /access/ticket refused 401 Unauthorized",
				ci + "agent-command POST /" + vm + "/agent/exec done OK",
				ci + "console POST /" + vm + "/vncproxy done OK",
				ci + "agent-command POST /" + vm + "/agent/exec refused 400 Bad Request",
				ci + "access POST /pools done OK",
				ci + "access PUT /access/acl done OK",
				ci + "qemu-config PUT /" + vm + "/config done OK",
				ci + "backup POST /nodes/pve1/vzdump done OK",
				ci + "other DELETE /access/users/... refused 501 Not Implemented",
				ci + "other POST /access/users/root@pam!ci... refused 501 Not Implemented",
				ci + "other POST /access/users... refused 501 Not Implemented",
				ci + "other POST /access/users/... refused 501 Not Implemented",
				ci + "other POST /nodes/pve1/storage/PVE/content/PVE:vm-200-disk-0 refused 501 Not Implemented",
			}
			require.Equal(t, want, trail(t, c, ""))
			r.Poll("the log has each", func() bool { return strings.Count(r.Log(), `"message":"write"`) == len(want) })
			require.Contains(t, r.Log(), `"caller":"root@pam!ci","address":"127.0.0.1","method":"POST","path":"/`+vm+`/agent/exec","status":400`)
			for _, secret := range []string{"hunter2", "hunter3", token.Secret, ticket[len(ticket)-12:]} {
				require.NotContains(t, r.Log(), secret)
				require.False(t, strings.Contains(stored(t, r), secret), "the store has %s", secret)
			}
		})
	}
}

func TestAStrangerWhoClaimsANamePushesOutNoneOfItsRecords(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	token := r.Sim.AddToken("root@pam!ci", false)
	c := r.Caller(token, rig.Terraform)
	require.Equal(t, http.StatusInternalServerError, c.Do(http.MethodPost, vm+"/agent/ping", "").Status)
	token.Secret = "a-guess"
	stranger := r.Caller(token, rig.Terraform)
	for range core.RefusalsKept + 10 {
		require.Equal(t, http.StatusUnauthorized, stranger.Do(http.MethodPost, "pools", "poolid=a").Status)
	}
	lines := trail(t, c, "limit=1000")
	require.Len(t, lines, 1+core.RefusalsKept)
	require.Contains(t, lines[0], "/agent/ping refused 500")
}

func TestAWriteDoesNotWaitForTheStoreAndIsRecordedOnceItIsBack(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Replicas: 1, YAML: watching.YAML})
	c := r.Root(rig.Terraform)
	r.Redis.Pause()
	require.Equal(t, "OK", c.Run(c.Clone(200, "")))
	require.True(t, c.Do(http.MethodPost, "pools", "poolid=web").OK())
	r.Redis.Resume()
	r.Poll("both are recorded", func() bool { return len(trail(t, c, "")) == 2 })
}

func TestACleanStopLosesNoRecord(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	c := r.Root(rig.Terraform)
	c.Run(c.Clone(200, ""))
	require.True(t, c.Do(http.MethodPost, "pools", "poolid=web").OK())
	require.NoError(t, r.Gates[0].Stop(false))
	require.Equal(t, 2, strings.Count(r.Log(), `"message":"write"`))
	r.Gates[0] = r.NewGate()
	lines := trail(t, r.Root(rig.Terraform), "outcome=done")
	require.Len(t, lines, 2)
}

func TestAnAnswerThatAnyoneGetsConfirmsNoName(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, watching)
	token := r.Sim.AddToken("root@pam!ci", false)
	stranger := r.Root(rig.Terraform)
	stranger.Header.Set("Authorization", "PVEAPIToken="+token.ID+"="+token.Secret+"=")
	stranger.Header.Set("Upgrade", "websocket")
	require.True(t, stranger.Get("access/domains").OK())
	require.Equal(t, []string{"127.0.0.1 other GET /access/domains done OK"}, trail(t, r.Root(rig.Terraform), ""))
	require.NotContains(t, r.Log()+stored(t, r), token.Secret)
}

func TestTheSecretsOfADownloadsURLAreNotKept(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	c := r.Root(rig.Capmox)
	release := r.Sim.HoldWork("download")
	download := c.Data(c.Do(http.MethodPost, "nodes/pve1/storage/local/download-url",
		"content=iso&filename=a.iso&url="+url.QueryEscape("https://ci:hunter2@example.com/a.iso?signature=hunter3")))
	create := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=200&ide2="+url.QueryEscape("local:iso/a.iso,media=cdrom")))
	r.Poll("the download's log has been read", func() bool {
		return strings.Contains(strings.Join(ask[status.Job](t, c, "jobs/"+ask[status.History](t, c, "history?q=a.iso").Jobs[0].ID).Log, ""), "downloading https://")
	})
	release()
	require.Equal(t, "OK", c.Wait(download))
	require.Equal(t, "OK", c.Wait(create))
	require.NotRegexp(t, "hunter[23]", r.Log()+stored(t, r))
}
