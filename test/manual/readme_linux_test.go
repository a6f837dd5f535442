package manual

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

func TestTheFirstRunLeadsToAReport(t *testing.T) {
	t.Parallel()
	dir, _ := freshClone(t)
	testenv.Program(t, "curl")
	testenv.Program(t, "openssl")
	r, c := newReader(t, dir), newCluster(t)
	address := r.freeAddress()
	r.env = append(r.env, "PVEGATE_TLS_NAME="+r.host, "PVEGATE_LISTEN="+address, "PVEGATE_ADMIN_LISTEN="+r.freeAddress(), "PVEGATE_DATA_DIR="+t.TempDir())
	r.own = []string{"--upstream pve1", "--upstream " + c.address, "localhost:8006", address}

	start, report, found := strings.Cut(sections(t, readme)["First run"], "**3.")
	require.True(t, found)
	r.follow(start)
	require.Contains(t, r.logged("first seen"), c.Node("pve1").Fingerprint())
	require.Contains(t, r.logged(`"dashboard"`), `"url":"https://`+address+`"`)
	_, fingerprint, found := strings.Cut(strings.TrimSpace(r.printed), "Fingerprint=")
	require.True(t, found, r.printed)
	require.Contains(t, r.logged(`"download"`), fingerprint)
	newClient(t, address, read(t, dir+"/pvegate-ca.pem"), c.token).clone()

	r.follow(report)
	require.Contains(t, r.printed, "has watched 1 call")
}

func TestTheRehearsalLeadsFromAReportToClonesOnThreeNodes(t *testing.T) {
	t.Parallel()
	dir, _ := freshClone(t)
	testenv.Program(t, "ansible-playbook")
	r := newReader(t, dir)
	r.env = append(r.env, "LC_ALL=C.UTF-8", "ANSIBLE_HOME="+t.TempDir(), "ANSIBLE_REMOTE_TMP="+t.TempDir(), "PVEGATE_TLS_NAME="+r.host)
	r.own = []string{"127.0.0.1:8106", r.freeAddress(), "127.0.0.1:8006", r.freeAddress(), "127.0.0.1:9806", r.freeAddress()}
	r.follow(sections(t, readme)["Rehearse on the simulator"])
	require.Len(t, regexp.MustCompile(`(?m)^web\d +: ok=2 .* failed=0`).FindAllString(r.printed, -1), 3)
}

func TestTheDemoRuns(t *testing.T) {
	t.Parallel()
	dir, _ := freshClone(t)
	r := newReader(t, dir)
	text := sections(t, readme)
	demo, tests, found := strings.Cut(text["See it work"], "To run all the tests")
	require.True(t, found)
	r.follow(demo)
	scenes := regexp.MustCompile(`(?m)^\|.*\| 10 [^|]*\|$`).FindAllString(demo, -1)
	require.NotEmpty(t, scenes)
	require.Len(t, regexp.MustCompile(`VMs made .* 10 of 10\n`).FindAllString(r.printed, -1), len(scenes), "each row of the README's table is a scene that makes all ten")
	r.follow(tests)

	for _, followed := range []string{"See it work", "First run", "Rehearse on the simulator"} {
		delete(text, followed)
	}
	require.Empty(t, blocks(strings.Join(slices.Collect(maps.Values(text)), "\n")), "no test follows this part of the README")
}

func TestTheProseAndTheProgramHaveTheSameCommands(t *testing.T) {
	t.Parallel()
	dir, path := freshClone(t)
	r := newReader(t, dir)
	r.env = append(r.env, path)
	commands := regexp.MustCompile(`(?m)^  ([a-z]+) +[A-Z]`).FindAllStringSubmatch(r.run("pvegate --help"), -1)
	require.NotEmpty(t, commands)
	for _, command := range commands {
		if name := command[1]; name != "help" {
			assert.True(t, strings.Contains(sections(t, "docs/reference.md")["Commands and API"], "`"+name+"`"), "docs/reference.md lacks the command %s", name)
		}
	}
	for _, page := range pages(t) {
		for _, match := range regexp.MustCompile("`pvegate ([a-z]+)([^`]*)`").FindAllStringSubmatch(read(t, checkout+page), -1) {
			help, err := r.command(t.Context(), "pvegate "+match[1]+" --help").Output()
			require.NoError(t, err, match[0])
			assert.Contains(t, string(help), "\n  pvegate "+match[1], page)
			for _, flag := range regexp.MustCompile(`--[\w-]+`).FindAllString(match[2], -1) {
				assert.Contains(t, string(help), flag+" ", page)
			}
		}
	}
}
