package doctor_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/doctor"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func onHost(r *rig.Rig, token pvesim.Token) doctor.Options {
	o := doctor.Options{Settings: r.Settings(), Token: token.ID + "=" + token.Secret}
	o.Settings.Listen, o.Settings.AdminListen = r.Gates[0].Addr().String(), r.Gates[0].AdminAddr().String()
	return o
}

// examine returns the report with single spaces between its columns.
func examine(t *testing.T, o doctor.Options) (string, error) {
	var out strings.Builder
	o.Command = func(name string) (string, bool) { return "pvegate " + name, true }
	err := doctor.Run(t.Context(), o, &out)
	if _, secret, _ := strings.Cut(o.Token, "="); secret != "" {
		require.NotContains(t, out.String(), secret)
	}
	return strings.Join(strings.FieldsFunc(out.String(), func(r rune) bool { return r == ' ' }), " "), err
}

func parse(t *testing.T, address string) *url.URL {
	u, err := url.Parse(address)
	require.NoError(t, err)
	return u
}

func write(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestASoundSetUpPassesAndIsNotChanged(t *testing.T) {
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}}, YAML: "id-range: 9000-9099"})
	r.Sim.OnRequest(func(request pvesim.Request) pvesim.Fault {
		if request.Method != http.MethodGet || request.Is(pvesim.RouteNextID) {
			t.Errorf("the doctor sent %s %s", request.Method, request.Path)
		}
		return pvesim.Pass
	})
	report, err := examine(t, onHost(r, r.Sim.RootToken()))
	require.NoError(t, err, report)
	require.NotRegexp(t, "(?m)^(warn|skip)", report)
	for _, want := range []string{
		"ok upstream " + r.Sim.URLs()[1] + " is node pve2", "ok certificate", "ok store", "ok token root@pam!root",
		"9000-9099, has at most 99 of 100 IDs free", "one cluster of 2 nodes: pve1, pve2",
		`endpoint = "` + r.URL(0) + `/"`, `PROXMOX_URL: "` + r.URL(0) + `"`, `proxmox_url = "` + r.URL(0) + `/api2/json"`,
		`api_user: "root@pam"`, `api_token_id: "root"`, "SSL_CERT_FILE",
	} {
		require.Contains(t, report, want)
	}

	token := r.Sim.RootToken()
	remote := doctor.Options{URL: parse(t, r.URL(0)), CAFile: write(t, r.CAPEM), Token: token.ID + "=" + token.Secret}
	report, err = examine(t, remote)
	require.NoError(t, err, report)
	require.Regexp(t, "(?s)ok upstream pvegate reaches pve2.*ok store.*ok token", report)
}

func TestEachFaultIsNamedWithItsCure(t *testing.T) {
	r := rig.Start(t, rig.Options{YAML: "{id-range: 9000-9000, callers: {a@pve: {id-range: 200-300}, b@pve: {id-range: 9900-20000}}}"})
	r.Sim.SetNextIDRange(1000, 10_000)
	other, err := pvesim.Start(pvesim.Config{})
	require.NoError(t, err)
	defer other.Close()
	front := httptest.NewUnstartedServer(nil)
	front.EnableHTTP2 = true
	front.StartTLS()
	defer front.Close()
	cloner := r.Sim.AddToken("cloner@pve!t", false)
	r.Sim.Grant("cloner@pve", "/vms", "PVEVMAdmin", true)

	for want, spoil := range map[string]func(*doctor.Options){
		"FAIL IDs the range, 9000-9000, has at most 0 of 1 ID free":           func(*doctor.Options) {},
		"FAIL IDs the range of a@pve, 200-300, lies outside the datacenter's": func(*doctor.Options) {},
		"warn IDs the range of b@pve, 9900-20000, is cut short":               func(*doctor.Options) {},
		"FAIL token cloner@pve!t has Datastore.AllocateSpace nowhere":         func(o *doctor.Options) { *o = onHost(r, cloner) },
		"FAIL token nobody@pve!blind has no privilege":                        func(o *doctor.Options) { *o = onHost(r, r.Sim.BlindToken()) },
		"does not accept root@pam!root":                                       func(o *doctor.Options) { o.Token += "0" },
		"pass --upstream-fingerprint " + r.Sim.Nodes()[0].Fingerprint():       func(o *doctor.Options) { o.Settings.UpstreamCA = "" },
		"FAIL certificate --tls-cert and --tls-key cannot be used":            func(o *doctor.Options) { o.Settings.TLS.CertFile = write(t, nil) },
		"add this one with --tls-name":                                        func(o *doctor.Options) { o.Settings.TLS.Names = []string{"new.example"} },
		"speaks HTTP/2":                                                       func(o *doctor.Options) { o.URL, o.CAFile = parse(t, front.URL), write(t, pemOf(front)) },
		"FAIL store":                                                          func(o *doctor.Options) { o.Settings.RedisURL = "redis://127.0.0.1:" + testenv.FreePort(t) },
		"check the address, and that pveproxy runs":                           func(o *doctor.Options) { o.Settings.Upstreams[0].Host = "127.0.0.1:" + testenv.FreePort(t) },
		"FAIL cluster " + other.URL() + " does not answer for the token": func(o *doctor.Options) {
			o.Settings.Upstreams = append(o.Settings.Upstreams, parse(t, other.URL()))
			o.Settings.UpstreamCA = write(t, append(other.CAPEM(), r.Sim.CAPEM()...))
		},
	} {
		o := onHost(r, r.Sim.RootToken())
		spoil(&o)
		report, err := examine(t, o)
		require.ErrorContains(t, err, "failed")
		require.Contains(t, report, want)
	}
}

func TestATeamsRangeIsJudgedOnceAndWithoutOthersStrictRanges(t *testing.T) {
	r := rig.Start(t, rig.Options{YAML: `callers:
  web: {members: [a@pve, b@pve], id-range: 2000-2099, strict: true}
  c@pve: {id-range: 2000-2049}`})
	report, err := examine(t, onHost(r, r.Sim.RootToken()))
	require.Error(t, err)
	require.Contains(t, report, "ok IDs the range of web, 2000-2099, has at most 100 of 100 IDs free")
	require.Equal(t, 1, strings.Count(report, "2000-2099"))
	require.Contains(t, report, "FAIL IDs the range of c@pve, 2000-2049, has at most 0 of 0 IDs free")
}

func pemOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

// Clusters restored from one backup take the same token, and may have the same names.
func TestTwinClustersAreToldApart(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	twin := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"node":"pve1","ssl_fingerprint":"00:11"}]}`)
	}))
	defer twin.Close()
	o := onHost(r, r.Sim.RootToken())
	o.Settings.Upstreams = append(o.Settings.Upstreams, parse(t, twin.URL))
	o.Settings.UpstreamCA = write(t, append(pemOf(twin), r.Sim.CAPEM()...))
	report, err := examine(t, o)
	require.EqualError(t, err, "1 check failed")
	require.Contains(t, report, "are not in one cluster")
}

func TestBeforeTheFirstStartNothingIsMade(t *testing.T) {
	r := rig.Start(t, rig.Options{})
	flags := pflag.NewFlagSet("doctor", pflag.ContinueOnError)
	dir := filepath.Join(t.TempDir(), "data")
	settings, err := config.Load(flags, []string{"PVEGATE_UPSTREAM=" + r.Sim.URL(), "PVEGATE_UPSTREAM_INSECURE=1", "PVEGATE_DATA_DIR=" + dir})
	require.NoError(t, err)
	report, err := examine(t, doctor.Options{Settings: settings})
	require.NoError(t, err, report)
	require.Regexp(t, "(?s)skip pvegate.*ok upstream.*warn upstream --upstream-insecure.*skip token", report)
	require.NoDirExists(t, dir)

	redis := testenv.Redis(t, "--maxmemory-policy", "allkeys-lru")
	settings.RedisURL = redis.URL
	report, err = examine(t, doctor.Options{Settings: settings})
	require.NoError(t, err, report)
	require.Contains(t, report, "warn store Redis may evict")
	require.EqualValues(t, 0, redis.Do("DBSIZE").Val())
}
