package harm

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

func TestADescriptionDoesNotEndItsTasksTurn(t *testing.T) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Tune: patientTurns})
	addVM(r, 300)
	release := r.Sim.HoldAllocations("local-lvm")
	bpg, capmox := r.Root(rig.Terraform), r.Root(rig.Capmox)
	description := url.QueryEscape("notes\ntransferred 1 B of 2 B (50.00%)\nend")
	bpg.Data(bpg.Do(http.MethodPost, vms+"/300/config", "scsi0=local-lvm:1&description="+description))
	upid := capmox.Data(capmox.Clone(200, "")) // It is held for most of a second, in which the log is read.
	require.Zero(t, r.Sim.Count(pvesim.RouteClone), "the clone was sent while the lock was held")
	release()
	require.Equal(t, "OK", capmox.Wait(upid))
}

func TestAdviceAboutADiskIsSafeToPaste(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"vm-300-a;id", "vm-300-$(id)"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			addVM(r, 300)
			c := r.Root(rig.Terraform)
			direct := c.At(r.Sim.URL())
			disk := direct.Data(direct.Do(http.MethodPost, "nodes/pve1/storage/local/content", "vmid=300&size=1G&filename="+url.QueryEscape(name+".raw")))
			r.Sim.SetOption(300, "scsi0", disk)
			r.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
			require.Equal(t, "WARNINGS: 1", c.Run(c.Destroy(300)))
			cure := awaitFinding(c, "orphaned-disk").Cure
			require.NotContains(t, strings.ReplaceAll(cure, "'"+disk+"'", ""), name, "it stands outside quotes")
		})
	}
}

func TestAMoveThatCannotFreeItsSourceNamesTheSource(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]struct {
		to  string
		old bool
	}{
		"to another format":    {to: "storage=local&format=raw"},
		"to another storage":   {to: "storage=local-lvm"},
		"with Proxmox 8's log": {to: "storage=local&format=raw", old: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{Sim: pvesim.Config{Old: move.old}})
			addVM(r, 300, "local")
			const source = "local:300/vm-300-disk-0.qcow2"
			r.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
			c := r.Root(rig.Terraform)
			require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, vms+"/300/move_disk", "disk=scsi0&delete=1&"+move.to)))
			require.Equal(t, []string{source}, orphansLeft(r))
			require.Equal(t, []string{source}, orphansNamed(awaitJobsEnded(c)))
			require.Contains(t, awaitFinding(c, "orphaned-disk").Cure, source)
		})
	}
}

func TestSlowDestroysOrphanNoDisk(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const second = 25 * time.Millisecond
	for name, guest := range map[string]struct {
		disks []string
		free  time.Duration
	}{
		"one slow disk":       {[]string{"local-lvm"}, 30 * second},
		"three quicker disks": {[]string{"local-lvm", "local-lvm", "local-lvm"}, 9 * second},
		"on a shared storage": {[]string{"shared"}, 30 * second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timings := pvesim.Fast()
			timings.StorageLockTimeout, timings.Free = 10*second, guest.free
			r := rig.Start(t, rig.Options{Sim: pvesim.Config{Timings: timings}, Tune: func(p *limits.Policy) { p.Turn = 15 * second }})
			c := r.Root(rig.Terraform)
			var destroys sync.WaitGroup
			for vmid := 300; vmid < 304; vmid++ {
				addVM(r, vmid, guest.disks...)
				destroys.Go(func() { assert.True(t, c.Destroy(vmid).OK()) })
			}
			destroys.Wait()
			awaitJobsEnded(c)
			require.Empty(t, orphansLeft(r))
			require.Len(t, r.Sim.Guests(), 1, "only the template is left")
			require.Zero(t, r.Sim.StorageStats("pve1", guest.disks[0]).PeakWaiters, "a destroy had to race for the lock")
		})
	}
}

// Proxmox renames each new disk of a template under a second lock, and forgets the disk if that times out.
func TestACreateOfATemplateIsNotRepeated(t *testing.T) {
	t.Parallel()
	for name, create := range map[string]struct {
		disks    string
		locksWon int
	}{
		"one disk":            {"scsi0=local-lvm:1", 1},
		"the second of two":   {"scsi0=local-lvm:1&scsi1=local-lvm:1", 3},
		"on a shared storage": {"scsi0=shared:1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			r.Sim.InjectLockTimeouts(pvesim.LockFault{Skip: create.locksWon, Count: 1})
			c := r.Root(rig.Terraform)
			require.Contains(t, c.Run(c.Do(http.MethodPost, vms, "vmid=200&template=1&"+create.disks)), "timeout")
			require.Equal(t, 1, r.Sim.Count(pvesim.RouteCreate))
			require.Len(t, orphansLeft(r), 1)
		})
	}
}

func TestAForcedDeleteOfADiskIsRepeatedAndLeavesNoOrphan(t *testing.T) {
	t.Parallel()
	for _, storage := range []string{"local-lvm", "shared"} {
		t.Run(storage, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{})
			addVM(r, 300, storage, storage)
			r.Sim.InjectLockTimeouts(pvesim.LockFault{Frees: true, Count: 1})
			c := r.Root(rig.Terraform)
			assert.Equal(t, "OK", c.Run(c.Do(http.MethodPost, vms+"/300/config", "delete=scsi1&force=1")))
			require.Empty(t, orphansNamed(awaitJobsEnded(c)))
			require.Len(t, r.Sim.Tasks("qmconfig"), 2)
			require.Len(t, r.Sim.Volumes(), 2, "the template's disk and scsi0")
		})
	}
}

func TestARepeatedDestroyLosesNoParameterSilently(t *testing.T) {
	t.Parallel()
	for _, param := range []string{"purge=1", "destroy-unreferenced-disks=1"} {
		t.Run(param, func(t *testing.T) {
			t.Parallel()
			r := rig.Start(t, rig.Options{YAML: eager, Tune: patientTurns})
			addVM(r, 300, "local-lvm")
			release := busy(r, r.URL(0))
			c := r.Caller(builder(r, "ci@pve"), rig.Capmox)
			destroyWithParam := func() string { return c.Data(c.Do(http.MethodDelete, fmt.Sprint(vms, "/300?", param), "")) }
			first, second := c.Data(c.Destroy(300)), destroyWithParam()
			require.NotEqual(t, first, second, "it joined a destroy without "+param)
			require.Equal(t, second, destroyWithParam(), "an equal one joins")
			release()
			require.Equal(t, "OK", c.Wait(first))
			require.Contains(t, c.Wait(second), "does not exist")
		})
	}
}
