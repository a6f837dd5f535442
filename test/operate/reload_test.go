package operate

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var twoNodes = rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}}

func TestAReloadAppliesCallersAndLimitsToWhatIsWaiting(t *testing.T) {
	r := newRig(t, rig.Options{})
	g := startReplica(t, r, gateway.Options{}, oneCopy)
	c := g.root(rig.Terraform)
	r.Sim.HoldCopies("")
	c.Data(c.Clone(200, ""))
	held := g.cloneLater(rig.Terraform, 201)

	require.Equal(t, "Reloaded. Changed: copies, queue-length, callers.",
		g.mustReload("copies: {local-lvm: 2}\nqueue-length: 2\ncallers: {root@pam: {id-range: 700-799}}"))
	task, _ := pve.ParseUPID(c.Data(receive(g, held)))
	require.False(t, task.Issued(), "the second clone has started beside the first")
	require.Equal(t, "700", c.Data(c.Get("cluster/nextid")))
	require.Contains(t, c.Clone(700, "").Reason, "queue")
}

func (g *replica) useUpstream(url, caFile string) {
	g.base = "upstream: " + url + "\nupstream-ca: " + caFile + "\n"
}

func TestAReloadChangesUpstreamsUnderRequests(t *testing.T) {
	r := newRig(t, twoNodes)
	g, ca := startReplica(t, r, gateway.Options{}, ""), filepath.Join(r.DataDir, "proxmox-ca.pem")
	c := g.root(rig.Terraform)
	caught, release := make(chan string, 2), make(chan struct{})
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if req.Is("GET /version") {
			caught <- req.Via
			<-release
		}
		return pvesim.Pass
	})
	inFlight := later(func() *pve.Reply { return c.Get("version") })
	require.Equal(t, "pve1", receive(g, caught))
	g.useUpstream(r.Sim.URLs()[1], ca)
	require.Equal(t, "Reloaded. Changed: upstream.", g.mustReload(""))
	close(release)
	require.True(t, receive(g, inFlight).OK())
	require.True(t, c.Get("version").OK())
	require.Equal(t, "pve2", receive(g, caught))

	// This one waits for an upstream that has gone for good.
	r.Sim.Node("pve2").Down()
	waiting := later(func() *pve.Reply { return g.root(rig.Capmox).Get("version") })
	g.awaitLog("Proxmox node is unreachable")
	g.useUpstream(r.Sim.URLs()[0], ca)
	g.mustReload("")
	require.True(t, receive(g, waiting).OK())
}

func TestAReloadThatFailsAtItsUpstreamsChangesNothing(t *testing.T) {
	r := newRig(t, rig.Options{})
	g, ca := startReplica(t, r, gateway.Options{}, "id-range: 500-599"), filepath.Join(r.DataDir, "proxmox-ca.pem")
	other, err := pvesim.Start(pvesim.Config{})
	require.NoError(t, err)
	defer other.Close()
	otherCA := filepath.Join(t.TempDir(), "other.pem")
	require.NoError(t, os.WriteFile(otherCA, other.CAPEM(), 0o600))

	for says, upstream := range map[string][2]string{
		"cluster that this store belongs to": {other.URL(), otherCA},
		"is not trusted":                     {r.Sim.URL(), otherCA},
		"no new upstream answers":            {"127.0.0.1:" + testenv.FreePort(t), ca},
		"--upstream-ca":                      {r.Sim.URL(), ca + ".missing"},
	} {
		g.useUpstream(upstream[0], upstream[1])
		_, err := g.reload("id-range: 700-799")
		require.ErrorContains(t, err, says)
		require.True(t, g.logged(says))
	}
	c := g.root(rig.Terraform)
	require.Equal(t, "500", c.Data(c.Get("cluster/nextid")))
	require.Zero(t, other.Count(pvesim.RouteNextID))

	g.useUpstream(r.Sim.URL(), ca)
	require.NoError(t, os.WriteFile(ca, append(r.Sim.CAPEM(), other.CAPEM()...), 0o600))
	require.Equal(t, "Reloaded. Changed: upstream-ca.", g.mustReload("id-range: 500-599"), "the file has the same name and new contents")
}

func briefLease(p *limits.Policy) { p.Lease = time.Second }

func (g *replica) rulesFinding() (cause string) {
	for _, f := range g.root("").Overview().Findings {
		if f.Kind == string(finding.RulesDiffer) {
			cause = f.Cause
		}
	}
	return cause
}

func TestReplicasWhoseRulesDifferAreAFinding(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, cure := range map[string]func(*replica){
		"until they agree": func(odd *replica) { odd.mustReload("log-format: json\nstop-wait: 1m") },
		"until one dies":   func(odd *replica) { odd.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, rig.Options{Replicas: 1})
			o := gateway.Options{FindingsAfter: 200 * time.Millisecond, Tune: briefLease}
			g, odd := startReplica(t, r, o, ""), startReplica(t, r, o, "")
			odd.mustReload(oneCopy + "callers: {a@pve: {id-range: 700-799}}\nstop-wait: 1m")
			var cause string
			r.Poll("the finding is raised", func() bool { cause = g.rulesFinding(); return cause != "" })
			require.Contains(t, cause, "differ in callers, copies.")
			require.Contains(t, cause, odd.Ledger.Replica())
			cure(odd)
			r.Poll("the finding is cleared", func() bool { return g.rulesFinding() == "" })
		})
	}
}

func TestARollingReloadIsNoFinding(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, rig.Options{Replicas: 1})
	o := gateway.Options{FindingsAfter: never, Tune: briefLease}
	first, second := startReplica(t, r, o, ""), startReplica(t, r, o, "")
	first.mustReload(oneCopy)
	var announced time.Time
	first.await("the difference has been seen, and the roll called again", func(v core.View) bool {
		roll, latest := v.Roll()
		a, b := roll[first.Ledger.Replica()].Rules["copies"], roll[second.Ledger.Replica()].Rules["copies"]
		if announced.IsZero() && a != "" && b != "" && a != b {
			announced = latest
		}
		return !announced.IsZero() && latest.After(announced)
	})
	second.mustReload(oneCopy)
	require.Empty(t, first.rulesFinding())
}

func TestAReloadChangesWhoIsNotifiedAndHowLongHistoryIsKept(t *testing.T) {
	testenv.Slow(t)
	onBothStores(t, func(t *testing.T, r *rig.Rig) {
		g, inbox := startReplica(t, r, gateway.Options{Tune: func(p *limits.Policy) { p.Backoff = 10 * time.Millisecond }}, ""), testenv.NewInbox(t)
		c, notify := g.root(rig.Terraform), fmt.Sprintf("notify: %q\n", inbox.URL)
		require.Equal(t, "Reloaded. Changed: notify.", g.mustReload(notify))
		require.False(t, c.Clone(200, "&storage=absent").OK())
		inbox.Until(r.Ctx, "guest 200")
		archived := func() (found bool) {
			require.NoError(t, g.Ledger.History(r.Ctx, func(_ string, j *job.Job) bool { found = j.Asked.VMID == 200; return !found }))
			return found
		}
		require.True(t, archived())

		g.mustReload(notify + "history-keep: 1ms")
		r.Poll("a commit has trimmed the history", func() bool { return c.Get("cluster/nextid").OK() && !archived() })
		require.False(t, g.logged(inbox.URL))
	})
}

func TestAReloadSwitchesModesAndDropsNoCall(t *testing.T) {
	r := newRig(t, rig.Options{})
	g := startReplica(t, r, gateway.Options{}, oneCopy)
	release, capmox := r.Sim.HoldCopies(""), g.root(rig.Capmox)
	running, queued := capmox.Data(capmox.Clone(200, "")), capmox.Data(capmox.Clone(201, ""))
	held := g.cloneLater(rig.Terraform, 202)

	require.Contains(t, g.mustReload(oneCopy+"mode: watch\n"), "mode")
	require.Equal(t, capmox.Data(capmox.Get("cluster/nextid")), capmox.Data(capmox.Get("cluster/nextid")), "Proxmox answers by itself")
	start := capmox.Data(capmox.Do(http.MethodPost, "nodes/pve1/qemu/201/status/start", "")) // It must not overtake the queued clone.
	watched := capmox.Data(capmox.Clone(203, ""))
	require.Equal(t, "running", capmox.Status(queued).Status)

	g.mustReload(oneCopy)
	require.NotEqual(t, capmox.Data(capmox.Get("cluster/nextid")), capmox.Data(capmox.Get("cluster/nextid")))
	g.mustReload(oneCopy + "mode: watch\n")
	release()
	for _, task := range []string{running, queued, start, watched, capmox.Data(receive(g, held))} {
		require.Equal(t, "OK", capmox.Wait(task))
	}
}
