package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

// One allocation outlasts Proxmox's wait for the lock, and two outlast the usual turn. The times are a tenth of the real ones.
func TestVerySlowAllocationsTimeNobodyOut(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const image = "local-lvm:0,import-from%%3Dlocal:import/a.qcow2"
	for name, call := range map[string]struct{ path, form string }{
		"a cloud-init drive, then an import": {"qemu", "vmid=%d&ide2=local-lvm:cloudinit&scsi0=" + image},
		"an import, then another disk":       {"qemu", "vmid=%d&scsi1=local-lvm:1&scsi0=" + image},
		"a clone of a cloud-init drive":      {"qemu/9001/clone", "newid=%d&full=1"},
		"a clone of two disks":               {"qemu/9002/clone", "newid=%d&full=1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			timings := pvesim.Fast()
			timings.StorageLockTimeout, timings.Allocate, timings.Copy = time.Second, 1400*time.Millisecond, 200*time.Millisecond
			r := rig.Start(t, rig.Options{Sim: pvesim.Config{Timings: timings}, YAML: "callers: {root@pam: {answer-after: 1ms}}", Tune: func(p *limits.Policy) {
				p.Turn, p.LockTimeout = 1500*time.Millisecond, time.Second
			}})
			r.Sim.AddFile("pve1", "local:import/a.qcow2", 1<<30)
			r.Sim.AddGuest(pvesim.Guest{VMID: 9001, Template: true, Config: map[string]string{"ide2": "local-lvm:cloudinit", "scsi0": "local-lvm:1"}})
			r.Sim.AddGuest(pvesim.Guest{VMID: 9002, Template: true, Config: map[string]string{"scsi0": "local-lvm:1", "scsi1": "local-lvm:1"}})
			c := r.Root(rig.K8sProxmox)
			var upids []string
			for id := 200; id < 203; id++ {
				upids = append(upids, c.Data(c.Do(http.MethodPost, "nodes/pve1/"+call.path, fmt.Sprintf(call.form, id))))
			}
			requireAllOK(t, c, upids)
			require.Len(t, r.Sim.Tasks("qmcreate", "qmclone"), 3, "none was repeated")
		})
	}
}
