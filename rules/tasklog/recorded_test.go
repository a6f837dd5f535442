package tasklog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// The files in testdata are task logs from Proxmox's own daemons on real storage, as docs/storage.md describes. The lines
// "# locks STORAGE" and "# unlocks STORAGE" have been added where the task took and freed that storage's lock.

var storageTypes = []string{"lvmthin", "zfspool", "rbd"}

func recorded(t *testing.T, storageType, call string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", storageType, call+".log"))
	require.NoError(t, err)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
}

func jobFor(vmid int) *job.Job {
	return &job.Job{Asked: job.Request{VMID: vmid}, Steps: make([]job.Step, 1)}
}

// turnEnds returns the lines at which a reader ends the job's turn. It fails if the task takes or holds a lock without a turn.
func turnEnds(t *testing.T, reader engine.LogReader, log []string) (ends []string) {
	t.Helper()
	for at, line := range log {
		hadTurn := !reader.Stage().Copying
		if strings.HasPrefix(line, "# ") {
			require.True(t, hadTurn, "line %d: %s", at+1, line)
			continue
		}
		reader.Read(line)
		if hadTurn && reader.Stage().Copying {
			ends = append(ends, line)
		}
	}
	return ends
}

func TestATurnCoversEachLockOfARecordedTask(t *testing.T) {
	const allocated = "allocated target volume "
	for call, c := range map[string]struct {
		read  func(*job.Job, engine.Notes) engine.LogReader
		disks int
		// ends has the beginning of each line that ends a turn. If there is none, the turn lasts as long as the task.
		ends []string
	}{
		"clone-full":       {Clone, 1, []string{allocated}},
		"clone-linked":     {Clone, 1, nil},
		"clone-six-full":   {Clone, 6, []string{allocated, allocated, allocated}},
		"clone-six-linked": {Clone, 6, nil},
		"ct-clone-full":    {Clone, 1, []string{formatting}},
		"ct-clone-linked":  {Clone, 1, nil},
		"create":           {Create, 6, []string{"tpmstate0: successfully created disk "}},
		"move":             {Move, 0, []string{allocated}},
		"ct-move":          {Move, 0, []string{formatting}},
		"destroy":          {Destroy, 0, nil},
		"ct-destroy":       {Destroy, 0, nil},
	} {
		for _, storageType := range storageTypes {
			t.Run(storageType+"/"+call, func(t *testing.T) {
				want := c.ends
				if storageType == "zfspool" && strings.HasPrefix(call, "ct-") { // A subvolume is not formatted.
					want = map[string][]string{"ct-clone-full": {copied}}[call]
				}
				ends := turnEnds(t, c.read(jobFor(200), engine.Notes{NewDisks: c.disks}), recorded(t, storageType, call))
				require.Len(t, ends, len(want))
				for i, line := range ends {
					require.True(t, strings.HasPrefix(line, want[i]), line)
				}
			})
		}
	}
}

func TestACloneKeepsItsTurnWhileItActivatesItsSource(t *testing.T) {
	reader := Clone(jobFor(202), engine.Notes{NewDisks: 1})
	reader.Read(recorded(t, "lvmthin", "clone-linked")[0])
	require.Equal(t, engine.Stage{Allocating: true}, reader.Stage())
}

func TestAMigrationToLVMThinKeepsItsTurnUntilTheLastCommandUnderTheLock(t *testing.T) {
	for _, call := range []string{"migrate", "ct-migrate"} {
		ends := turnEnds(t, Migration(jobFor(201), engine.Notes{LocksTarget: true}), recorded(t, "lvmthin", call))
		require.Len(t, ends, 1, call)
		require.Regexp(t, `Logical volume \S+ changed\.$`, ends[0])
	}
}

func TestAMigrationToZFSHasATurnOnlyToFreeTheOriginal(t *testing.T) {
	for _, call := range []string{"migrate", "ct-migrate"} {
		reader := Migration(jobFor(401), engine.Notes{})
		require.True(t, reader.Stage().Copying, call)
		require.Empty(t, turnEnds(t, reader, recorded(t, "zfspool", call)), call)
	}
}

// A turn runs out unless the stage is Allocating. But a container's copy on ZFS may have used it up, and Ceph removes a large image slowly.
func TestAMoveKeepsItsTurnForAsLongAsItFreesTheOriginal(t *testing.T) {
	for _, storageType := range storageTypes {
		for _, call := range []string{"move", "ct-move"} {
			reader, log := Move(jobFor(201), engine.Notes{}), recorded(t, storageType, call)
			freed := len(log) - 2
			require.Contains(t, log[freed], "# unlocks ")
			turnEnds(t, reader, log[:freed])
			require.True(t, reader.Stage().Allocating, "%s/%s", storageType, call)
		}
	}
}

// Thick LVM, and LVM-thin before Proxmox 9, print nothing after the volume is created.
func TestAMigrationToLVMOtherwiseEndsItsTurnAtTheFirstProgress(t *testing.T) {
	const progress = "2026-01-01 00:00:09 8060928 bytes (8.1 MB, 7.7 MiB) copied, 9 s, 893 kB/s"
	ends := turnEnds(t, Migration(jobFor(201), engine.Notes{LocksTarget: true}), []string{
		"2026-01-01 00:00:00 found local disk 'thick:vm-201-disk-0' (attached)",
		"2026-01-01 00:00:03 2097152 bytes (2.1 MB, 2.0 MiB) copied, 3 s, 699 kB/s", // This has only filled the pipe.
		`2026-01-01 00:00:06   Logical volume "vm-201-disk-0" created.`,
		progress,
	})
	require.Equal(t, []string{progress}, ends)
}

func TestARecordedDestroyThatTimedOutNamesItsDisk(t *testing.T) {
	reader := Destroy(jobFor(302), engine.Notes{})
	require.Empty(t, turnEnds(t, reader, recorded(t, "rbd", "destroy-timeout")))
	require.Equal(t, []string{"ceph2:vm-302-disk-0"}, reader.Orphans(true))
}
