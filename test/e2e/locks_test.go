package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// eagerRig returns a caller that gets its task IDs at once, so that a test can queue many calls quickly.
func eagerRig(t *testing.T, yaml string) (*rig.Rig, rig.Caller) {
	o := patientTurns
	o.YAML = "callers:\n  ci@pve:\n    answer-after: 1ms\n" + yaml
	r := rig.Start(t, o)
	return r, r.Caller(admin(r, "ci@pve!t"), rig.Capmox)
}

// queueCloneOf9001 also returns a restore of another guest over 9001, to a storage that is free.
func queueCloneOf9001(r *rig.Rig, c rig.Caller) (upid string, restore func(rig.Caller) *pve.Reply) {
	r.Sim.AddTemplate("pve1", 9001, "local")
	r.Sim.SetOption(9001, "tags", "original")
	r.Sim.AddTemplate("pve1", 9002, "local")
	r.Sim.SetOption(9002, "tags", "newcomer")
	archive := r.Sim.AddBackup(9002, "local")
	upid = c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu/9001/clone", "newid=200&full=1&storage=local-lvm"))
	return upid, func(c rig.Caller) *pve.Reply {
		return c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=9001&force=1&storage=local&archive="+archive)
	}
}

func TestAQueuedCloneGoesBeforeARestoreOverItsSource(t *testing.T) {
	t.Parallel()
	r, c := eagerRig(t, "")
	release := busy(r)
	cloning, restore := queueCloneOf9001(r, c)
	restoring := r.Root(rig.Capmox).Data(restore(r.Root(rig.Capmox)))
	release()
	require.Equal(t, "OK OK", c.Wait(cloning)+" "+c.Wait(restoring))
	copied, _ := r.Sim.Guest(200)
	require.Equal(t, "original", copied.Config["tags"])
}

func TestAQueuedCloneFailsIfItsSourceWasReplacedBehindItsBack(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"restored over", "made anew"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			r, c := eagerRig(t, "")
			release := busy(r)
			cloning, restore := queueCloneOf9001(r, c)
			if direct := c.At(r.Sim.URL()); how == "restored over" {
				require.Equal(t, "OK", direct.Run(restore(direct)))
			} else {
				r.Sim.RemoveGuest(9001)
				r.Sim.AddTemplate("pve1", 9001, "local")
			}
			release()
			require.Contains(t, c.Wait(cloning), "pvegate: ")
			recent := c.Overview().Recent
			require.Equal(t, "guest-changed", recent[slices.IndexFunc(recent, func(j status.Job) bool { return j.VMID == 200 })].Cause)
			require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone), "only the one that kept the storage busy")
		})
	}
}

func TestALaterCallOnAGuestWaitsUntilItsMoveHasEnded(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for task, call := range map[string]struct{ method, path, form string }{
		"resize":     {http.MethodPut, "resize", "disk=scsi0&size=2G"},
		"qmconfig":   {http.MethodPost, "config", "scsi1=shared:1"},
		"qmtemplate": {http.MethodPost, "template", ""},
	} {
		for _, state := range []string{"queued", "copying"} {
			t.Run(task+" while it is "+state, func(t *testing.T) {
				t.Parallel()
				r, c := eagerRig(t, "")
				r.Sim.AddGuest(pvesim.Guest{VMID: 300, Config: map[string]string{"scsi0": "local:1"}})
				hold := busy
				if state == "copying" {
					hold = func(r *rig.Rig) func() { return r.Sim.HoldCopies("") }
				}
				release := hold(r)
				moving := c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu/300/move_disk", "disk=scsi0&storage=local-lvm"))
				if state == "copying" {
					r.AwaitSim("the copy has begun", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
				}
				// This client is held for most of a second, which is time enough to be sent too early.
				later := r.Root(rig.Capmox)
				upid := later.Data(later.Do(call.method, "nodes/pve1/qemu/300/"+call.path, call.form))
				require.Empty(t, r.Sim.Tasks(task), "it overtook the move")
				release()
				require.Equal(t, "OK OK", c.Wait(moving)+" "+later.Wait(upid))
				require.False(t, r.Sim.Tasks(task)[0].Started.Before(r.Sim.Tasks("qmmove")[0].Ended))
			})
		}
	}
}

func TestAScriptMayDestroyTheGuestThatItClonedTwice(t *testing.T) {
	t.Parallel()
	for _, agent := range []string{"curl/8.5.0", rig.Ansible, rig.Terraform} {
		t.Run(agent, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			c := r.Root(agent)
			require.Equal(t, "OK", c.Run(c.Clone(200, "")))
			require.Equal(t, http.StatusBadRequest, c.Clone(200, "").Status)
			require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, "nodes/pve1/qemu/200/status/stop", "")))
			require.Equal(t, "OK", c.Run(c.Destroy(200)))
			require.Empty(t, r.Sim.Created())
		})
	}
}

func TestARefusedCloneWithoutAnIDKeepsNone(t *testing.T) {
	t.Parallel()
	withoutID := func(c rig.Caller, more string) *pve.Reply {
		return c.Do(http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/clone", rig.Template), "full=1"+more)
	}
	for name, refuse := range map[string]func(*testing.T, *rig.Rig, rig.Caller){
		"by a full queue": func(t *testing.T, r *rig.Rig, c rig.Caller) {
			busy(r)
			for i := range 4 {
				_ = c.Clone(200+i, "") // The last ones find it full.
			}
			require.ErrorContains(t, withoutID(c, ""), "queue is full")
		},
		"by Proxmox": func(t *testing.T, r *rig.Rig, _ rig.Caller) {
			require.Equal(t, http.StatusBadRequest, withoutID(r.Root(rig.Terraform), "&name=not_a_name").Status)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, c := eagerRig(t, "queue-length: 4\n")
			refuse(t, r, c)
			require.Empty(t, c.Overview().IDs)
		})
	}
}

func TestCallersTakeTurnsWhateverTheirKindOfWork(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	for name, call := range map[string]struct{ method, path string }{
		"destroys":    {http.MethodDelete, ""},
		"conversions": {http.MethodPost, "/template"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, sweeper := eagerRig(t, "")
			release := busy(r)
			for vmid := 300; vmid < 332; vmid++ {
				addVM(r, vmid, "old")
				sweeper.Data(sweeper.Do(call.method, fmt.Sprint("nodes/pve1/qemu/", vmid, call.path), ""))
			}
			c := r.Caller(admin(r, "team@pve!t"), rig.Capmox)
			upid := c.Data(c.Clone(200, ""))
			release()
			require.Equal(t, "OK", c.Wait(upid))
			place := slices.IndexFunc(r.Sim.Tasks(), func(task pvesim.Task) bool { return task.VMID == 200 })
			require.LessOrEqual(t, place, 2, "its place after the clone that kept the storage busy")
		})
	}
}

func TestAWaitingCallSettlesTheCloneOfADeletedToken(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]struct{ method, path, form string }{
		"a destroy": {http.MethodDelete, "", ""},
		"a move":    {http.MethodPost, "/move_disk", "disk=scsi0&storage=local"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			token := admin(r, "ci@pve!t")
			ci, root := r.Caller(token, rig.Terraform), r.Root(rig.Capmox)
			finish := r.Sim.HoldCopies("")
			ci.Data(ci.Clone(200, ""))
			r.AwaitSim("it copies", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
			r.Sim.RevokeToken(token.ID)
			r.AwaitLog(`"unwatched"`, 1)
			finish()
			require.NoError(t, r.Sim.WaitIdle(r.Ctx))

			require.Equal(t, "OK", root.Run(root.Do(call.method, "nodes/pve1/qemu/200"+call.path, call.form)))
			overview := root.Overview()
			require.Empty(t, overview.Jobs, "the clone is still unsettled")
			for _, j := range overview.Recent {
				require.Equal(t, "OK", j.Exit, j.Call)
			}
			require.Equal(t, 1, r.Sim.Count(pvesim.RouteClone), "root's credential only watches")
		})
	}
}

func TestACloneWithAParameterThatOnlyProxmoxKnowsTakesItsTurn(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, patientTurns)
	addVM(r, 300, "original")
	c := r.Root(rig.Capmox)
	require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, "nodes/pve1/qemu/300/snapshot", "snapname=one")))
	release := busy(r)
	reply := c.Do(http.MethodPost, "nodes/pve1/qemu/300/clone", "newid=200&snapname=one")
	require.Len(t, r.Sim.Tasks("qmclone"), 1, "it skipped the queue")
	release()
	require.Equal(t, "OK", c.Run(reply))
}

func TestEachQueuedJobSaysWhichLockItWaitsFor(t *testing.T) {
	t.Parallel()
	r, c := eagerRig(t, "")
	r.Sim.AddGuest(pvesim.Guest{VMID: 300, Config: map[string]string{"scsi0": "local:1"}})
	busy(r)
	c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu/300/move_disk", "disk=scsi0&storage=local-lvm"))
	c.Data(c.Destroy(300))

	var overview struct {
		Jobs []struct {
			Call, State string
			WaitsFor    struct {
				Lock    string
				Holders []json.RawMessage
			} `json:"waits_for"`
		}
	}
	require.NoError(t, json.Unmarshal(c.Get("/pvegate/api/v1/status").Body, &overview))
	locks := map[string]string{}
	for _, j := range overview.Jobs {
		if j.State == "queued" {
			locks[j.Call] = j.WaitsFor.Lock
			require.NotEmpty(t, j.WaitsFor.Holders, j.Call)
		}
	}
	require.Equal(t, map[string]string{"qemu-move-disk": "storage/pve1/local-lvm", "qemu-destroy": "guest/300"}, locks)
}
