package faults

import (
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"al.essio.dev/pkg/shellescape"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

var (
	quotedCommand = regexp.MustCompile("`([^`]+)`")
	trustLines    = regexp.MustCompile(`(?s)# To verify pvegate.*?\nexport [^\n]+`)
)

// The program is not on the PATH, and its files are where only quoting reaches them.
func TestEveryCommandThatDoctorPrintsWorksWhenPasted(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f, dir, port := realFleet(t, rig.Options{}), filepath.Join(t.TempDir(), `it's "my" $dir`), testenv.FreePort(t)
	require.NoError(t, os.Mkdir(dir, 0o700))
	require.NoError(t, os.Symlink(f.program, filepath.Join(dir, "pvegate")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a b.yaml"), []byte("id-range: 9000-9000"), 0o600))
	onRace := testenv.FailOnRace(t)
	shell := func(line string, env ...string) (string, error) {
		cmd := exec.CommandContext(f.Ctx, "/bin/sh", "-ec", line)
		cmd.Dir, cmd.Env = dir, append(env, "PATH=/usr/bin:/bin", onRace)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	paste := func(line string, env ...string) string {
		t.Helper()
		out, err := shell(line, env...)
		require.NoError(t, err, "%s\n%s", line, out)
		return out
	}
	commands := func(report string) (lines []string) {
		for _, m := range quotedCommand.FindAllStringSubmatch(report, -1) {
			lines = append(lines, m[1])
		}
		return slices.Compact(lines)
	}
	flags := " " + shellescape.QuoteCommand([]string{
		"--config", "a b.yaml", "--data-dir", filepath.Join(dir, "data"), "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:" + port,
		"--upstream", f.Sim.URL(), "--upstream-fingerprint", f.Sim.Nodes()[0].Fingerprint(), "--tls-name", "127.0.0.1", "--tls-name", "localhost",
	})

	serve := commands(paste("./pvegate doctor" + flags))
	require.Len(t, serve, 1)
	replica := f.launch(nil, "/bin/sh", "-c", "cd "+shellescape.Quote(dir)+" && exec "+serve[0])
	replica.await(`"serving"`, 1)
	url := "https://" + regexp.MustCompile(`"listen":"([^"]+)"`).FindStringSubmatch(replica.log())[1]
	token := "PVEGATE_TOKEN=" + f.Sim.RootToken().ID + "=" + f.Sim.RootToken().Secret
	ca := paste("./pvegate cert --data-dir data | tee 'my ca.pem'")
	root := f.Root(rig.Terraform).At(url)
	require.True(t, root.HTTP.Transport.(*http.Transport).TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(ca)))
	require.False(t, root.Get("cluster/nextid").OK())
	replica.await(string(finding.RangeLow), 1)

	for doctor, env := range map[string][]string{
		flags + " --url " + url:          nil,
		flags:                            {"PVEGATE_URL=" + url},
		" --ca 'my ca.pem' --url " + url: {token},
	} {
		paste("./pvegate drain --no-wait --data-dir data --admin-listen 127.0.0.1:" + port)
		report := paste("./pvegate doctor"+doctor, env...)
		printed := commands(report)
		require.Len(t, printed, 2, report)
		require.Contains(t, paste(printed[0], env...), "Resumed")
		require.Contains(t, paste(printed[1], env...), "No VMID is left")
		require.Equal(t, ca+ca, paste(trustLines.FindString(report)+"\n"+`cd /; cat "$SSL_CERT_FILE" "$REQUESTS_CA_BUNDLE"`, env...))
	}

	// The finding's own command, where the variables say which pvegate is meant.
	status := paste("./pvegate status --json --url "+url+" --ca 'my ca.pem'", token)
	cure := commands(status)
	require.Equal(t, "No ID matches.\n", paste("./"+cure[len(cure)-1], token, "PVEGATE_URL="+url, "PVEGATE_CA=my ca.pem"))

	self, err := user.Current()
	require.NoError(t, err)
	for variable, want := range map[string]string{
		"PVEGATE_COMMAND=docker compose exec -T pvegate pvegate": "\ndocker compose exec -T pvegate pvegate cert ",
		"SUDO_COMMAND=./pvegate doctor":                          "\nsudo -u " + self.Username + " ./pvegate cert ",
	} {
		require.Contains(t, paste("./pvegate doctor"+flags+" --url "+url, variable), want)
	}

	replica.kill()
	report := paste("./pvegate doctor" + flags + " --notify ntfy://127.0.0.1/hunter2")
	require.Contains(t, report, "pvegate's serve command with these same flags")
	require.NotContains(t, report, "hunter2")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "a b.yaml"), []byte("redis-url: "+testenv.Redis(t).URL), 0o600))
	move := commands(paste("./pvegate doctor" + flags))[1:] // The first is serve.
	require.Len(t, move, 2)
	require.Contains(t, paste(move[0]), "Backed up the data file")
	require.Contains(t, paste(move[1]), "to the Redis keys")
}
