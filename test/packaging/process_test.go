//go:build packaging && linux

package packaging

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
)

const (
	patience = 60 * time.Second
	tick     = 50 * time.Millisecond
)

// process is a server that runs until stop, or the end of the test.
type process struct {
	t    *testing.T
	log  string
	stop func() error
}

func start(t *testing.T, cmd *exec.Cmd) process {
	t.Helper()
	p := process{t: t, log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = append(cmd.Environ(), "PVEGATE_STOP_WAIT=0") // No client here has more to do after a stop.
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	require.NoError(t, cmd.Start())
	p.stop = sync.OnceValue(func() error {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM)
		return cmd.Wait()
	})
	t.Cleanup(func() {
		if _ = p.stop(); t.Failed() {
			t.Logf("%s:\n%s", cmd, readFile(t, p.log))
		}
	})
	return p
}

// printed waits for the process to print a match of pattern.
func (p process) printed(pattern string) (match string) {
	p.t.Helper()
	require.Eventually(p.t, func() bool {
		text, _ := os.ReadFile(p.log)
		match = string(regexp.MustCompile(pattern).Find(text))
		return match != ""
	}, patience, tick, "never printed %s", pattern)
	return match
}

// startProxmox simulates one node with template 9000. An empty address picks a port.
func startProxmox(t *testing.T, addr string) (*pvesim.Sim, *pvesim.Node) {
	t.Helper()
	var config pvesim.Config
	if addr != "" {
		config.Listen = map[string]string{"pve1": addr}
	}
	sim, err := pvesim.Start(config)
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	sim.AddTemplate("pve1", 9000, "local-lvm")
	return sim, sim.Node("pve1")
}

// client calls the API through pvegate, and verifies its certificate.
type client struct {
	sim       *pvesim.Sim
	addr      string
	transport *http.Transport
}

func newClient(t *testing.T, sim *pvesim.Sim, addr, name, trusted string) client {
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(trusted)))
	return client{sim, addr, &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}, DisableKeepAlives: true}}
}

func call[T any](t require.TestingT, c client, method, path string) T {
	request, err := http.NewRequest(method, "https://"+c.addr+"/api2/json"+path, nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", c.sim.RootToken().Header())
	response, err := (&http.Client{Transport: c.transport, Timeout: patience}).Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s %s", response.Status, body)
	var reply struct{ Data T }
	require.NoError(t, json.Unmarshal(body, &reply))
	return reply.Data
}

// reserve takes a VMID and leaves it unused. Proxmox alone would offer it again.
func (c client) reserve(t *testing.T) string {
	return call[string](t, c, http.MethodGet, "/cluster/nextid")
}

// clone makes a VM and waits for its task.
func (c client) clone(t *testing.T) {
	t.Helper()
	before := len(c.sim.Created())
	task := call[string](t, c, http.MethodPost, "/nodes/pve1/qemu/9000/clone?full=1&newid="+c.reserve(t))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		status := call[struct{ ExitStatus string }](t, c, http.MethodGet, "/nodes/pve1/tasks/"+url.PathEscape(task)+"/status")
		require.Equal(t, "OK", status.ExitStatus)
	}, patience, tick)
	require.Len(t, c.sim.Created(), before+1)
}
