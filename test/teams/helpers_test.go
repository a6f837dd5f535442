package teams

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

func start(t *testing.T, yaml string) *rig.Rig {
	t.Parallel()
	// A turn that a test holds must not end by itself on a slow machine.
	return rig.Start(t, rig.Options{YAML: yaml, Tune: func(p *limits.Policy) { p.Turn = p.QueueWait }})
}

// builder is a client of a new user who may make and destroy any guest.
func builder(r *rig.Rig, user, agent string) rig.Caller {
	token := r.Sim.AddToken(user+"!t", false)
	r.Sim.Grant(user, "/vms", "PVEVMAdmin", true)
	r.Sim.Grant(user, "/storage", "PVEDatastoreUser", true)
	r.Sim.Grant(user, "/sdn", "PVESDNUser", true)
	return r.Caller(token, agent)
}

func offered(t *testing.T, c rig.Caller) int {
	t.Helper()
	id, err := strconv.Atoi(c.Data(c.Get("cluster/nextid")))
	require.NoError(t, err)
	return id
}

// build makes n guests, each under the ID that it is offered.
func build(t *testing.T, c rig.Caller, n int) (ids []int) {
	t.Helper()
	for range n {
		id := offered(t, c)
		require.Equal(t, "OK", c.Run(c.Clone(id, "")))
		ids = append(ids, id)
	}
	return ids
}

func destroy(t *testing.T, c rig.Caller, ids ...int) {
	t.Helper()
	for _, id := range ids {
		require.Equal(t, "OK", c.Run(c.Destroy(id)))
	}
}

// scan checks IDs upwards until one reads free, as karpenter does.
func scan(c rig.Caller, from int) int {
	for !c.Check(from).OK() {
		from++
	}
	return from
}

// startOrder lists the guests of the jobs that have started.
func startOrder(r *rig.Rig) (ids []int) {
	for _, e := range r.Events(event.JobStarted) {
		ids = append(ids, e.VMID)
	}
	return ids
}

// as is another program with the same credential.
func as(c rig.Caller, agent string) rig.Caller {
	c.Header = c.Header.Clone()
	c.Header.Set("User-Agent", agent)
	return c
}

// taskInList returns the status of a task that has ended, as k8s-proxmox finds it.
func taskInList(t *testing.T, c rig.Caller, upid string) string {
	tasks, err := pve.Decode[[]pve.Params](c.Get("nodes/pve1/tasks"))
	require.NoError(t, err)
	for _, task := range tasks.Data {
		if task["upid"] == upid {
			return task["status"]
		}
	}
	return ""
}
