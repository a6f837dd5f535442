package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

func TestHistoryIsATableOrJSONLines(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	onHostOf(t, r, 0)
	root := r.Root(rig.Terraform)
	root.Run(root.Clone(400, "&name=web"))
	require.True(t, root.Do(http.MethodPut, "nodes/pve1/qemu/400/config", "memory=512").OK())
	require.False(t, root.Clone(400, "&name=%1b[2J%0a%09x").OK())

	table := mustRun(t, "history", "--since=1d", "--vmid=400", "--caller=root@pam")
	require.NotContains(t, table, "\x1b")
	require.Equal(t, 4, strings.Count(table, "\n"))
	require.Regexp(t, `\n\d{4}-\d\d-\d\d \d\d:\d\d:\d\d +qemu-config +400 +web +root@pam!root +127.0.0.1 +go +\w{12} +done \(memory\)\n`, table)

	var outcomes []string
	for line := range strings.Lines(mustRun(t, "history", "--json", "--limit=0", "--outcome=done", "400", "web")) {
		var j status.Job
		require.NoError(t, json.Unmarshal([]byte(line), &j))
		outcomes = append(outcomes, j.Call+" "+j.Outcome)
	}
	require.Equal(t, []string{"qemu-config done", "qemu-clone done"}, outcomes)
	require.Empty(t, mustRun(t, "history", "--json", "--until=1h"))
	mustFail(t, "--since", "history", "--since=yesterday")
	mustFail(t, "outcome must be", "history", "--outcome=fine")
}

func TestStatusAndHistoryShowTheStepsOfACloneToAnotherNode(t *testing.T) {
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}})
	onHostOf(t, r, 0)
	root, release := r.Root(rig.Terraform), r.Sim.HoldTasks("qmigrate")
	r.Sim.FailNextTask("qmigrate", "migration aborted")
	task := root.Data(root.Clone(400, "&target=pve2"))
	r.AwaitSim("the migration has begun", func() bool { return len(r.Sim.Tasks("qmigrate")) == 1 })
	require.Contains(t, mustRun(t, "status"), " [clone on pve1 ✓, migrate to pve2 (now)]\n")

	release()
	root.Wait(task)
	for _, command := range []string{"status", "history"} {
		require.Regexp(t, `failed and undone: .*migration aborted.* \[clone on pve1 ✓, migrate to pve2 ✗, undo: destroy on pve1 ✓\]\n`, mustRun(t, command))
	}
	require.Contains(t, mustRun(t, "history", "--json"), `"client":"go","node":"pve2"`)
}

func TestTimesAreLocalUnlessTheySayOtherwise(t *testing.T) {
	now := time.Date(2026, 3, 3, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2d": "2026-03-01T11:00:00Z", "2026-03-01": "2026-02-28T23:00:00Z", "2026-03-01 14:00": "2026-03-01T13:00:00Z", "2026-03-01T14:00:00Z": "2026-03-01T14:00:00Z",
	} {
		got, err := parseTime(text, now)
		require.NoError(t, err)
		require.Equal(t, want, got.UTC().Format(time.RFC3339))
	}
}
