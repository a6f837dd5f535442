package manual

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

// The file, the row and the test are laid over the checkout, which stays as it is.
func TestTheRecipeGovernsAnotherCall(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	recipe := sections(t, design)["Govern another call"]
	code, row := blocks(recipe), regexp.MustCompile("`(write\\(.*\\))`").FindStringSubmatch(recipe)
	require.Len(t, code, 2)
	require.NotNil(t, row)
	root, err := filepath.Abs(checkout)
	require.NoError(t, err)

	const tableBegins = "Routes: []engine.Route{\n"
	dir, replace := t.TempDir(), map[string]string{}
	for name, text := range map[string]string{
		"rules/example.go":        "package rules\nimport \"github.com/pvegate/pvegate/internal/engine\"\n" + code[0].text,
		"rules/routes.go":         strings.Replace(read(t, checkout+"rules/routes.go"), tableBegins, tableBegins+row[1]+",\n", 1),
		"test/busy/guest_test.go": read(t, checkout+"test/busy/guest_test.go") + "func TestOfTheRecipe(t *testing.T) {\n" + code[1].text + "}\n",
	} {
		replace[filepath.Join(root, name)] = filepath.Join(dir, filepath.Base(name))
		require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(text), 0o600))
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))

	test := exec.CommandContext(t.Context(), "go", "test", "-overlay", filepath.Join(dir, "overlay.json"), "-vet=off", "-v", "-run", "TestOfTheRecipe", "./test/busy")
	test.Dir = root
	out, err := test.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: TestOfTheRecipe")
}
