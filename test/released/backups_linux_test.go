package released

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// The first release made no backups, so the second makes one of its store.
func TestAReleasesBackupRestoresAndItsWorkIsFinished(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		old, program := release(t, second), today(t)
		b := loadBusy(t, commit, store, 0)
		b.restore(program, b.backUp(old))
		r := b.serve(program)
		require.NoFileExists(t, b.upgradeBackup(), "the restore has converted it")
		b.requireAllThereAndFinished(r)

		refusal := exec.Command(old, "restore", "-")
		file, err := os.Open(b.backUp(program, "--admin-listen", r.admin))
		require.NoError(t, err)
		defer file.Close()
		refusal.Env, refusal.Stdin = b.env, file
		output, err := refusal.CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), "has a later format: run a newer pvegate")
	})
}

func TestTheBackupOfAnUpgradeIsTheWayBack(t *testing.T) {
	t.Parallel()
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		old, restorer, program := release(t, commit), release(t, second), today(t)
		b := loadBusy(t, commit, store, 0)
		require.Contains(t, b.start(program, b.takenPort()).refusal(), "the store has been upgraded")
		b.restore(restorer, b.upgradeBackup())
		b.requireAllThereAndFinished(b.serve(old))
	})
}

func TestRedisKeepsTheWayBackForAReplicaWithNoDisk(t *testing.T) {
	t.Parallel()
	old, program := release(t, second), today(t)
	b := loadBusy(t, second, redis, 0)
	noDisk := "PVEGATE_DATA_DIR=" + filepath.Join(b.write("a-file", nil), "data")
	require.Contains(t, b.start(program, b.takenPort(), noDisk).refusal(), "pvegate backup --before-upgrade")
	require.Zero(t, b.redisClient().Exists(b.ctx, "{pvegate}:counted").Val())
	b.restore(old, b.backUp(program, "--before-upgrade"))
	b.requireAllThereAndFinished(b.serve(old))
}

// takenPort is a setting with which a replica opens its store, and then fails before it runs any job.
func (s *site) takenPort() string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = l.Close() })
	return "PVEGATE_LISTEN=" + l.Addr().String()
}

func (s *site) upgradeBackup() string {
	if s.redis != nil {
		return filepath.Join(s.dataDir, "before-upgrade.pvegate.backup")
	}
	return filepath.Join(s.dataDir, "before-upgrade.backup")
}

// backUp returns the backup's path.
func (s *site) backUp(program string, flags ...string) string {
	file := filepath.Join(s.t.TempDir(), "backup")
	run(s.t, s.env, program, slices.Concat([]string{"backup", file}, flags)...)
	return file
}

// restore empties the store first.
func (s *site) restore(program, file string) {
	if s.redis != nil {
		require.NoError(s.t, s.redis.Do("flushall").Err())
	} else {
		require.NoError(s.t, os.Remove(filepath.Join(s.dataDir, dataFile)))
	}
	run(s.t, s.env, program, "restore", file)
}
