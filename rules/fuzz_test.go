package rules

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/format"
)

// A log repeats what callers wrote, and people paste the names of orphans into a shell.
func FuzzAnyLogCanBeStoredAndNamesOnlyTheJobsOwnDisks(f *testing.F) {
	long := strings.Repeat("é", 3000)
	for _, c := range markedLogs {
		f.Add(strings.NewReplacer("\nA ", "\n", "\nC ", "\n").Replace(c.log) + "\n" + tankTimeout + "\n" + cephTimeout)
	}
	for _, volume := range []string{
		"tank:vm-120-disk-0", "tank:vm-121-disk-0", "tank:vm-1200-disk-0", "tank:base-120-disk-0/vm-7-disk-0", "tank:120/vm-120-disk-0.raw",
		"tank:vm-120-disk-0;reboot", "tank:vm-120-$(reboot)", "tank:vm-120-\xff", "tank:vm-120-" + long, "ceph:pm-0123abcd_120",
		"tank:" + strings.Repeat("a", 150) + "/vm-120-" + strings.Repeat("b", 150),
	} {
		f.Add(strings.ReplaceAll("create full clone of drive scsi0 (VOLUME)\nallocated target volume 'VOLUME'\n"+
			"scsi0: successfully created disk 'VOLUME'\nCould not remove disk 'VOLUME', check manually: no\n"+
			"2026-01-01 00:00:00 ERROR: removing local copy of 'VOLUME' failed\n", "VOLUME", volume) + tankTimeout)
	}
	f.Add("transferred 1 of 2 (NaN%)\ntransferred 1 of 2 (1e999%)\ntransferred 1 of 2 (999.99%)")
	f.Add("cfs-lock 'storage-" + strings.Repeat("a", 5000) + "' error: got lock request timeout\ncfs-lock 'storage-nfs' error: got lock request timeout")
	f.Fuzz(func(t *testing.T, log string) {
		read := map[*kind]job.Effect{clone: job.Makes, create: job.Makes, move: "", migrate: "", destroy: job.Removes}
		for k, effect := range read {
			for _, result := range []job.Outcome{job.Succeeded, job.FailedInProxmox} {
				for _, orphan := range storeLog(t, k, effect, result, strings.Split(log, "\n")).Orphans {
					require.Regexp(t, ownDisk, orphan)
				}
			}
		}
	})
}

// ownDisk matches what is guest 120's, in characters that mean nothing to a shell.
var ownDisk = regexp.MustCompile(`^a disk on (tank|ceph)$|` +
	`^\w[\w.-]*:([\w.@+/-]+/)?(0*120/[\w.@+-]+|(vm|base|subvol|basevol)-0*120-[\w.@+-]+|pm-[0-9a-f]+_0*120)$`)

// storeLog runs a job whose task writes these lines, and returns it as it comes back from the store.
func storeLog(t *testing.T, k *kind, effect job.Effect, result job.Outcome, lines []string) *job.Job {
	state, policy, now := core.NewState(), limits.Default(), time.Unix(1e9, 0)
	commit := func(decide func(*core.Tx)) *job.Job {
		now = now.Add(time.Second)
		tx := state.At(now, &policy).Begin("a")
		decide(tx)
		tx.Schedule(true)
		for _, change := range tx.Finish(now.String()) {
			if change.Record != nil {
				value, err := format.Encode(change.Record)
				require.NoError(t, err)
				require.NoError(t, store.Commit{Stamp: "stamp", Live: []store.Record{{Key: change.Key, Value: value}}}.Validate())
				change.Record, err = format.Decode(change.Key, value)
				require.NoError(t, err)
			}
			state.Put(change.Key, change.Record)
		}
		return state.At(now, &policy).Job("job")
	}
	planned := onTankAndCeph()
	planned.ID, planned.Asked.Effect = "job", effect
	j := commit(func(tx *core.Tx) {
		_, err := tx.Admit(core.Application{Job: planned, Asked: now})
		require.NoError(t, err)
	})
	reader := k.NewLog(j, engine.Notes{NewDisks: 2})
	progress := func(from, to int) core.Progress {
		for _, line := range lines[from:to] {
			reader.Read(line)
		}
		step := reader.Stage()
		return core.Progress{Lines: lines[from:to], Read: to, Copying: step.Copying, Disks: step.Disks, Percent: step.Percent}
	}
	commit(func(tx *core.Tx) {
		tx.Begun(j.Run(), "task")
		tx.Saw(j.Run(), progress(0, len(lines)/2))
	})
	outcome := core.Result{Outcome: result, Exit: lines[len(lines)-1], Progress: progress(len(lines)/2, len(lines))}
	outcome.Orphans = reader.Orphans(result == job.Succeeded)
	j = commit(func(tx *core.Tx) { tx.Conclude(j.Run(), outcome) })
	require.True(t, j.Finished())
	require.Equal(t, outcome.Orphans, j.Orphans, "a name that was changed on its way is another disk's, or nobody's")
	return j
}
