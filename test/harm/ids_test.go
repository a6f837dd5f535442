package harm

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// csiID owns the volumes of Kubernetes's CSI plugin, and has no guest.
const csiID = 9999

func allocateVolume(c rig.Caller, vmid int) string {
	return c.Data(c.Do(http.MethodPost, "nodes/pve1/storage/local-lvm/content", fmt.Sprintf("vmid=%d&filename=vm-%[1]d-pvc-1&size=1G", vmid)))
}

func TestTheCSIPluginsVolumesOutliveEveryOfferedID(t *testing.T) {
	t.Parallel()
	for name, yaml := range map[string]string{"the datacenter's range": "", "pvegate's range": "id-range: 9997-10001"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{YAML: yaml})
			if yaml == "" {
				r.Sim.SetNextIDRange(csiID, csiID+5) // Proxmox's own answer is that very ID.
			}
			c := r.Root(rig.Terraform)
			volume := allocateVolume(c.At(r.Sim.URL()), csiID)
			ids, _ := offersUntilRefused(t, c, 5)
			for _, id := range ids {
				require.Equal(t, "OK", c.Run(c.Clone(id, "")))
				require.Equal(t, "OK", c.Run(c.Do(http.MethodDelete, fmt.Sprint(vms, "/", id, "?destroy-unreferenced-disks=1"), "")))
			}
			require.Equal(t, []string{volume}, orphansLeft(r), "after guests %v", ids)
			require.Len(t, ids, 4)
		})
	}
}

func TestTheCSIPluginsIDReadsAsTakenToAScan(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	c := r.Root(rig.Capmox)
	require.True(t, c.Check(csiID).SaysTaken())
	require.True(t, c.Check(csiID+1).OK())
}

func TestARangeOfOnlyTheCSIPluginsIDOffersIt(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{YAML: "id-range: 9999-9999"})
	require.Equal(t, csiID, offered(t, r.Root(rig.Terraform)))
}

func TestAnIDThatOwnsAVolumeAndNoGuestIsNotOffered(t *testing.T) {
	t.Parallel()
	for name, leaveVolume := range map[string]func(*testing.T, *rig.Rig, rig.Caller){
		"allocated through pvegate": func(_ *testing.T, _ *rig.Rig, c rig.Caller) { allocateVolume(c, 300) },
		"left by a destroy": func(t *testing.T, r *rig.Rig, c rig.Caller) {
			addVM(r, 300, "local-lvm")
			r.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
			require.Equal(t, "WARNINGS: 1", c.Run(c.Destroy(300)))
			awaitFinding(c, "orphaned-disk")
			// This is how capmox lets go of a destroyed guest's ID.
			require.True(t, c.Check(300).SaysTaken())
			require.True(t, pve.IsMissing(c.Get(vms+"/300/status/current")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{YAML: "id-range: 300-302"})
			c := r.Root(rig.Capmox)
			leaveVolume(t, r, c)
			awaitJobsEnded(c)
			ids, _ := offersUntilRefused(t, c, 3)
			require.ElementsMatch(t, []int{301, 302}, ids)
		})
	}
}

func TestACallerWhoCannotReadAHighRangeStillGetsAnID(t *testing.T) {
	t.Parallel()
	for _, lower := range []int{1_000_000, 5_000_000, 999_995} {
		t.Run(fmt.Sprint(lower), func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			r.Sim.SetNextIDRange(lower, lower+1000)
			ids, refusal := offersUntilRefused(t, r.Caller(builder(r, "ci@pve"), rig.Terraform), 8)
			require.Nil(t, refusal)
			for _, id := range ids {
				require.True(t, lower <= id && id < lower+1000, "%d is out of range", id)
			}
		})
	}
}

func TestTheDatacentersRangeBindsAllOnceOneCallerCouldReadIt(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, call := range map[string]func(rig.Caller) *pve.Reply{
		"it asked for an ID":  func(root rig.Caller) *pve.Reply { return root.Get("cluster/nextid") },
		"it cloned":           func(root rig.Caller) *pve.Reply { return root.Clone(500, "") },
		"it read the options": func(root rig.Caller) *pve.Reply { return root.Get("cluster/options") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			r.Sim.SetNextIDRange(1000, 1015)
			root := r.Root(rig.Terraform)
			require.True(t, call(root).OK())
			awaitJobsEnded(root)
			c := r.Caller(builder(r, "ci@pve"), rig.Terraform)
			for range 8 {
				id := offered(t, c)
				require.True(t, 1000 <= id && id < 1015, "%d is out of range", id)
				require.Equal(t, "OK", c.Run(c.Clone(id, "")))
				require.Equal(t, "OK", c.Run(c.Destroy(id)))
			}
			require.NotContains(t, fmt.Sprint(root.Overview().Findings), "range-unknown")
		})
	}
}

func TestARangeThatNoCallerCouldReadIsAFinding(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{})
	r.Sim.SetNextIDRange(1000, 1050)
	require.GreaterOrEqual(t, offered(t, r.Caller(builder(r, "ci@pve"), rig.Terraform)), 1000)
	require.NotEmpty(t, awaitFinding(r.Root(rig.Ansible), "range-unknown").Cure)
}
