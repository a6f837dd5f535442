package operate

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/config"
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// replica runs in the test's own process, from a config file of its own.
type replica struct {
	*gateway.Gateway
	rig  *rig.Rig
	t    *testing.T
	file string
	// base is the part of the file that every version has.
	base string
	log  testenv.Log
}

func newRig(t *testing.T, o rig.Options) *rig.Rig {
	t.Parallel()
	r := rig.Start(t, o)
	r.Gates[0].Close()
	return r
}

// startReplica takes only the times from o.
func startReplica(t *testing.T, r *rig.Rig, o gateway.Options, yaml string) *replica {
	g := &replica{rig: r, t: t, file: filepath.Join(t.TempDir(), "pvegate.yaml")}
	g.base = fmt.Sprintf("upstream: %s\nupstream-ca: %s\n", r.Sim.URL(), filepath.Join(r.DataDir, "proxmox-ca.pem"))
	env := slices.Concat(r.Environ(), []string{"PVEGATE_CONFIG=" + g.file, "PVEGATE_UPSTREAM=", "PVEGATE_UPSTREAM_CA=", "PVEGATE_STOP_WAIT="})
	o.Log, o.Reread = zerolog.New(&g.log), func() (config.Settings, error) { return config.Load(nil, env) }
	g.configure(yaml)
	var err error
	o.Settings, err = o.Reread()
	require.NoError(t, err)
	g.Gateway, err = gateway.Start(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(g.Close)
	return g
}

func (g *replica) logged(text string) bool { return g.log.Count(text) > 0 }

func (g *replica) awaitLog(text string) {
	g.t.Helper()
	g.rig.Poll("the log has "+text, func() bool { return g.logged(text) })
}

func (g *replica) configure(yaml string) {
	require.NoError(g.t, os.WriteFile(g.file, []byte(g.base+yaml), 0o600))
}

func (g *replica) reload(yaml string) (string, error) {
	g.configure(yaml)
	return g.Reload(g.rig.Ctx)
}

func (g *replica) mustReload(yaml string) string {
	g.t.Helper()
	said, err := g.reload(yaml)
	require.NoError(g.t, err)
	return said
}

func (g *replica) root(agent string) rig.Caller {
	return g.rig.Root(agent).At("https://" + g.Addr().String())
}

func (g *replica) await(what string, done func(core.View) bool) {
	g.t.Helper()
	require.NoError(g.t, g.Ledger.Await(g.rig.Ctx, store.AnyKey, done), "waiting until %s", what)
}

// cloneLater returns once the clone is a job.
func (g *replica) cloneLater(agent string, vmid int) chan *pve.Reply {
	c, reply := g.root(agent), make(chan *pve.Reply, 1)
	go func() { reply <- c.Clone(vmid, "") }()
	g.await("the clone is a job", func(v core.View) bool { return v.Locks().Claim(vmid) != nil })
	return reply
}

func later[T any](do func() T) chan T {
	result := make(chan T, 1)
	go func() { result <- do() }()
	return result
}

func receive[T any](g *replica, from chan T) T {
	g.t.Helper()
	g.rig.Poll("it is over", func() bool { return len(from) > 0 })
	return <-from
}

func (g *replica) stopLater() chan error { return later(func() error { return g.Stop(false) }) }

func (g *replica) ready() bool {
	admin := rig.Caller{Base: "http://" + g.AdminAddr().String(), HTTP: g.rig.HTTP()}
	reply, err := admin.Try(g.rig.Ctx, http.MethodGet, "/readyz", "")
	return err == nil && reply.OK()
}

func oneJobLeft(s status.Status) bool { return len(s.Jobs) == 1 }

const (
	oneCopy = "copies: {local-lvm: 1}\n"
	// never is longer than any test may take.
	never = time.Hour
)
