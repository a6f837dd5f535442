//go:build packaging && linux

package packaging

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

const (
	unitFile     = "/usr/lib/systemd/system/pvegate.service"
	templateFile = "/usr/lib/systemd/system/pvegate@.service"
	enabledLink  = "/etc/systemd/system/multi-user.target.wants/pvegate.service"
	generator    = "/usr/lib/systemd/system-generators/pvegate-socket"
	configFile   = "/etc/pvegate/pvegate.yaml"
)

// systemctl notes what would need a running systemd, and leaves the rest to the real one.
const systemctl = `#!/bin/sh
case " $* " in
*" start "* | *" stop "* | *"restart "*) echo "$*" >>/systemctl.log ;;
*" daemon-reload "*) ;;
*" is-active "*) exit 3 ;;
*) exec /bin/systemctl --root=/ "$@" ;;
esac
`

// debian is a copy of this machine, which must be Debian or one of its kin.
type debian struct{ machine }

func newDebian(t *testing.T) debian {
	testenv.Program(t, "dpkg")
	testenv.Program(t, "systemd-analyze")
	m := newMachine(t, "/")
	// The copy must not inherit the machine's ban on starting services, or its own pvegate.
	for _, path := range []string{"/usr/sbin/policy-rc.d", "/var/lib/pvegate", "/etc/pvegate"} {
		require.NoError(t, os.RemoveAll(m.path(path)))
	}
	require.NoError(t, os.MkdirAll(m.path("/run/systemd/system"), 0o755))
	writeFile(t, m.path("/usr/local/bin/systemctl"), systemctl)
	return debian{m}
}

// dpkg returns what the command printed, and what it asked of systemd.
func (d debian) dpkg(args ...string) (printed, asked string) {
	d.t.Helper()
	writeFile(d.t, d.path("/systemctl.log"), "")
	printed = d.run(append([]string{"dpkg"}, args...)...)
	return printed, readFile(d.t, d.path("/systemctl.log"))
}

func (d debian) install(tag string) (printed, asked string) {
	d.t.Helper()
	writeFile(d.t, d.path("/pvegate.deb"), readFile(d.t, only(d.t, release(d.t, tag)+"/*.deb")))
	return d.dpkg("--install", "/pvegate.deb")
}

func (d debian) setting(name string) string { return d.settingOf(unitFile, name) }

func (d debian) settingOf(unit, name string) string {
	return regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(readFile(d.t, d.path(unit)))[1]
}

func (d debian) asUser(name string) machine {
	return d.as(d.run("id", "-u", name) + ":" + d.run("id", "-g", name))
}

// unitCommand returns one of the installed unit's commands, to be run as its user.
func (d debian) unitCommand(name string) *exec.Cmd {
	return d.asUser(d.setting("User")).command(strings.Fields(d.setting(name))...)
}

// socketAddress runs the generator as systemd does, and returns where the socket would listen, or "" if it is off.
func (d debian) socketAddress() string {
	const dropIn = "/pvegate.socket.d/00-listen.conf"
	require.Contains(d.t, readFile(d.t, d.path("/usr/lib/systemd/system"+dropIn)), "Condition")
	require.NoError(d.t, os.RemoveAll(d.path("/run/generated")))
	d.run(generator, "/run/generated")
	override, _ := os.ReadFile(d.path("/run/generated" + dropIn))
	address := strings.TrimPrefix(string(override), "[Socket]\nListenStream=\nListenStream=")
	return strings.TrimSpace(address)
}

// startService runs the installed unit's command, with its state directory.
func (d debian) startService() process {
	user := d.setting("User")
	d.run("install", "-d", "-o", user, "-g", user, "-m", d.setting("StateDirectoryMode"), "/var/lib/"+d.setting("StateDirectory"))
	service := start(d.t, d.unitCommand("ExecStart"))
	d.await("pvegate", "healthcheck", "--ready", "--config", configFile)
	return service
}

func (d debian) enabled() bool {
	_, err := os.Lstat(d.path(enabledLink))
	return err == nil
}

func TestOnAProxmoxNodeThePackageInstallsUpgradesAndGoesWithoutLosingData(t *testing.T) {
	d := newDebian(t)
	sim, _ := startProxmox(t, "127.0.0.1:8006")
	writeFile(t, d.path("/usr/bin/pveproxy"), "")
	writeFile(t, d.path("/etc/pve/pve-root-ca.pem"), string(sim.CAPEM()))

	_, asked := d.install("v1.0.0-rc.1")
	require.Contains(t, asked, "start pvegate.service")
	require.True(t, d.enabled())
	require.Equal(t, "640 root pvegate", d.run("stat", "-c", "%a %U %G", configFile))
	require.Equal(t, "8016", d.socketAddress())
	service := d.startService()
	api := newClient(t, sim, "127.0.0.1:8016", "localhost", d.run("pvegate", "cert"))
	api.clone(t)
	reserved := api.reserve(t)
	settings := readFile(t, d.path(configFile)) + "queue-wait: 1h\n"
	writeFile(t, d.path(configFile), settings)
	require.Equal(t, "Reloaded. Changed: queue-wait.", output(t, d.unitCommand("ExecReload")))

	// requireKept restarts the service. The client still trusts it, and it remembers what it reserved.
	requireKept := func() {
		t.Helper()
		require.NoError(t, service.stop())
		service = d.startService()
		next := api.reserve(t)
		require.Greater(t, next, reserved)
		reserved = next
	}

	_, asked = d.install("v1.0.0")
	require.Contains(t, asked, "try-restart pvegate@*.service")
	require.Equal(t, "restart pvegate.service", regexp.MustCompile(`(start|stop|restart) \S+`).FindString(asked))
	require.Contains(t, d.run("pvegate", "version"), "pvegate v1.0.0 ")
	require.Equal(t, settings, readFile(t, d.path(configFile)))
	requireKept()

	_, asked = d.dpkg("--remove", "pvegate")
	require.Contains(t, asked, "stop pvegate.service pvegate.socket")
	require.NoFileExists(t, d.path("/usr/bin/pvegate"))
	_, asked = d.install("v1.0.0")
	require.Contains(t, asked, "start pvegate.service")
	require.Equal(t, settings, readFile(t, d.path(configFile)))
	requireKept()

	d.dpkg("--purge", "pvegate")
	require.NoDirExists(t, d.path("/etc/pvegate"))
	require.False(t, d.enabled())
	d.install("v1.0.0")
	require.True(t, d.enabled())
	requireKept()
}

func TestElsewhereThePackageWaitsForAnUpstream(t *testing.T) {
	d := newDebian(t)
	printed, asked := d.install("v1.0.0-rc.1")
	require.Contains(t, printed, "Set upstream in "+configFile)
	require.Empty(t, asked)
	require.False(t, d.enabled())
	d.run("dpkg", "--compare-versions", d.run("dpkg-query", "-Wf", "${Version}", "pvegate"), "lt", "1.0.0")
	_, asked = d.install("v1.0.0")
	require.NotContains(t, asked, "pvegate.service")
	require.Contains(t, d.run("pvegate", "demo"), "10 of 10")

	said, err := d.command("pvegate", "serve", "--config", configFile).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(said), "no Proxmox address")
}

func TestTheSocketFollowsListenOrStaysShut(t *testing.T) {
	d := newDebian(t)
	d.install("v1.0.0")
	require.Equal(t, "8006", d.socketAddress())
	for settings, want := range map[string]string{
		`admin-listen: ":9"`:          "8006",
		"listen: 8443\r\n":            "8443",
		`listen: "*:8443" # was 8006`: "8443",
		"listen: 0.0.0.0:8443":        "8443",
		"listen: 192.0.2.1:8443":      "192.0.2.1:8443",
		"listen: '[::1]:8443'":        "[::1]:8443",
		"listen: gate.example.com:84": "",
		"listen:\n  8443":             "",
		`{"listen": ":8443"}`:         "",
	} {
		writeFile(t, d.path(configFile), settings)
		require.Equal(t, want, d.socketAddress(), settings)
	}
	writeFile(t, d.path(configFile), "listen: 8443")
	writeFile(t, d.path("/etc/default/pvegate"), `PVEGATE_LISTEN=":8006"`)
	require.Equal(t, "8006", d.socketAddress())
	writeFile(t, d.path("/usr/bin/pveproxy"), "")
	require.Empty(t, d.socketAddress(), "the port is Proxmox's")
	writeFile(t, d.path("/etc/default/pvegate"), "")
	writeFile(t, d.path("/etc/systemd/system/pvegate.service.d/own.conf"), "[Service]\nExecStart=\nExecStart=/usr/bin/pvegate serve --listen :1")
	require.Empty(t, d.socketAddress())
}

func TestSystemdAcceptsTheUnitAndRatesItConfined(t *testing.T) {
	d := newDebian(t)
	d.install("v1.0.0")
	// verify only warns about a misspelt setting.
	said, err := command("", "systemd-analyze", "verify", "--man=no", "--root", d.root, "pvegate.service", "pvegate.socket", "pvegate@lab.service").CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.NotContains(t, string(said), "pvegate")
	run(t, "", "systemd-analyze", "security", "--offline=true", "--threshold=20", d.path(unitFile))

	confinement := func(unit string) string {
		_, rest, _ := strings.Cut(readFile(t, d.path(unit)), "\nTimeoutStopSec=")
		return rest
	}
	require.NotEmpty(t, confinement(unitFile))
	require.Equal(t, confinement(unitFile), confinement(templateFile))
}

// startWithVariables runs a unit's command as systemd would, with its state directory and its file of variables.
func (d debian) startWithVariables(unit, instance, variables string) {
	setting := func(name string) string { return strings.ReplaceAll(d.settingOf(unit, name), "%i", instance) }
	file := strings.TrimPrefix(setting("EnvironmentFile"), "-")
	writeFile(d.t, d.path(file), variables)
	d.run("chmod", "600", file)
	d.run("install", "-d", "-o", setting("User"), "-m", setting("StateDirectoryMode"), "/var/lib/"+setting("StateDirectory"))
	service := d.asUser(setting("User"))
	service.env = append(strings.Fields(variables), service.env...)
	start(d.t, service.command(strings.Fields(setting("ExecStart"))...)).printed(`"serving"`)
}

func TestRootReachesEachOfTwoServicesWhoseKeysOnlySystemdReads(t *testing.T) {
	const labFile = "/etc/pvegate/lab.yaml"
	d := newDebian(t)
	d.install("v1.0.0")
	_, first := startProxmox(t, "")
	lab, second := startProxmox(t, "")
	writeFile(t, d.path(configFile), "upstream: "+first.Addr()+"\nupstream-trust-first-seen: true\n")
	writeFile(t, d.path(labFile), "upstream: "+second.Addr()+"\nupstream-trust-first-seen: true\nlisten: 8007\nadmin-listen: 127.0.0.1:9807\n")
	d.startWithVariables(unitFile, "", "PVEGATE_SECRET_KEY="+strings.Repeat("1", 32))
	d.startWithVariables(templateFile, "lab", "PVEGATE_SECRET_KEY="+strings.Repeat("2", 32))

	newClient(t, lab, "127.0.0.1:8007", "localhost", d.run("pvegate", "cert", "--config", labFile)).clone(t)
	require.Contains(t, d.run("pvegate", "status", "--config", labFile), "qemu-clone")
	require.NotContains(t, d.run("pvegate", "status"), "qemu-clone")
	require.Contains(t, d.run("pvegate", "doctor"), first.Addr()+" is node pve1")
	require.Contains(t, d.run("pvegate", "reload"), "Reloaded")
	d.run("pvegate", "backup", "/main.backup")
	require.FileExists(t, d.path("/main.backup"))
}
