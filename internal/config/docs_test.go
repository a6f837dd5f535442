package config

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	referencePage = "../../docs/reference.md"
	installPage   = "../../docs/install.md"
	operatingPage = "../../docs/operating.md"
)

var update = flag.Bool("update", false, "rewrite the settings table in docs/reference.md")

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func referenceTable() string {
	var b strings.Builder
	b.WriteString("| Setting (default); † needs a restart | Meaning |\n|---|---|\n")
	for _, st := range new(Settings).table() {
		name := "`" + strings.TrimSpace(st.name+" "+st.arg) + "`"
		if st.list {
			name += "…"
		}
		if st.secret {
			name += `\*`
		}
		if st.reach == atStart {
			name += "†"
		}
		if st.def != "" {
			name += " (`" + st.def + "`)"
		}
		fmt.Fprintf(&b, "| %s | %s%s. |\n", name, strings.ToUpper(st.usage()[:1]), st.usage()[1:])
	}
	return b.String()
}

func TestTheReferenceListsEverySetting(t *testing.T) {
	page := read(t, referencePage)
	at := regexp.MustCompile(`(?s)<!-- settings.*?-->\n(.*?)<!-- end of settings`).FindStringSubmatchIndex(page)
	require.NotNil(t, at)
	if *update {
		require.NoError(t, os.WriteFile(referencePage, []byte(page[:at[2]]+referenceTable()+page[at[3]:]), 0o644))
		return
	}
	require.Equal(t, referenceTable(), page[at[2]:at[3]], "run: go test ./internal/config -update")
	for _, key := range callerTable(new(Caller), nil) {
		require.Contains(t, page[at[3]:], "`"+key.name+"`")
	}
}

func TestEveryExampleLoads(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, installPage)+read(t, operatingPage), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		mustLoad(t, "--config="+write(t, example[1]))
	}

	uncommented := regexp.MustCompile(`(?m)^#([a-z])`).ReplaceAllString(read(t, "../../deploy/pvegate.yaml"), "$1")
	require.NoError(t, mustLoad(t, "--config="+write(t, uncommented)).RequireUpstream())
}

func TestDocsAndDeploymentsNameOnlyRealVariables(t *testing.T) {
	// Compose reads PVEGATE_PORT itself, and the commands that talk to pvegate read those after it.
	known := []string{configFile.variable(), "PVEGATE_PORT", "PVEGATE_URL", "PVEGATE_CA", "PVEGATE_TOKEN", "PVEGATE_TOKEN_FILE", "PVEGATE_COMMAND"}
	for _, st := range spellings() {
		known = append(known, st.variable())
	}
	for _, path := range []string{referencePage, installPage, operatingPage, "../../README.md", "../../.env.example", "../../docker-compose.yml", "../../Dockerfile",
		"../../deploy/kubernetes/kustomization.yaml", "../../deploy/kubernetes/pvegate.yaml"} {
		require.Subset(t, known, regexp.MustCompile(`PVEGATE_\w+`).FindAllString(read(t, path), -1), path)
	}
}
