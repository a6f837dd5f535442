package pvesim_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

type session struct{ Ticket, CSRFPreventionToken string }

func (c cluster) login(password string) session {
	return data[session](c.t, c.with().call("POST", "/access/ticket", "username=alice@pve&password="+url.QueryEscape(password)))
}

func TestCredentials(t *testing.T) {
	c := start(t)
	c.AddUser("alice@pve", "secret")
	c.Grant("alice@pve", "/", "Administrator", true)
	alice, root := c.login(c.login("secret").Ticket), c.RootToken()
	cookie, token := "Cookie: PVEAuthCookie="+url.QueryEscape(alice.Ticket), "Authorization: "+root.Header()
	const failed, noCSRF = "401 Authentication failed!", "401 Permission denied - invalid csrf token"

	for _, test := range []struct {
		method, status string
		headers        []string
	}{
		{"GET", "401 No ticket", nil},
		{"GET", "200 OK", []string{cookie}},
		{"GET", "200 OK", []string{"Authorization: PVEAuthCookie=" + alice.Ticket}},
		{"GET", "200 OK", []string{"Authorization: PVEAPIToken " + root.ID + "=" + root.Secret}},
		{"GET", failed, []string{token + "0"}},
		{"GET", failed, []string{token, "Cookie: PVEAuthCookie=stale"}},
		{"POST", noCSRF, []string{cookie, token}}, // checked before the route is looked up
		{"POST", "501 Method 'POST /version' not implemented", []string{cookie, "CSRFPreventionToken: " + alice.CSRFPreventionToken}},
	} {
		require.Equal(t, test.status, c.with(test.headers...).call(test.method, "/version", "").status, test.headers)
	}
	require.Equal(t, "401 authentication failure", c.call("POST", "/access/ticket", "username=alice@pve&password=x").status)

	c.UpdateTimings(func(t *pvesim.Timings) { t.TicketLifetime = time.Nanosecond })
	require.Equal(t, failed, c.with(cookie).call("GET", "/version", "").status)
	c.UpdateTimings(func(t *pvesim.Timings) { t.TicketLifetime, t.AuthDelay = time.Hour, 50*time.Millisecond })
	require.Equal(t, "200 OK", c.with(cookie).call("GET", "/version", "").status)
	c.ExpireTickets()
	require.Equal(t, failed, c.with(cookie).call("GET", "/version", "").status)

	c.RevokeToken(root.ID)
	began := time.Now()
	a := c.raw("GET", "/api2/extjs/version", "", "")
	require.Equal(t, [2]string{failed, ""}, [2]string{a.status, a.body})
	require.GreaterOrEqual(t, time.Since(began), 50*time.Millisecond)
}

func TestPoolTokenSeesAGuestOnlyOnceItIsInThePool(t *testing.T) {
	c := start(t)
	pooled := c.as(c.PoolToken("capi"))
	require.Equal(t, denied, pooled.call("POST", clonePath, "newid=100").status)

	release := c.HoldCopies("")
	upid := pooled.begin("POST", clonePath, "newid=100&pool=capi&full=1")
	c.until(func() bool { return c.StorageStats("pve1", "local-lvm").Copies == 1 })
	require.Equal(t, denied+" (/vms/100, VM.Audit)", pooled.call("GET", vms+"100/config", "").status)
	require.Equal(t, invalid, pooled.call("GET", "/cluster/nextid?vmid=100", "").status)
	require.Len(t, data[[]any](t, pooled.call("GET", "/cluster/resources?type=vm", "")), 2)

	release()
	c.end(upid)
	require.Len(t, data[[]any](t, pooled.call("GET", "/cluster/resources?type=vm", "")), 3)
	held := data[map[string]map[string]int](t, pooled.call("GET", "/access/permissions", ""))
	require.Equal(t, map[string]int{"VM.Audit": 0, "VM.Clone": 0}, held["/vms/9000"])
	require.Contains(t, held["/vms/100"], "VM.Allocate")
	require.JSONEq(t, `{"data":{"/vms/101":{}}}`, pooled.call("GET", "/access/permissions?path=/vms/101", "").body)
}

func TestCloneNeedsEachPrivilege(t *testing.T) {
	c := start(t)
	token := c.AddToken("bob@pve!ci", true)
	for _, step := range [][3]string{
		{"/vms/9000", "VM.Clone", " (/vms/9000, VM.Clone)"},
		{"/vms/100", "VM.Allocate", ""},
		{"/storage/local-lvm", "Datastore.AllocateSpace", " (/storage/local-lvm, Datastore.AllocateSpace)"},
		{"/sdn", "SDN.Use", " (/sdn/zones/localnetwork/vmbr0, SDN.Use)"},
	} {
		c.Grant(token.ID, step[0], step[1], true)
		require.Equal(t, denied+step[2], c.as(token).call("POST", clonePath, "newid=100").status, "its user lacks the privilege")
		c.Grant("bob@pve", step[0], step[1], true)
	}
	c.as(token).ok("POST", clonePath, "newid=100")
}

func TestNearestGrantReplacesThoseAbove(t *testing.T) {
	c := start(t)
	bob := c.as(c.AddToken("bob@pve!ci", false))
	c.Grant("bob@pve", "/", "PVEAuditor", false)
	require.Equal(t, denied+" (/vms/9000, VM.Audit)", bob.call("GET", vms+"9000/config", "").status)
	c.Grant("bob@pve", "/vms", "PVEAuditor", true)
	c.Grant("bob@pve", "/vms/9001", "NoAccess", false)
	require.Equal(t, "200 OK", bob.call("GET", vms+"9000/config", "").status)
	require.Equal(t, denied+" (/vms/9001, VM.Audit)", bob.call("GET", vms+"9001/config", "").status)
}

func TestOthersTasksNeedPrivilegesOnTheNode(t *testing.T) {
	c := start(t)
	task := "/nodes/pve1/tasks/" + c.ok("POST", clonePath, "newid=100").UPID
	blind, auditor := c.as(c.BlindToken()), c.as(c.PoolToken("capi"))
	require.Equal(t, denied+" (/nodes/pve1, Sys.Audit)", blind.call("GET", task+"/status", "").status)
	require.Equal(t, denied+" (/nodes/pve1, Sys.Audit)", blind.call("GET", task+"/log", "").status)
	require.Empty(t, data[[]any](t, blind.call("GET", "/nodes/pve1/tasks", "")))
	require.Empty(t, data[[]any](t, blind.call("GET", "/storage", "")))
	require.Equal(t, "200 OK", auditor.call("GET", task+"/status", "").status)
	require.Equal(t, denied+" (/nodes/pve1, Sys.Modify)", auditor.call("DELETE", task, "").status)
}

func TestPools(t *testing.T) {
	c := start(t)
	require.Equal(t, "200 OK", c.call("POST", "/pools", "poolid=a").status)
	require.Contains(t, c.call("PUT", "/pools/a", "vms=9000").status, "belongs already to pool 'templates'")
	require.Equal(t, "200 OK", c.call("PUT", "/pools/a", "vms=9000&allow-move=1").status)
	require.Contains(t, c.call("GET", "/pools?poolid=a", "").body, `"qemu/9000"`)
	require.Contains(t, c.call("DELETE", "/pools/a", "").status, "is not empty")
	require.Equal(t, "200 OK", c.call("PUT", "/pools", "poolid=a&vms=9000&delete=1").status)
	require.Equal(t, "200 OK", c.call("DELETE", "/pools/a", "").status)
	require.JSONEq(t, `{"data":[{"poolid":"templates"}]}`, c.call("GET", "/pools", "").body)
}
