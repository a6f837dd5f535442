package watch

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin"
	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/observe"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

const vm = "nodes/pve1/qemu/200"

var watching = rig.Options{YAML: "mode: watch\n"}

// ask reads from the status API.
func ask[T any](t *testing.T, c rig.Caller, path string) (answer T) {
	t.Helper()
	reply := c.Get(admin.Root + path)
	require.True(t, reply.OK(), "%s", reply.Body)
	require.NoError(t, json.Unmarshal(reply.Body, &answer))
	return answer
}

// trail gives the history, oldest first, as one line for each entry.
func trail(t *testing.T, c rig.Caller, query string) (lines []string) {
	t.Helper()
	for _, j := range slices.Backward(ask[status.History](t, c, "history?"+query).Jobs) {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %s %s %s %s %s", j.Caller, j.Address, j.Call, j.Method, j.Path, j.Outcome, j.Exit)))
	}
	return lines
}

// stored returns all that the store has, with the archived entries unpacked.
func stored(t *testing.T, r *rig.Rig) string {
	t.Helper()
	var all strings.Builder
	ledger := r.Gates[0].Ledger
	for _, j := range observe.History(r.Ctx, ledger, observe.Search{Limit: 1000, Within: func(*job.Job) bool { return true }}).Jobs {
		require.Zero(t, j.Size(), "job %s has a sealed request", j.ID)
		require.NoError(t, json.NewEncoder(&all).Encode(j))
	}
	file, err := os.ReadFile(gateway.DataFile(r.Settings()))
	require.NoError(t, err)
	return all.String() + string(file)
}
