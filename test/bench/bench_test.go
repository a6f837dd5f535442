package main

import (
	"encoding/xml"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/rules"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestOnlyReadsRunAgainstARealProxmox(t *testing.T) {
	upstream := []string{"--upstream", "https://127.0.0.1:8006", "--upstream-ca", "ca.pem", "--node", "pve", "--vmid", "100"}
	_, chosen, err := parse(upstream, "token")
	require.NoError(t, err)
	require.Len(t, chosen, 3)
	require.Equal(t, []string{"status", "config", "lists"}, []string{chosen[0].name, chosen[1].name, chosen[2].name})

	_, _, err = parse(append(upstream, "clones"), "token")
	require.ErrorContains(t, err, "only against the simulator")
	_, _, err = parse(upstream, "")
	require.ErrorContains(t, err, tokenVariable)
}

func TestBadArgumentsAreRefused(t *testing.T) {
	_, _, err := parse([]string{"clone"}, "")
	require.ErrorContains(t, err, "choose from clones")
	_, _, err = parse([]string{"--jobs", "10,0"}, "")
	require.ErrorContains(t, err, "positive")
}

func TestClonesAreJudgedByTheBestDirectRunWithoutAFailure(t *testing.T) {
	took := func(seconds float64, failed int) batch {
		return batch{took: time.Duration(seconds * float64(time.Second)), failed: failed}
	}
	slow := cloneStorages[1]
	direct := []batch{took(80, 0), {took: time.Second, beaten: true}, took(36, 0), took(30, 1), took(15, 6)}
	judge := func(gated batch, direct []batch) line {
		return cloneLine(fullClones(slow, 10), race{gated, []int{1, 2, 3, 5, 10}, direct})
	}
	require.Equal(t, 35*time.Second, limit(slow, 10))
	require.Equal(t, 61*time.Second, limit(cloneStorages[2], 10))

	require.True(t, judge(took(37.7, 0), direct).met)
	require.False(t, judge(took(37.9, 0), direct).met, "too slow beside direct")
	require.False(t, judge(took(41, 0), direct[:2]).met, "too slow beside the limit")
	require.Contains(t, table([]line{judge(took(35, 1), direct)}), "missed")
}

func TestTheLeastMeanTimeToReady(t *testing.T) {
	storage := pvesim.Storage{Allocate: time.Second, Copy: 10 * time.Second}
	for saturates, ends := range [][4]time.Duration{{11, 12, 13, 14}, {11, 21, 31, 41}, {11, 12, 21, 22}} {
		storage.Saturates = saturates
		require.Equal(t, (ends[0]+ends[1]+ends[2]+ends[3])*time.Second/4, meanLimit(storage, 4))
	}
}

// This keeps the command and the rivals' configurations working. It judges no speed.
func TestTheQuickRowsRun(t *testing.T) {
	testenv.Slow(t)
	if runtime.GOOS != "linux" {
		t.Skip("skipped: the benchmarks read /proc")
	}
	testenv.Program(t, "redis-server")
	for _, r := range rivals {
		testenv.Program(t, r.program)
	}
	o, chosen, err := parse([]string{"--rounds=1", "--round=50ms", "--jobs=8", "--upload-mib=1", "--ended=30", "history", "status", "queue", "upload"}, "")
	require.NoError(t, err)
	l, err := newLab(t.Context(), o)
	require.NoError(t, err)
	defer l.close()
	lines, err := l.measure(t.Context(), chosen)
	require.NoError(t, err)
	require.Len(t, lines, 6)
	require.Regexp(t, `^direct \d+/s, nginx \d+/s .*, HAProxy \d+/s .*, Caddy \d+/s`, lines[0].beside)
}

func TestTheSweepHasEveryGovernedCall(t *testing.T) {
	for _, route := range rules.Table.Routes {
		if route.Kind == nil || strings.HasSuffix(route.Path, "/mtunnel") {
			continue
		}
		pattern := regexp.MustCompile(`^` + strings.NewReplacer("{what...}", ".+", "{volume...}", ".+").Replace(route.Path) + `(\?|$)`)
		pattern = regexp.MustCompile(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern.String(), "[^/]+"))
		assert.True(t, slices.ContainsFunc(callKinds(), func(k callKind) bool {
			method, path, _ := splitRequest(k.request, node)
			return method == route.Method && pattern.MatchString(path)
		}), "callKinds lacks %s %s", route.Method, route.Path)
	}
}

func TestEveryCallOfTheSweepSucceeds(t *testing.T) {
	l := &lab{dir: t.TempDir()}
	for _, kind := range callKinds() {
		w := kind.work(1)
		w.timings, w.storage.Allocate, w.storage.Copy = pvesim.Fast(), 0, 0
		b, err := l.run(t.Context(), w, 1, false, "")
		require.NoError(t, err, kind.name)
		assert.True(t, b.whole(), "%s: %s", kind.name, b)
	}
}

func TestTheChartHasAStepForEachVM(t *testing.T) {
	ready := []time.Duration{5 * time.Second, 10 * time.Second}
	picture := draw([]series{{Name: "direct", batch: batch{took: ready[1], ready: ready, failed: 3}}}, 5)
	require.NoError(t, xml.Unmarshal(picture, new(struct{})))
	require.Contains(t, string(picture), `"M56 280H197V228H338V176H620M`)
	require.Contains(t, string(picture), "direct (3 fail)")
}

func TestTheRestoresRowLeavesItsClusterAsItFoundIt(t *testing.T) {
	testenv.Slow(t)
	l, err := newLab(t.Context(), options{binary: testenv.Binary(t), storage: "local-lvm", target: otherNodes[0], firstFree: 500})
	require.NoError(t, err)
	defer l.close()
	sim, err := l.simulateOn(otherNodes, pvesim.Fast())
	require.NoError(t, err)
	defer sim.Close()
	sim.AddGuest(pvesim.Guest{VMID: 500 + realBatch, Config: map[string]string{"scsi0": "local-lvm:1"}})
	l.real, l.archive = sim.proxmox, sim.AddBackup(500+realBatch, "local")
	before := sim.Volumes()
	lines, err := l.restores(t.Context())
	require.NoError(t, err)
	require.Len(t, lines, 3)
	require.Len(t, sim.Tasks("qmigrate"), 4*realBatch)

	l.firstFree++
	_, err = l.restores(t.Context())
	require.ErrorContains(t, err, "is not free")
	require.Equal(t, before, sim.Volumes())
}
