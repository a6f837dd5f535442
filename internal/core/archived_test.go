package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const archivedTask = "UPID:pve1:000003F2:000580C5:6B2E9D59:qmclone:9000:ci@pve!build:"

func endedClone(progress ...int) *Job {
	created := time.Date(2026, 3, 1, 14, 0, 0, 5, time.UTC)
	j := &Job{
		ID: "ea57641abe17", State: Failed, Answer: Answer{TaskID: archivedTask},
		Request: Request{
			Kind: "qemu-clone", Caller: "ci@pve!build", Client: "terraform", Origin: "terraform 10.0.0.7", Created: created, Node: "pve1",
			GuestType: "qemu", VMID: 301, Source: 9000, Name: `<"vmid":7,é>`, Effect: Makes, Lanes: []Lane{{Node: "pve1", Storage: "local-lvm"}},
		},
		Attempts: Attempts{
			Count: 1, Tasks: []string{archivedTask}, Waited: time.Second, Ended: created.Add(time.Minute), Exit: "clone failed", Cause: ByProxmox,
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
		job, want *Job
		thinned   bool
	}{{endedClone(0, 100), endedClone(0, 100), false}, {endedClone(0, 1, 2, 50, 100), endedClone(0, 100), true}} {
		value, err := c.job.Archive(archivedTask)
		require.NoError(t, err)
		got, err := Unarchive(archivedTask, value)
		require.NoError(t, err)
		c.want.Thinned = c.thinned
		require.Equal(t, c.want, got)
		require.Equal(t, c.thinned, got.LogIsCut(), "Proxmox answers for a log that is not whole")

		plain, err := Decode(archivedTask, value) // As earlier releases read it.
		require.NoError(t, err)
		require.Equal(t, []string{got.ID, string(Failed), got.Exit, got.Name}, []string{plain.Job.ID, string(plain.Job.State), plain.Job.Exit, plain.Job.Name})
	}
}

func TestEveryStoredFormOfAnArchivedJobOpens(t *testing.T) {
	want := endedClone(0, 100)
	whole, err := (&Record{Job: want}).Encode()
	require.NoError(t, err)
	const packed = `{"format":1,"job":{"id":"ea57641abe17","state":"failed","kind":"qemu-clone","caller":"ci@pve!build","vmid":301,"name":"\u003c\"vmid\":7,é\u003e","claims":true,"created":"2026-03-01T14:00:00.000000005Z","ended":"2026-03-01T14:01:00.000000005Z","exit":"clone failed","cause":"proxmox"},"rest":"IifrlaQWFSWm5RflIudAuKCCoYEeCJoPiWxIfsgRl4HJMBcpyxsawAApmZ/SLIGebKGpEZwG8aRchDyqYnjahVW5JRmpCgX5+TkKmcUKlqaqYIeCfI3UPEDJUcYGhlDXKcXWAgIAAP//"}`
	for _, value := range [][]byte{whole, []byte(packed)} {
		got, err := Unarchive(archivedTask, value)
		require.NoError(t, err)
		require.Equal(t, want, got)

		head, err := ReadHead(archivedTask, value)
		require.NoError(t, err)
		require.Equal(t, Job{
			ID: want.ID, State: Failed, Answer: want.Answer, Attempts: Attempts{Ended: want.Ended, Exit: want.Exit, Cause: want.Cause},
			Request: Request{Caller: want.Caller, Created: want.Created, VMID: 301, Name: want.Name, Effect: Makes},
		}, head)

		_, err = Unarchive(archivedTask, value[:100])
		require.ErrorContains(t, err, "damaged")
		_, err = ReadHead(archivedTask, value[:100])
		require.ErrorContains(t, err, "damaged")
	}
}

func TestAUsersTokensHaveABoundedNumberOfRefusalsBetweenThem(t *testing.T) {
	policy := DefaultPolicy()
	tx := NewState().At(time.Now(), &policy).Begin("a")
	for i := range 2 * ringsPerUser * RefusalsKept {
		tx.Remember(Job{Request: Request{Caller: fmt.Sprint("u@pve!t", i/RefusalsKept)}, Attempts: Attempts{Cause: ByRefusal}})
	}
	keys := map[string]bool{}
	for _, change := range tx.Finish("") {
		if strings.HasPrefix(change.Key, refusalPrefix) {
			keys[change.Key] = true
		}
	}
	require.Len(t, keys, (ringsPerUser+1)*RefusalsKept)
}

func TestAnEndedJobIsArchivedAgainOnlyIfWhatIsKeptHasChanged(t *testing.T) {
	running := endedClone()
	running.State = Running
	for name, c := range map[string]struct {
		before   *Job
		change   func(*Job)
		archived bool
	}{
		"it ends":                {running, func(j *Job) { j.State = Failed }, false},
		"its result is read":     {endedClone(), func(j *Job) { j.Seen, j.WaitsAt = true, "" }, true},
		"it gets another key":    {endedClone(), func(j *Job) { j.TaskID = "UPID:other" }, false},
		"its orphan is resolved": {endedClone(), func(j *Job) { j.Orphans = nil }, false},
	} {
		state, after := NewState(), *c.before
		state.Set(JobKey(after.ID), &Record{Job: c.before})
		tx := state.At(after.Ended, &Policy{}).Begin("a")
		c.change(&after)
		tx.save(after)
		changes := tx.Finish("1")
		require.Len(t, changes, 1)
		require.Equal(t, c.archived, changes[0].Archived, name)
	}
}
