package doctor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestNamesThatMatchNothingAreWarnedOfOrSaidToBeHidden(t *testing.T) {
	r := rig.Start(t, rig.Options{YAML: `
callers:
  ci@pev: {priority: 1}
  web: {members: [ci@pve!biuld, ci@pve!build, root@pam]}
copies: {local-lvn: 1, local: 2}
upstream-same-cluster: mistyped`})
	ci := r.Sim.AddToken("ci@pve!build", false)
	r.Sim.Grant("ci@pve", "/storage/local", "PVEDatastoreUser", true)

	report, err := examine(t, onHost(r, r.Sim.RootToken()))
	require.NoError(t, err, report)
	require.Regexp(t, `warn names upstream-same-cluster: no upstream has the identity mistyped: the nearest is \S+
warn names callers: Proxmox has no ci@pev: the nearest is ci@pve
warn names callers: Proxmox has no ci@pve!biuld: the nearest is ci@pve!build
warn names copies: Proxmox has no local-lvn: the nearest is local-lvm

`, report)

	report, _ = examine(t, onHost(r, ci))
	require.Contains(t, report, `
skip names callers: cannot tell whether Proxmox has ci@pev, ci@pve!biuld, root@pam: without Sys.Audit on /access/groups, the token may not list them all
skip names copies: cannot tell whether Proxmox has local-lvn: without Datastore.Audit on /storage/local-lvn, the token may not list them all

`)

	o := onHost(r, r.Sim.RootToken())
	delete(o.Settings.Copies, "local-lvn")
	report, _ = examine(t, o)
	require.Contains(t, report, "ok names copies")
	o.Token = ""
	report, _ = examine(t, o)
	require.Contains(t, report, "skip names callers: they are checked only with a PVEGATE_TOKEN")
}

func TestATestNotificationIsSentOnlyWhenAskedFor(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	o, up, down := onHost(r, r.Sim.RootToken()), testenv.NewInbox(t), testenv.NewInbox(t)
	down.Down.Store(true)
	o.TestNotify = true
	report, _ := examine(t, o)
	require.Contains(t, report, "FAIL notify there is no URL to test")

	o.Settings.Notify, o.TestNotify = []string{up.URL, down.URL}, false
	report, _ = examine(t, o)
	require.Contains(t, report, "skip notify add --test-notify")
	require.Empty(t, up.Messages)

	o.TestNotify = true
	report, err := examine(t, o)
	require.EqualError(t, err, "1 check failed")
	require.Contains(t, report, "ok notify URL 1 (generic+http) took the test\nFAIL notify URL 2 (generic+http) did not take the test: it answered with status 503")
	require.NotContains(t, report, testenv.InboxSecret)
	require.Equal(t, "pvegate: test", up.Next(r.Ctx, up.Messages).Title)
}
