package proxy

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheManualShowsTheRouteTable(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Call under `/nodes/{node}` | Claims | Lanes | Retried |\n|---|---|---|---|\n")
	for _, r := range jobRoutes {
		path := strings.TrimPrefix(r.path, "nodes/{node}")
		fmt.Fprintf(&table, "| `%s %s` | %s | %s | %s |\n", r.method, path, cmp.Or(r.job.claims, "-"), r.job.lanes, r.job.retry)
	}
	manual, err := os.ReadFile("../docs/calls.md")
	require.NoError(t, err)
	if !strings.Contains(string(manual), "\n\n"+table.String()+"\n") {
		t.Fatalf("docs/calls.md should have this table:\n%s", table.String())
	}
}
