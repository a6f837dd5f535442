package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/version"
)

// runRoot runs a command line in this process and returns its standard output.
func runRoot(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&bytes.Buffer{})
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestMistypedCommandLinesGetOneLineWithTheNearestName(t *testing.T) {
	for want, args := range map[string][]string{
		`did you mean "version"?`:      {"versio"},
		"did you mean --admin-listen?": {"healthcheck", "--admin-lisen=hunter2"},
		"did you mean --config?":       {"healthcheck", "-config=hunter2"},
		`did you mean "cert"?`:         {"cret", "--data-dir=hunter2"},
		"name a command first":         {"--upstream=hunter2"},
		"needs an argument":            {"healthcheck", "--config"},
	} {
		_, err := runRoot(t, args...)
		require.ErrorContains(t, err, want)
		require.NotRegexp(t, "\n|hunter2", err.Error())
	}
}

func TestVersionIsBothACommandAndAFlag(t *testing.T) {
	for _, arg := range []string{"version", "--version"} {
		out, err := runRoot(t, arg)
		require.NoError(t, err)
		require.Contains(t, out, "pvegate "+version.String()+" (go")
	}
}
