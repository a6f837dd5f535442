package differential

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

// on returns a sabotage that acts on each request whose path ends so.
func on(suffix string, act func(*pvesim.Sim, pvesim.Request) pvesim.Fault) func(*pvesim.Sim) {
	return func(sim *pvesim.Sim) {
		sim.OnRequest(func(r pvesim.Request) pvesim.Fault {
			if strings.HasSuffix(r.Path, suffix) {
				return act(sim, r)
			}
			return pvesim.Pass
		})
	}
}

func always(fault pvesim.Fault) func(*pvesim.Sim, pvesim.Request) pvesim.Fault {
	return func(*pvesim.Sim, pvesim.Request) pvesim.Fault { return fault }
}

// Each script keeps every rule as it is. Then the way through pvegate is made to misbehave, and the rule must notice.
func TestEachRuleCanBeBroken(t *testing.T) {
	t.Parallel()
	for broken, test := range map[rule]struct {
		script   string
		sabotage func(*pvesim.Sim)
	}{
		neverWorse:     {"alice POST pve1/qemu/200/status/start", on("/start", always(pvesim.Fault{Status: 400, Reason: "no"}))},
		refusedIsVoid:  {"alice POST pve1/qemu/200/status/start", on("/start", always(pvesim.Fault{Run: true, Status: 400, Reason: "no"}))},
		reachesItsNode: {"alice POST pve1/qemu/9010/clone newid=500&pool=alice&target=pve2", on("/migrate", always(pvesim.Fault{Status: 400, Reason: "no"}))},
		sameMeaning: {"alice POST pve1/qemu/200/config cdrom=local:iso/new.iso", on("/config", func(sim *pvesim.Sim, _ pvesim.Request) pvesim.Fault {
			sim.AddFile("pve1", "local:iso/new.iso", 1)
			return pvesim.Pass
		})},
		sameEnd: {"alice PUT pve1/qemu/200/firewall/options enable=1\nalice GET pve1/qemu/200/pending", on("/pending", func(sim *pvesim.Sim, _ pvesim.Request) pvesim.Fault {
			sim.SetFirewall(200, pvesim.Firewall{})
			return pvesim.Pass
		})},
		overIsOver: {"hold guest 201\nalice POST pve1/qemu/201/status/stop\nrest\nroot GET pve1/qemu/201/pending", on("/pending", stopAgain)},
		stopInTime: {"hold guest 200\nalice POST pve1/qemu/201/status/stop", on("/stop", func(sim *pvesim.Sim, _ pvesim.Request) pvesim.Fault {
			_ = sim.WaitFor(t.Context(), func() bool {
				other, _ := sim.Guest(200)
				return other.Config["lock"] == ""
			})
			return pvesim.Pass
		})},
		comesToAnEnd: {"alice POST pve1/qemu/200/status/start awaited", func(sim *pvesim.Sim) { sim.HoldWork("") }},
	} {
		t.Run(string(broken), func(t *testing.T) {
			t.Parallel()
			s := parse(test.script)
			require.Empty(t, try(t, s, patiently).faults)
			with := setup{patience: 50, giveUp: patiently.giveUp, sabotage: test.sabotage}
			if broken == comesToAnEnd {
				with.giveUp = 100 * pollEvery
			}
			tr := try(t, s, with)
			require.True(t, tr.breaks(broken), "%s", tr)
		})
	}
}

func TestACloneThatEndsOtherwiseThanByHandIsNoticed(t *testing.T) {
	t.Parallel()
	s := parse("alice POST pve1/qemu/9011/clone newid=500&pool=alice&target=pve2&full=1&storage=local-lvm")
	require.Empty(t, try(t, s, patiently).faults)
	with := patiently
	with.sabotage = on("/move_disk", func(sim *pvesim.Sim, _ pvesim.Request) pvesim.Fault {
		sim.SetOption(500, "onboot", "1")
		return pvesim.Pass
	})
	tr := try(t, s, with)
	require.True(t, tr.breaks(sameEnd), "%s", tr)
}

// stopAgain sends the second line of a script once more.
func stopAgain(sim *pvesim.Sim, _ pvesim.Request) pvesim.Fault {
	req, _ := http.NewRequest(http.MethodPost, sim.URL()+"/api2/json/nodes/pve1/qemu/201/status/stop?"+step{}.mark(1), nil)
	req.Header.Set("Authorization", sim.RootToken().Header())
	if resp, err := sim.Client().Do(req); err == nil {
		_ = resp.Body.Close()
	}
	return pvesim.Pass
}

func TestAFailureShrinksToAShortScript(t *testing.T) {
	t.Parallel()
	with := patiently
	with.sabotage = on("/200/status/shutdown", always(pvesim.Fault{Status: 400, Reason: "no"}))
	long := try(t, parse(`
		alice is capmox
		hold work qmsnapshot
		root POST pve1/qemu/201/snapshot snapname=one
		alice POST pve1/qemu/200/status/shutdown awaited
		skip 11
		rest
		root UPLOAD new.iso content`), with)
	require.True(t, long.breaks(neverWorse), "%s", long)

	printed := parse(shrink(t, long, with).String())
	require.Equal(t, parse("alice POST pve1/qemu/200/status/shutdown"), printed)
	require.True(t, try(t, printed, with).breaks(neverWorse))
}

func TestAPrintedScriptReadsBackTheSame(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		for _, s := range []script{generate(seed), generate(10_001 + 2*seed)} {
			require.Equal(t, s, parse((&trial{script: s}).String()))
		}
	}
}
