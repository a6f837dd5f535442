package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// A moment stops the cluster at some point in a job. reached returns once it is there.
type moment func(t *testing.T, r *rig.Rig) (reached, release func())

// onRequest is the moment at which a request has left pvegate, and Proxmox has not yet acted on it.
func onRequest(route string, vmid int, fate pvesim.Fault) moment {
	return func(t *testing.T, r *rig.Rig) (reached, release func()) {
		tr := trapRequest(t, r, fate, func(req pvesim.Request) bool {
			return req.Is(route) && strings.Contains(req.Path, fmt.Sprint("/", vmid))
		})
		return func() { receive(t, r, tr.caught) }, tr.release
	}
}

func inCopy(node, storage string) moment {
	return func(_ *testing.T, r *rig.Rig) (reached, release func()) {
		return func() { r.AwaitSim("it copies", func() bool { return r.Sim.StorageStats(node, storage).Copies > 0 }) }, r.Sim.HoldCopies(storage)
	}
}

func inTask(taskType string) moment {
	return func(_ *testing.T, r *rig.Rig) (reached, release func()) {
		return func() { r.AwaitSim("the task runs", func() bool { return len(r.Sim.Tasks(taskType)) > 0 }) }, r.Sim.HoldTasks(taskType)
	}
}

func inHandover(vmid int) moment {
	return func(_ *testing.T, r *rig.Rig) (reached, release func()) {
		return func() {
			r.AwaitSim("the config has moved", func() bool { g, _ := r.Sim.Guest(vmid); return g.Node == "pve2" })
		}, r.Sim.HoldHandovers()
	}
}

// The clone takes three steps: it is made on pve1, migrated as raw, and converted on pve2.
func TestKillAtEveryStepOfACloneToAnotherNodeLeavesOneGuestOrNone(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const guest = 500
	for name, c := range map[string]struct {
		at moment
		// fails is the type of the task that fails, so that the job is undone.
		fails string
	}{
		"the clone is sent":             {at: onRequest(pvesim.RouteClone, rig.Template, pvesim.Pass)},
		"the clone copies":              {at: inCopy("pve1", "local-lvm")},
		"the new guest is read":         {at: onRequest(pvesim.RouteConfig, guest, pvesim.Drop)},
		"the migration is sent":         {at: onRequest(pvesim.RouteMigrate, guest, pvesim.Pass)},
		"the migration never arrives":   {at: onRequest(pvesim.RouteMigrate, guest, pvesim.Drop)},
		"the migration copies":          {at: inCopy("pve2", "far")},
		"the guest is handed over":      {at: inHandover(guest)},
		"the move is sent":              {at: onRequest(pvesim.RouteMoveDisk, guest, pvesim.Pass)},
		"the move runs":                 {at: inTask("qmmove")},
		"the migration is about to end": {at: inTask("qmigrate"), fails: "qmigrate"},
		"the undo is sent":              {at: onRequest(pvesim.RouteDestroy, guest, pvesim.Pass), fails: "qmigrate"},
		"the undo never arrives":        {at: onRequest(pvesim.RouteDestroy, guest, pvesim.Drop), fails: "qmigrate"},
		"the undo runs on the target":   {at: inTask("qmdestroy"), fails: "qmmove"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storages := append(pvesim.DefaultStorages(), pvesim.Storage{ID: "far", Nodes: []string{"pve2"}})
			f := briskFleet(t, rig.Options{Sim: pvesim.Config{Nodes: []string{"pve1", "pve2"}, Storages: storages}})
			if c.fails != "" {
				f.Sim.FailNextTask(c.fails, "it broke")
			}
			reached, release := c.at(t, f.Rig)
			victim := f.serve()
			capmox := f.Root(rig.Capmox).At(victim.URL)
			task := issued(t, capmox, capmox.Do(http.MethodPost, clonePath, fmt.Sprint("full=1&target=pve2&storage=far&format=qcow2&newid=", guest)))
			reached()
			victim.kill()
			release()

			exit := capmox.At(f.serve().URL).Wait(task)
			require.NoError(t, f.Sim.WaitIdle(f.Ctx))
			require.Empty(t, f.Sim.Orphans())
			require.Equal(t, []string{"OK"}, tasksOn(f.Rig, "qmclone", guest))
			if c.fails != "" {
				require.Contains(t, exit, "it broke")
				require.Empty(t, f.Sim.Created())
				return
			}
			require.Equal(t, "OK", exit)
			made, _ := f.Sim.Guest(guest)
			require.Equal(t, []string{"pve2", ""}, []string{made.Node, made.Config["lock"]})
			require.Regexp(t, `^far:.*\.qcow2`, made.Config["scsi0"])
			require.Equal(t, []string{"OK"}, tasksOn(f.Rig, "qmigrate", guest))
		})
	}
}
