package realclients

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const (
	node    = "pve1"
	storage = "slow"
	user    = "ci@pve"
)

// The least privileges that each client needs, as docs/clients.md lists them, on storage that keeps files.
const (
	clonePrivileges   = "VM.Allocate VM.Audit VM.Clone Datastore.AllocateSpace SDN.Use"
	bpgPrivileges     = clonePrivileges + " VM.PowerMgmt VM.Config.CDROM VM.Config.Cloudinit VM.Config.Options"
	packerPrivileges  = bpgPrivileges + " VM.Config.CPU VM.Config.Memory VM.Config.HWType"
	telmatePrivileges = packerPrivileges + " VM.Config.Disk VM.Config.Network Sys.Audit"
)

// cluster is a simulated Proxmox with one slow storage, a template on it and
// one token, and a pvegate that a test may use or go around.
type cluster struct {
	*pvesim.Sim
	rig           *rig.Rig
	direct, gated endpoint
}

// pace is how long one disk holds the storage lock.
type pace struct{ allocate, free time.Duration }

// newCluster keeps Proxmox's real timeouts.
func newCluster(t *testing.T, p pace, privileges string, settings ...string) cluster {
	t.Helper()
	return newClusterOf(t, []string{node}, p, privileges, settings...)
}

func newClusterOf(t *testing.T, nodes []string, p pace, privileges string, settings ...string) cluster {
	t.Helper()
	timings := pvesim.Real()
	timings.Allocate, timings.Free, timings.Copy = p.allocate, p.free, 2*time.Second
	// A real pvedaemon needs about this long to accept a clone, whose ID reads free meanwhile.
	timings.Daemon = 40 * time.Millisecond
	r := rig.Start(t, rig.Options{Sim: pvesim.Config{Nodes: nodes, Storages: []pvesim.Storage{{ID: storage}}, Timings: timings},
		YAML: strings.Join(settings, "\n"), Patience: commandLimit})

	// A client would wait for the address of a guest that has an agent.
	r.Sim.SetOption(rig.Template, "agent", "")
	token := r.Sim.AddToken(user+"!provision", false)
	for privilege := range strings.FieldsSeq(privileges) {
		r.Sim.Grant(user, "/", privilege, true)
	}
	return cluster{r.Sim, r, endpoint{r.Sim.URL(), r.CAPEM, token}, endpoint{r.URL(0), r.CAPEM, token}}
}

// overlap keeps the first n clone requests waiting until all have come. Without
// it, whether the clients run at once would depend on how fast each one starts.
func (c cluster) overlap(t *testing.T, n int64) {
	var arrived atomic.Int64
	all := make(chan struct{})
	c.OnRequest(func(r pvesim.Request) pvesim.Fault {
		if r.Is(pvesim.RouteClone) {
			if arrived.Add(1) == n {
				close(all)
			}
			select {
			case <-all:
			case <-t.Context().Done():
			}
		}
		return pvesim.Pass
	})
}

// settle waits for the tasks that a failed client left running.
func (c cluster) settle(t *testing.T) {
	t.Helper()
	require.NoError(t, c.WaitIdle(t.Context()))
	stats := c.Stats()
	t.Logf("%d guests, %d orphaned disks, %d failed tasks, %d lock timeouts",
		len(c.Created()), len(c.Orphans()), stats.FailedTasks, stats.LockTimeouts)
}

// variables describes the cluster to the files in testdata, as TF_VAR_ or PKR_VAR_ variables.
func variables(prefix string) []string {
	return []string{prefix + "node=" + node, prefix + "storage=" + storage, prefix + "template=" + strconv.Itoa(rig.Template)}
}

// endpoint is where clients connect: Proxmox, or pvegate in front of it.
type endpoint struct {
	url   string
	ca    []byte
	token pvesim.Token
}

// env is the whole difference between a run through pvegate and one without.
// Every client verifies the certificate.
func (e endpoint) env(t *testing.T) []string {
	t.Helper()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, e.ca, 0o600))
	api := e.url + "/api2/json"
	owner, name, _ := strings.Cut(e.token.ID, "!")
	return []string{
		"SSL_CERT_FILE=" + ca, "REQUESTS_CA_BUNDLE=" + ca,
		"PROXMOX_VE_ENDPOINT=" + e.url, "PROXMOX_VE_API_TOKEN=" + e.token.ID + "=" + e.token.Secret,
		"PM_API_URL=" + api, "PM_API_TOKEN_ID=" + e.token.ID, "PM_API_TOKEN_SECRET=" + e.token.Secret,
		"PROXMOX_URL=" + api, "PROXMOX_USERNAME=" + e.token.ID, "PROXMOX_TOKEN=" + e.token.Secret,
		"PROXMOX_HOST=" + strings.TrimPrefix(e.url, "https://"), "PROXMOX_USER=" + owner, "PROXMOX_TOKEN_ID=" + name, "PROXMOX_TOKEN_SECRET=" + e.token.Secret,
	}
}
