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
	referencePage = "../../docs/configuration.md"
	installPage   = "../../docs/install.md"
)

var update = flag.Bool("update", false, "rewrite the settings table in docs/configuration.md")

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func referenceTable() string {
	var b strings.Builder
	b.WriteString("| Flag | Variable | Default | Meaning |\n|---|---|---|---|\n")
	for _, st := range new(Settings).table() {
		name, variable, def := "`--"+strings.TrimSpace(st.name+" "+st.arg)+"`", "`"+st.variable()+"`", ""
		if st.noFlag {
			name = "`" + st.name + "`"
		}
		if st.list {
			name += " …"
		}
		if st.secret {
			name += "<br>`--" + st.name + fileSuffix + " FILE`"
			variable += "<br>`" + st.variable() + "_FILE`"
		}
		if st.def != "" {
			def = "`" + st.def + "`"
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s%s. |\n", name, variable, def, strings.ToUpper(st.usage()[:1]), st.usage()[1:])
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
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(read(t, referencePage)+read(t, installPage), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		mustLoad(t, "--config="+write(t, example[1]))
	}

	uncommented := regexp.MustCompile(`(?m)^#([a-z])`).ReplaceAllString(read(t, "../../deploy/pvegate.yaml"), "$1")
	require.NoError(t, mustLoad(t, "--config="+write(t, uncommented)).RequireUpstream())
}

func TestDocsAndDeploymentsNameOnlyRealVariables(t *testing.T) {
	// Compose reads PVEGATE_PORT itself.
	known := []string{configFile.variable(), "PVEGATE_PORT"}
	for _, st := range spellings() {
		known = append(known, st.variable())
	}
	for _, path := range []string{referencePage, installPage, "../../.env.example", "../../docker-compose.yml", "../../Dockerfile",
		"../../deploy/kubernetes/kustomization.yaml", "../../deploy/kubernetes/pvegate.yaml"} {
		require.Subset(t, known, regexp.MustCompile(`PVEGATE_\w+`).FindAllString(read(t, path), -1), path)
	}
}
