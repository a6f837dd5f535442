package faults

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/gateway"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/format"
	"github.com/pvegate/pvegate/test/rig"
)

var clonePath = fmt.Sprintf("nodes/pve1/qemu/%d/clone", rig.Template)

// withStorages is a cluster with more local storages, each a lane of its own.
func withStorages(names ...string) pvesim.Config {
	storages := pvesim.DefaultStorages()
	for _, name := range names {
		storages = append(storages, pvesim.Storage{ID: name, Type: "lvmthin"})
	}
	return pvesim.Config{Storages: storages}
}

// trap holds one request at Proxmox's door, before it has had any effect.
type trap struct {
	caught, open chan struct{}
	release      func()
}

// trapRequest holds the first request that matches. Once released it meets its fate.
func trapRequest(t *testing.T, r *rig.Rig, fate pvesim.Fault, matches func(pvesim.Request) bool) *trap {
	tr := &trap{caught: make(chan struct{}), open: make(chan struct{})}
	tr.release = sync.OnceFunc(func() { close(tr.open) })
	t.Cleanup(tr.release)
	var sprung atomic.Bool
	r.Sim.OnRequest(func(req pvesim.Request) pvesim.Fault {
		if !matches(req) || sprung.Swap(true) {
			return pvesim.Pass
		}
		close(tr.caught)
		<-tr.open
		return fate
	})
	return tr
}

func cloneOf(vmid int) func(pvesim.Request) bool {
	return func(r pvesim.Request) bool { return r.Is(pvesim.RouteClone) && r.NewID == vmid }
}

// receive fails the test if nothing comes in the rig's time.
func receive[T any](t *testing.T, r *rig.Rig, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-r.Ctx.Done():
		require.FailNow(t, "waited in vain")
	}
	return value
}

// cloneLater delivers the answer to a clone, or nil if the connection broke.
func cloneLater(ctx context.Context, c rig.Caller, vmid int, more string) <-chan *pve.Reply {
	answer := make(chan *pve.Reply, 1)
	go func() {
		reply, _ := c.Try(ctx, http.MethodPost, clonePath, fmt.Sprint("full=1&newid=", vmid, more))
		answer <- reply
	}()
	return answer
}

// tasksOn returns the exit status of each task of a type that worked on a guest.
func tasksOn(r *rig.Rig, taskType string, vmid int) []string {
	var exits []string
	for _, task := range r.Sim.Tasks(taskType) {
		if task.VMID == vmid {
			exits = append(exits, task.ExitStatus)
		}
	}
	return exits
}

func issued(t *testing.T, c rig.Caller, reply *pve.Reply) string {
	t.Helper()
	upid := c.Data(reply)
	parsed, _ := pve.ParseUPID(upid)
	require.True(t, parsed.Issued(), "%s is one of Proxmox's", upid)
	return upid
}

func requireRefusal(t *testing.T, reply *pve.Reply, status int, text string) {
	t.Helper()
	require.NotNil(t, reply, "the connection broke")
	require.Contains(t, reply.Reason, text)
	require.Equal(t, status, reply.Status, reply.Reason)
}

// plainGet reads from an admin port.
func plainGet(t *testing.T, r *rig.Rig, base, path string) *pve.Reply {
	t.Helper()
	c := r.Root(rig.Ansible).At(base)
	c.Header = http.Header{}
	return c.Get(path)
}

// login returns a caller with a new ticket of an administrator.
func login(t *testing.T, r *rig.Rig, base, userAgent string) (rig.Caller, pve.Params) {
	t.Helper()
	r.Sim.AddUser("alice@pve", alicePassword)
	r.Sim.Grant("alice@pve", "/", "Administrator", true)
	c := r.Root(userAgent).At(base)
	c.Header.Del("Authorization")
	session, err := pve.Decode[pve.Params](c.Do(http.MethodPost, "access/ticket", "username=alice@pve&password="+alicePassword))
	require.NoError(t, err)
	pve.Credential{Ticket: session.Data["ticket"], CSRF: session.Data["CSRFPreventionToken"]}.Apply(c.Header)
	return c, session.Data
}

const alicePassword = "correct-horse-battery"

// liveRecords reads the store itself. The embedded one must not be in use.
func liveRecords(t *testing.T, r *rig.Rig) map[string]record.Record {
	t.Helper()
	s, err := gateway.OpenStore(r.Ctx, r.Settings(), zerolog.Nop())
	require.NoError(t, err)
	defer s.Close()
	all, err := s.Since(r.Ctx, store.Version{})
	require.NoError(t, err)
	records := map[string]record.Record{}
	for _, stored := range all.Live {
		record, err := format.Decode(stored.Key, stored.Value)
		require.NoError(t, err)
		records[stored.Key] = *record
	}
	return records
}
