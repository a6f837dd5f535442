package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// No turn here ends for its length, so three calls can copy at once only if their logs end their turns.
func TestEveryKindOfCopyLetsTheNextAllocate(t *testing.T) {
	t.Parallel()
	const image, rootImage = "local:import/a.qcow2", "local:vztmpl/a.tar.zst"
	vm := pvesim.Guest{Running: true, Config: map[string]string{"scsi0": "local-lvm:1", "vmstatestorage": "shared"}}
	container := pvesim.Guest{Container: true, Config: map[string]string{"rootfs": "local-lvm:1"}}
	// OLD stands for the ID of a guest like the one given, BACKUP for its backup, and NEW for a free ID.
	for name, c := range map[string]struct {
		guest      pvesim.Guest
		path, form string
	}{
		"container create":     {container, "lxc", "vmid=NEW&storage=shared&ostemplate=" + rootImage},
		"with two volumes":     {container, "lxc", "vmid=NEW&rootfs=shared:1&mp0=shared:1,mp%3D/a&ostemplate=" + rootImage},
		"container clone":      {container, "lxc/OLD/clone", "newid=NEW&storage=shared"},
		"container move":       {container, "lxc/OLD/move_volume", "volume=rootfs&storage=shared&delete=1"},
		"container restore":    {container, "lxc", "vmid=NEW&restore=1&storage=shared&ostemplate=BACKUP"},
		"restore":              {vm, "qemu", "vmid=NEW&storage=shared&archive=BACKUP"},
		"create with import":   {vm, "qemu", "vmid=NEW&ide2=shared:cloudinit&scsi0=shared:0,import-from%3D" + image},
		"config with import":   {vm, "qemu/OLD/config", "scsi1=shared:0,import-from%3D" + image},
		"move":                 {vm, "qemu/OLD/move_disk", "disk=scsi0&storage=shared&delete=1"},
		"hibernation":          {vm, "qemu/OLD/status/suspend", "todisk=1"},
		"live migration":       {vm, "qemu/OLD/migrate", "target=pve2&online=1&with-local-disks=1&targetstorage=shared"},
		"snapshot with memory": {vm, "qemu/OLD/snapshot", "snapname=before&vmstate=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, turnRig(pvesim.Config{Nodes: []string{"pve1", "pve2"}}, ""))
			r.Sim.AddFile("pve1", image, 1<<30)
			r.Sim.AddFile("pve1", rootImage, 1<<20)
			copyDisks, root := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
			var upids []string
			for i := range 3 {
				c.guest.VMID = 300 + i
				r.Sim.AddGuest(c.guest)
				fill := strings.NewReplacer("OLD", fmt.Sprint(300+i), "NEW", fmt.Sprint(200+i), "BACKUP", r.Sim.AddBackup(300+i, "local")).Replace
				upids = append(upids, root.Data(root.Do(http.MethodPost, "nodes/pve1/"+fill(c.path), fill(c.form))))
			}
			r.AwaitSim("all copy at once", func() bool { return r.Sim.StorageStats("", "shared").Copies == 3 })
			require.Zero(t, r.Sim.StorageStats("", "shared").PeakWaiters, "none met the lock")
			copyDisks()
			requireAllOK(t, root, upids)
		})
	}
}

func TestAnImportsDescriptionDoesNotEndItsTurn(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, turnRig(pvesim.Config{}, ""))
	r.Sim.AddFile("pve1", "local:import/a.qcow2", 1<<30)
	r.Sim.AddGuest(pvesim.Guest{VMID: 300})
	allocate, root := r.Sim.HoldAllocations(""), r.Root(rig.Capmox)
	form := "scsi1=shared:0,import-from%3Dlocal:import/a.qcow2&description=a%0Aextracting+archive+b%0A"
	upid := root.Data(root.Do(http.MethodPost, "nodes/pve1/qemu/300/config", form))
	r.Await("its log has been read", func(v core.View) bool { return len(v.Locks().Writes(300)) > 0 && len(v.Locks().Writes(300)[0].Log) > 2 })
	requireLoad(t, r, load{Turns: 1, Copies: 1})
	allocate()
	require.Equal(t, "OK", root.Wait(upid))
}

func TestTheKneeIsLearntFromTheLogs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := rig.Start(t, turnRig(pvesim.Config{}, ""))
	r.Sim.UpdateStorage("shared", func(s *pvesim.Storage) { s.Copy, s.Saturates = 10*time.Second, 1 })
	queueOnShared(r, r.Root(rig.Capmox), 200, 30)
	r.Await("the cap has fallen", func(v core.View) bool { return v.Pace().Cap(sharedLane) < 16 })
}

func TestALinkedCloneWaitsForNoCopy(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, turnRig(pvesim.Config{}, "copies:\n  local-lvm: 1\n"))
	copyDisks, root := r.Sim.HoldCopies(""), r.Root(rig.Capmox)
	full := root.Data(root.Clone(200, ""))
	r.AwaitSim("the full clone copies", func() bool { return r.Sim.StorageStats("pve1", "local-lvm").Copies == 1 })
	require.Equal(t, "OK", root.Run(root.Do(http.MethodPost, "nodes/pve1/qemu/9000/clone", "newid=201")))
	copyDisks()
	require.Equal(t, "OK", root.Wait(full))
}
