package released

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/testenv"
)

const (
	embedded, redis = "embedded", "redis"

	// The fixtures are sealed with this key, and hold these tokens.
	secretKey = "the key of the format 1 fixture, which guards nothing"

	template, remoteTemplate, twoDiskTemplate = 9000, 9001, 9002
	// doomed and its neighbours are guests that tests may destroy.
	doomed = 300
)

var (
	ci     = pvesim.Token{ID: "ci@pve!build", Secret: "made-up"}
	other  = pvesim.Token{ID: "other@pve!build", Secret: "made-up-too"}
	narrow = pvesim.Token{ID: "narrow@pve!build", Secret: "made-up-also"}
)

// A site is a simulated cluster, and the store and settings that its replicas share.
type site struct {
	*pvesim.Sim
	t *testing.T
	// ctx ends with the test, or when it has plainly hung.
	ctx     context.Context
	dataDir string
	redis   *testenv.RedisServer
	env     []string
}

func newSite(t *testing.T, store string) *site {
	storages := pvesim.DefaultStorages()
	for _, id := range []string{"copying", "heard", "unheard", "single"} {
		storages = append(storages, pvesim.Storage{ID: id, Type: "lvmthin"})
	}
	sim, err := pvesim.Start(pvesim.Config{Nodes: []string{"pve1", "pve2"}, Storages: storages})
	require.NoError(t, err)
	t.Cleanup(sim.Close)
	for vmid, node := range map[int]string{template: "pve1", remoteTemplate: "pve2"} {
		sim.AddGuest(pvesim.Guest{VMID: vmid, Node: node, Template: true, Config: map[string]string{"scsi0": "local-lvm:1", "smbios1": identity(vmid)}})
	}
	sim.AddGuest(pvesim.Guest{VMID: twoDiskTemplate, Template: true, Config: map[string]string{"scsi0": "local-lvm:1", "scsi1": "local-lvm:1"}})
	for vmid := doomed; vmid < doomed+3; vmid++ {
		sim.AddGuest(pvesim.Guest{VMID: vmid, Config: map[string]string{"scsi0": "local:1", "smbios1": identity(vmid)}})
	}
	sim.AddGuest(pvesim.Guest{VMID: started})
	for _, token := range []pvesim.Token{ci, other, narrow} {
		sim.RestoreToken(token)
	}
	sim.AddUser(person, password)
	for _, user := range []string{"ci@pve", "other@pve", "narrow@pve", person} {
		sim.Grant(user, "/", "Administrator", true)
	}

	s := &site{Sim: sim, t: t, dataDir: t.TempDir()}
	s.env = []string{
		"PVEGATE_UPSTREAM=" + sim.URL(), "PVEGATE_UPSTREAM_CA=" + s.write("proxmox-ca.pem", sim.CAPEM()),
		"PVEGATE_LISTEN=127.0.0.1:0", "PVEGATE_ADMIN_LISTEN=127.0.0.1:0", "PVEGATE_DATA_DIR=" + s.dataDir,
		"PVEGATE_SECRET_KEY=" + secretKey, "PVEGATE_COPIES=single=1,heard=1", testenv.FailOnRace(t),
		"PVEGATE_CONFIG=" + s.write("pvegate.yaml", []byte("callers: {narrow@pve: {id-range: 500-500}}")),
	}
	if store == redis {
		s.redis = testenv.Redis(t)
		s.env = append(s.env, "PVEGATE_REDIS_URL="+s.redis.URL)
	}
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return s
}

// identity is the same in every simulator, since a fixture's jobs remember it.
func identity(vmid int) string { return fmt.Sprintf("uuid=00000000-0000-0000-0000-%012d", vmid) }

func onBothStores(t *testing.T, test func(t *testing.T, store string)) {
	for _, store := range []string{embedded, redis} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			test(t, store)
		})
	}
}

// write puts a file in the data directory, and returns its path.
func (s *site) write(name string, data []byte) string {
	path := filepath.Join(s.dataDir, name)
	require.NoError(s.t, os.WriteFile(path, data, 0o600))
	return path
}

// poll asks until the answer is yes, for what a process shows in no other way.
func (s *site) poll(what string, done func() bool) {
	s.t.Helper()
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for !done() {
		select {
		case <-ticker.C:
		case <-s.ctx.Done():
			require.FailNow(s.t, "never saw: "+what)
		}
	}
}

// onClone calls act when Proxmox is first asked for a clone with this ID.
func (s *site) onClone(vmid int, act func() pvesim.Fault) {
	var once sync.Once
	s.OnRequest(func(r pvesim.Request) pvesim.Fault {
		first := false
		if r.Is(pvesim.RouteClone) && r.NewID == vmid {
			once.Do(func() { first = true })
		}
		if first {
			return act()
		}
		return pvesim.Pass
	})
}

// stall keeps Proxmox from answering a clone until release, or else drops it when the test ends.
func (s *site) stall(vmid int) (release func()) {
	released := make(chan struct{})
	s.onClone(vmid, func() pvesim.Fault {
		select {
		case <-released:
			return pvesim.Pass
		case <-s.ctx.Done():
			return pvesim.Drop
		}
	})
	return func() { close(released) }
}

// exits lists how Proxmox's own tasks of one type on a guest have ended.
func (s *site) exits(taskType string, vmid int) (exits []string) {
	for _, task := range s.Tasks(taskType) {
		if task.VMID == vmid {
			exits = append(exits, task.ExitStatus)
		}
	}
	return exits
}
