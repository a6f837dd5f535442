package format

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
)

const archivedTask = "UPID:pve1:000003F2:000580C5:6B2E9D59:qmclone:9000:ci@pve!build:"

func endedClone(progress ...int) *job.Job {
	created := time.Date(2026, 3, 1, 14, 0, 0, 5, time.UTC)
	j := &job.Job{
		ID: "ea57641abe17", State: job.Failed, Reply: job.Reply{TaskID: archivedTask},
		Asked: job.Request{
			Kind: "qemu-clone", Caller: "ci@pve!build", Client: "terraform", Origin: "terraform 10.0.0.7", At: created, Node: "pve1",
			GuestType: "qemu", VMID: 301, Source: 9000, Name: `<"vmid":7,é>`, Effect: job.Makes, Lanes: []job.Lane{{Node: "pve1", Storage: "local-lvm"}},
		},
		Attempts: job.Attempts{
			Count: 1, Tasks: []string{archivedTask}, Waited: time.Second, Ended: created.Add(time.Minute), Exit: "clone failed", Cause: job.FailedInProxmox,
			Orphans: []string{"local-lvm:vm-301-disk-0"}, Log: []string{"create full clone of drive scsi0 (local-lvm:base-9000-disk-0)"},
		},
	}
	for _, percent := range progress {
		j.Log = append(j.Log, fmt.Sprintf("transferred %d.0 GiB of 100.0 GiB (%d.00%%)", percent, percent))
	}
	j.Log = append(j.Log, "WARN: the pool is 95% full")
	return j
}

func TestAnArchivedJobLosesOnlyItsProgress(t *testing.T) {
	for _, c := range []struct {
		job, want *job.Job
		thinned   bool
	}{{endedClone(0, 100), endedClone(0, 100), false}, {endedClone(0, 1, 2, 50, 100), endedClone(0, 100), true}} {
		value, err := Archive(c.job, archivedTask)
		require.NoError(t, err)
		got, err := Unarchive(archivedTask, value)
		require.NoError(t, err)
		c.want.End.Thinned = c.thinned
		require.Equal(t, c.want, got)
		require.Equal(t, c.thinned, got.LogIsCut(), "Proxmox answers for a log that is not whole")

		plain, err := Decode(archivedTask, value) // As earlier releases read it.
		require.NoError(t, err)
		require.Equal(t, []string{got.ID, string(job.Failed), got.End.Exit, got.Asked.Name}, []string{plain.Job.ID, string(plain.Job.State), plain.Job.End.Exit, plain.Job.Asked.Name})
	}
}

func TestEveryStoredFormOfAnArchivedJobOpens(t *testing.T) {
	want := endedClone(0, 100)
	whole, err := Encode((&record.Record{Job: want}))
	require.NoError(t, err)
	const packed = `{"format":1,"job":{"id":"ea57641abe17","state":"failed","kind":"qemu-clone","caller":"ci@pve!build","vmid":301,"name":"\u003c\"vmid\":7,é\u003e","claims":true,"created":"2026-03-01T14:00:00.000000005Z","ended":"2026-03-01T14:01:00.000000005Z","exit":"clone failed","cause":"proxmox"},"rest":"IifrlaQWFSWm5RflIudAuKCCoYEeCJoPiWxIfsgRl4HJMBcpyxsawAApmZ/SLIGebKGpEZwG8aRchDyqYnjahVW5JRmpCgX5+TkKmcUKlqaqYIeCfI3UPEDJUcYGhlDXKcXWAgIAAP//"}`
	for _, value := range [][]byte{whole, []byte(packed)} {
		got, err := Unarchive(archivedTask, value)
		require.NoError(t, err)
		require.Equal(t, want, got)

		head, err := ReadHead(archivedTask, value)
		require.NoError(t, err)
		require.Equal(t, job.Job{
			ID: want.ID, State: job.Failed, Reply: want.Reply, Attempts: job.Attempts{Ended: want.End.At, Exit: want.End.Exit, Cause: want.End.Outcome},
			Asked: job.Request{Caller: want.Asked.Caller, At: want.Asked.At, VMID: 301, Name: want.Asked.Name, Effect: job.Makes},
		}, head)

		_, err = Unarchive(archivedTask, value[:100])
		require.ErrorContains(t, err, "damaged")
		_, err = ReadHead(archivedTask, value[:100])
		require.ErrorContains(t, err, "damaged")
	}
}

func TestAUsersTokensHaveABoundedNumberOfRefusalsBetweenThem(t *testing.T) {
	policy := limits.Default()
	tx := core.NewState().At(time.Now(), &policy).Begin("a")
	for i := range 2 * core.ringsPerUser * core.RefusalsKept {
		tx.Remember(job.Job{Asked: job.Request{Caller: fmt.Sprint("u@pve!t", i/core.RefusalsKept)}, Attempts: job.Attempts{Cause: job.NotAdmitted}})
	}
	keys := map[string]bool{}
	for _, change := range tx.Finish("") {
		if strings.HasPrefix(change.Key, core.refusalPrefix) {
			keys[change.Key] = true
		}
	}
	require.Len(t, keys, (core.ringsPerUser+1)*core.RefusalsKept)
}

func TestAnEndedJobIsArchivedAgainOnlyIfWhatIsKeptHasChanged(t *testing.T) {
	running := endedClone()
	running.State = job.Running
	for name, c := range map[string]struct {
		before   *job.Job
		change   func(*job.Job)
		archived bool
	}{
		"it ends":                {running, func(j *job.Job) { j.State = job.Failed }, false},
		"its result is read":     {endedClone(), func(j *job.Job) { j.Reply.Seen, j.Reply.WaitsAt = true, "" }, true},
		"it gets another key":    {endedClone(), func(j *job.Job) { j.Reply.TaskID = "UPID:other" }, false},
		"its orphan is resolved": {endedClone(), func(j *job.Job) { j.Orphans = nil }, false},
	} {
		state, after := core.NewState(), *c.before
		state.Put(core.JobKey(after.ID), &record.Record{Job: c.before})
		tx := state.At(after.End.At, &limits.Policy{}).Begin("a")
		c.change(&after)
		tx.save(after)
		changes := tx.Finish("1")
		require.Len(t, changes, 1)
		require.Equal(t, c.archived, changes[0].Archived, name)
	}
}
