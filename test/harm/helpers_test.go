package harm

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/admin/status"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
	"github.com/pvegate/pvegate/test/testenv"
)

const (
	vms = "nodes/pve1/qemu"
	// eager is a config in which ci@pve gets a task ID at once, so that a test can fill a queue quickly.
	eager = "callers:\n  ci@pve:\n    answer-after: 1ms\n"
)

var clonePath = fmt.Sprintf("%s/%d/clone", vms, rig.Template)

func TestMain(m *testing.M) {
	testenv.RunManyAtOnce()
	m.Run()
}

// patientTurns keeps a held turn from ending by itself on a slow machine.
func patientTurns(p *limits.Policy) { p.Turn = time.Hour }

// busy takes local-lvm's turn with a clone that cannot finish until release.
func busy(r *rig.Rig, base string) (release func()) {
	release = r.Sim.HoldAllocations("local-lvm")
	bpg := r.Root(rig.Terraform).At(base)
	bpg.Data(bpg.Clone(199, ""))
	return release
}

// addVM makes a VM with a disk on each storage, from scsi0 up.
func addVM(r *rig.Rig, vmid int, storages ...string) {
	config := map[string]string{}
	for i, storage := range storages {
		config[fmt.Sprint("scsi", i)] = storage + ":1"
	}
	r.Sim.AddGuest(pvesim.Guest{VMID: vmid, Config: config})
}

func exists(r *rig.Rig, vmid int) bool {
	_, found := r.Sim.Guest(vmid)
	return found
}

// builder returns a token of the user that may make any guest, and may not read the datacenter's options.
func builder(r *rig.Rig, user string) pvesim.Token {
	token := r.Sim.AddToken(user+"!t", false)
	r.Sim.Grant(user, "/vms", "PVEVMAdmin", true)
	r.Sim.Grant(user, "/storage", "PVEDatastoreUser", true)
	r.Sim.Grant(user, "/sdn", "PVESDNUser", true)
	return token
}

func offered(t *testing.T, c rig.Caller) int {
	t.Helper()
	id, err := strconv.Atoi(c.Data(c.Get("cluster/nextid")))
	require.NoError(t, err)
	return id
}

// offersUntilRefused asks plain nextid up to most times. The refusal is nil if none came.
func offersUntilRefused(t *testing.T, c rig.Caller, most int) (ids []int, refusal *pve.Reply) {
	t.Helper()
	for range most {
		reply := c.Get("cluster/nextid")
		if !reply.OK() {
			return ids, reply
		}
		id, err := strconv.Atoi(c.Data(reply))
		require.NoError(t, err)
		ids = append(ids, id)
	}
	return ids, nil
}

// requireRefusal demands an error of pvegate's own.
func requireRefusal(t *testing.T, reply *pve.Reply, text string) {
	t.Helper()
	require.NotNil(t, reply, "nothing was refused")
	require.Equal(t, http.StatusInternalServerError, reply.Status, reply.Reason)
	require.Regexp(t, "^pvegate: .*"+text, reply.Reason)
}

// awaitJobsEnded waits until the status API has no unfinished job.
func awaitJobsEnded(c rig.Caller) status.Status {
	return c.AwaitOverview("every job has ended", func(s status.Status) bool { return len(s.Jobs) == 0 })
}

// orphansNamed lists the disks that finished jobs say they left behind.
func orphansNamed(s status.Status) (disks []string) {
	for _, j := range s.Recent {
		disks = append(disks, j.Orphans...)
	}
	return disks
}

func orphansLeft(r *rig.Rig) (disks []string) {
	for _, v := range r.Sim.Orphans() {
		disks = append(disks, v.ID)
	}
	return disks
}

func awaitFinding(c rig.Caller, kind string) status.Finding {
	ofKind := func(f status.Finding) bool { return f.Kind == kind }
	s := c.AwaitOverview("there is a finding of kind "+kind, func(s status.Status) bool { return slices.ContainsFunc(s.Findings, ofKind) })
	return s.Findings[slices.IndexFunc(s.Findings, ofKind)]
}
