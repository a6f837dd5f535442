package teams

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

const oneByOne = "copies: {local-lvm: 1}\ncallers:\n  root@pam: {answer-after: 1ms}\n"

// saveDataFile stops the replica and copies its file. putBack starts a replica on that copy, which parks the jobs.
func saveDataFile(t *testing.T, r *rig.Rig) (putBack func()) {
	r.Gates[0].Close()
	path := filepath.Join(r.DataDir, "pvegate.db")
	copied, err := os.ReadFile(path)
	require.NoError(t, err)
	info, err := os.Stat(path)
	require.NoError(t, err)
	return func() {
		r.Gates[0].Close()
		require.NoError(t, os.WriteFile(path, copied, 0o600))
		require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
		r.Gates[0] = r.NewGate()
	}
}

func TestParkedJobsThatRanSinceTheBackupAreSeenToBeDone(t *testing.T) {
	r := start(t, oneByOne)
	c, release, tasks := r.Root(rig.Capmox), r.Sim.HoldAllocations("local-lvm"), map[int]string{}
	for id := 500; id <= 503; id++ {
		tasks[id] = c.Data(c.Clone(id, ""))
	}
	tasks[504] = c.Data(c.Do(http.MethodPost, "nodes/pve1/qemu", "vmid=504&scsi0=local-lvm:1"))
	r.Await("the first clone runs", func(v core.View) bool { return v.Locks().Claim(500).State == job.Running })
	putBack := saveDataFile(t, r)
	r.Gates[0] = r.NewGate()
	release()
	r.AwaitIdle()
	require.Len(t, r.Sim.Created(), 5)

	putBack()
	c = r.Root(rig.Capmox)
	require.True(t, c.Do(http.MethodPost, "/pvegate/api/v1/unpark", "").OK())
	for id, task := range tasks {
		require.Equal(t, "OK", c.Wait(task), "guest %d", id)
		require.Equal(t, "OK", c.Run(c.Do(http.MethodPost, fmt.Sprintf("nodes/pve1/qemu/%d/status/stop", id), "")))
	}
	require.Len(t, r.Sim.Created(), 5)
}

func TestAClientThatPollsTheListOfTasksStartsItsParkedJob(t *testing.T) {
	r := start(t, oneByOne)
	c, release := r.Root(rig.Terraform), r.Sim.HoldAllocations("local-lvm")
	c.Data(c.Clone(500, ""))
	c.Data(c.Clone(501, ""))
	task := c.Data(as(c, rig.K8sProxmox).Do(http.MethodPost, "nodes/pve1/qemu", "vmid=502&scsi0=local-lvm:1"))
	r.Await("the first clone runs", func(v core.View) bool { return v.Locks().Claim(500).State == job.Running })
	saveDataFile(t, r)()
	release()
	parked := func(vmid int) (parked bool) {
		require.NoError(t, r.Gates[0].Ledger.Do(r.Ctx, func(*core.Tx) {})) // It follows what the reads have caused.
		r.Await("the records are read", func(v core.View) bool {
			parked = v.Locks().Claim(vmid) != nil && v.Locks().Claim(vmid).Control.Parked
			return true
		})
		return parked
	}

	const list = "nodes/pve1/tasks"
	forger := r.Caller(pvesim.Token{ID: r.Sim.RootToken().ID, Secret: "wrong"}, rig.K8sProxmox)
	require.Equal(t, http.StatusUnauthorized, forger.Get(list).Status)
	require.True(t, r.Root(rig.Ansible).Get(list).OK())
	require.True(t, builder(r, "b@pve", rig.K8sProxmox).Get(list).OK())
	require.True(t, parked(502), "none of those was its client")

	owner := r.Root(rig.K8sProxmox)
	require.True(t, owner.Get(list).OK())
	require.False(t, parked(502))
	r.Poll("the task is listed as ended", func() bool { return taskInList(t, owner, task) == "OK" })
	require.True(t, parked(501), "another program's job")
}

func TestAParkedCloneDoesNotTakeALaterGuestForItsOwn(t *testing.T) {
	r := start(t, oneByOne)
	c, release := r.Root(rig.Capmox), r.Sim.HoldAllocations("local-lvm")
	c.Data(c.Clone(500, ""))
	tasks := []string{c.Data(c.Clone(501, "")), c.Data(c.Clone(502, "&name=mine"))}
	r.Await("the first clone runs", func(v core.View) bool { return v.Locks().Claim(500).State == job.Running })
	putBack := saveDataFile(t, r)
	r.Gates[0] = r.NewGate()
	release()
	r.AwaitIdle()
	destroy(t, r.Root(rig.Capmox), 501)
	r.Sim.RemoveGuest(502)
	r.Sim.AddGuest(pvesim.Guest{VMID: 501})
	r.Sim.AddGuest(pvesim.Guest{VMID: 502, Config: map[string]string{"name": "theirs"}})

	putBack()
	c = r.Root(rig.Capmox)
	for _, task := range tasks {
		require.Contains(t, c.Wait(task), "someone took the ID")
	}
}
