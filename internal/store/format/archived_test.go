package format

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
)

const archivedTask = "UPID:pve1:000003F2:000580C5:6B2E9D59:qmclone:9000:ci@pve!build:"

func endedClone(progress ...int) *job.Job {
	created := time.Date(2026, 3, 1, 14, 0, 0, 5, time.UTC)
	j := &job.Job{
		ID: "ea57641abe17", State: job.Failed, Reply: job.Reply{TaskID: archivedTask},
		Asked: job.Request{
			Kind: "qemu-clone", Caller: "ci@pve!build", Client: "terraform", Origin: "terraform 10.0.0.7", At: created, Node: "pve1",
			GuestType: "qemu", VMID: 301, Source: 9000, Name: `<"vmid":7,é>`, Effect: job.Makes,
		},
		Steps: []job.Step{{Lanes: []job.Lane{{Node: "pve1", Storage: "local-lvm"}}}},
		Tries: 1, Tasks: []string{archivedTask}, Waiting: job.Waiting{Before: time.Second},
		End:     job.End{At: created.Add(time.Minute), Exit: "clone failed", Outcome: job.FailedInProxmox},
		Orphans: []string{"local-lvm:vm-301-disk-0"}, Log: []string{"create full clone of drive scsi0 (local-lvm:base-9000-disk-0)"},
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
		require.False(t, got.LogIsCut(), "only the job's own log names the disk that was left")
		got.Orphans = nil
		require.Equal(t, c.thinned, got.LogIsCut(), "Proxmox answers for a log that is not whole")
	}
}

func TestAnArchivedJobKeepsItsStepsAndWhetherItWasUndone(t *testing.T) {
	want := endedClone()
	want.Steps = append(want.Steps, job.Step{Kind: "qemu-migrate", Node: "pve1", Failed: true}, job.Step{Kind: "qemu-destroy", Node: "pve1", Undo: true})
	want.Asked.Home, want.At, want.End.Undone = "pve2", 2, true
	value, err := Archive(want, archivedTask)
	require.NoError(t, err)
	got, err := Unarchive(archivedTask, value)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestAnArchivedJobsHeadIsReadAlone(t *testing.T) {
	want := endedClone(0, 100)
	value, err := Archive(want, archivedTask)
	require.NoError(t, err)
	head, err := ReadHead(archivedTask, value)
	require.NoError(t, err)
	require.Equal(t, job.Job{
		ID: want.ID, State: job.Failed, Reply: want.Reply, End: want.End,
		Asked: job.Request{Caller: want.Asked.Caller, At: want.Asked.At, VMID: 301, Source: 9000, Name: want.Asked.Name, Effect: job.Makes},
	}, head)

	_, err = Unarchive(archivedTask, value[:100])
	require.ErrorContains(t, err, "damaged")
	_, err = ReadHead(archivedTask, value[:100])
	require.ErrorContains(t, err, "damaged")
}

func TestAUsersTokensHaveABoundedNumberOfRefusalsBetweenThem(t *testing.T) {
	const rings = 17
	policy := limits.Default()
	tx := core.NewState().At(time.Now(), &policy).Begin("a")
	for i := range 2 * rings * core.RefusalsKept {
		tx.Remember(job.Job{Asked: job.Request{Caller: fmt.Sprint("u@pve!t", i/core.RefusalsKept)}, End: job.End{Outcome: job.NotAdmitted}})
	}
	keys := map[string]bool{}
	for _, change := range tx.Finish("") {
		if core.IsRefusal(change.Key) {
			keys[change.Key] = true
		}
	}
	require.Len(t, keys, rings*core.RefusalsKept)
}

func TestAnEndedJobIsArchivedAgainOnlyIfWhatIsKeptHasChanged(t *testing.T) {
	running := endedClone()
	running.State = job.Running
	for name, c := range map[string]struct {
		before *job.Job
		change func(*job.Job)
		same   bool
	}{
		"it ends":                {running, func(j *job.Job) { j.State = job.Failed }, false},
		"its result is read":     {endedClone(), func(j *job.Job) { j.Reply.Seen, j.Reply.WaitsAt = true, "" }, true},
		"it gets another key":    {endedClone(), func(j *job.Job) { j.Reply.TaskID = "UPID:other" }, false},
		"its orphan is resolved": {endedClone(), func(j *job.Job) { j.Orphans = nil }, false},
	} {
		after := *c.before
		c.change(&after)
		require.Equal(t, c.same, SameInArchive(c.before, &after), name)
	}
}

func TestAFloodOfAcceptedCallsLeavesMostOfTheArchiveToOthers(t *testing.T) {
	policy := limits.Default()
	tx := core.NewState().At(time.Now(), &policy).Begin("a")
	for i := range core.ArchiveRecords {
		tx.Remember(job.Job{ID: fmt.Sprint(i), Asked: job.Request{Caller: "u@pve!flood"}})
	}
	tx.Remember(job.Job{ID: "sibling", Asked: job.Request{Caller: "u@pve!quiet"}})
	tx.Remember(job.Job{ID: "last", Asked: job.Request{Caller: "u@pve!flood"}})
	tx.Remember(job.Job{ID: "ended", Asked: job.Request{Caller: "u@pve!flood"}, Reply: job.Reply{TaskID: "task"}, End: job.End{Exit: "OK"}})
	kept := map[string]string{}
	for _, change := range tx.Finish("1") {
		if change.Past != nil {
			kept[change.Key] = change.Past.ID
		}
	}
	require.Equal(t, "ended", kept[core.CallKey("task")], "the end of a task replaces the entry of its call")
	require.Less(t, len(kept), core.ArchiveRecords/2)
	require.Subset(t, slices.Collect(maps.Values(kept)), []string{"0", "sibling", "last"})
}
