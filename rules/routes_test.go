package rules

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryJobsRouteHasATaskTypeAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference.md")
	require.NoError(t, err)
	for _, r := range Table.Routes {
		if r.Kind != nil {
			require.NotEmpty(t, r.Kind.Tasks, r.Path)
			path := strings.NewReplacer("/"+vm, "", "/"+ct, "", "/"+node, "").Replace("/" + r.Path)
			row := "`" + strings.TrimSpace(r.Method+" "+path) + "`"
			require.True(t, strings.Contains(string(manual), row), "docs/reference.md lacks a row for %s", row)
		}
	}
}
