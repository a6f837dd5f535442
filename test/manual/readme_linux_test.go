package manual

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const apply = "SSL_CERT_FILE=pvegate-ca.pem terraform apply"

func TestTheFirstRunLeadsToTenVMs(t *testing.T) {
	t.Parallel()
	dir, _ := freshClone(t)
	testenv.Program(t, "curl")
	testenv.Program(t, "openssl")
	r, c := newReader(t, dir), newCluster(t)
	address := r.freeAddress()
	r.env = append(r.env, "PVEGATE_TLS_NAME="+r.host, "PVEGATE_LISTEN="+address, "PVEGATE_ADMIN_LISTEN="+r.freeAddress(), "PVEGATE_DATA_DIR="+t.TempDir())
	r.own = []string{"--upstream pve1", "--upstream " + c.address, "localhost:8006", address, "SECRET", c.token.Secret}

	start, use, found := strings.Cut(sections(t, readme)["First run"], "**3.")
	require.True(t, found)
	r.follow(start)
	require.Contains(t, r.logged("first seen"), c.Node("pve1").Fingerprint())
	require.Contains(t, r.logged(`"dashboard"`), `"url":"https://`+address+`"`)
	_, fingerprint, found := strings.Cut(strings.TrimSpace(r.printed), "Fingerprint=")
	require.True(t, found, r.printed)
	require.Contains(t, r.logged(`"download"`), fingerprint)
	newClient(t, address, read(t, dir+"/pvegate-ca.pem"), c.token).clone()

	t.Run("with the real provider", func(t *testing.T) {
		r.t = t
		installTerraform(r)
		r.instead = map[string]func(){apply: func() { r.printed = r.run("echo yes | " + apply + " -no-color") }}
		r.follow(use)
		require.Len(t, c.Created(), 1+10)
	})
}

// installTerraform gives the reader a terraform that takes the provider from the disk, and from nowhere else.
func installTerraform(r *reader) {
	program, provider := os.Getenv("PVEGATE_TEST_TOFU"), os.Getenv("PVEGATE_TEST_BPG")
	if program == "" || provider == "" {
		testenv.Skip(r.t, "PVEGATE_TEST_TOFU and PVEGATE_TEST_BPG are not both set")
	}
	// The provider's socket needs a shorter path than t.TempDir's.
	home, err := os.MkdirTemp(scratch, "")
	require.NoError(r.t, err)
	require.NoError(r.t, os.Symlink(provider, filepath.Join(home, "terraform-provider-proxmox")))
	r.add(home+"/cli.tfrc", fmt.Sprintf("provider_installation {\n dev_overrides {\n \"bpg/proxmox\" = %q\n }\n}\n", home))
	r.shell += fmt.Sprintf("terraform() { HOME=%q TMPDIR=%[1]q TF_CLI_CONFIG_FILE=%[1]q/cli.tfrc CHECKPOINT_DISABLE=1 %q \"$@\"; }\n", home, program)
}

func TestTheDemoRuns(t *testing.T) {
	t.Parallel()
	dir, _ := freshClone(t)
	r := newReader(t, dir)
	text := sections(t, readme)
	r.follow(text["Try it and test it"])
	require.Regexp(t, `VMs made .* 10 of 10\n`, r.printed)

	delete(text, "First run")
	delete(text, "Try it and test it")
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
