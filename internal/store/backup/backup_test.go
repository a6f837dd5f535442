package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/bolt"
	"github.com/pvegate/pvegate/internal/store/format"
	"github.com/pvegate/pvegate/test/storetest"
)

const secret = "a secret key for tests, 32 or more characters"

func newStore(t *testing.T) store.Backend {
	s, err := bolt.Open(filepath.Join(t.TempDir(), "state.db"), store.Retention{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func openLedger(t *testing.T, s store.Backend) (*store.Ledger, error) {
	return store.Open(t.Context(), store.Options{Store: s, Secret: secret, Policy: limits.Default(), Log: zerolog.Nop()})
}

// usedStore has so many calls in its history.
func usedStore(t *testing.T, calls int) (store.Backend, *store.Sealer) {
	s := newStore(t)
	l, err := openLedger(t, s)
	require.NoError(t, err)
	defer l.Close()
	require.NoError(t, l.Do(t.Context(), func(tx *core.Tx) {
		for i := range calls {
			tx.Remember(job.Job{ID: fmt.Sprint(i), Asked: job.Request{Name: "payroll"}})
		}
	}))
	return s, l.Sealer
}

func take(t *testing.T, s store.Backend, sealer *store.Sealer) ([]byte, *Backup) {
	file, err := Take(t.Context(), s, sealer)
	require.NoError(t, err)
	b, err := Read(bytes.NewReader(file), sealer)
	require.NoError(t, err)
	return file, b
}

func TestAFileIsRefusedForAnyChangedOrMissingByteAndForAnotherKey(t *testing.T) {
	s, sealer := usedStore(t, 3)
	file, _ := take(t, s, sealer)
	for i := range file {
		changed := slices.Clone(file)
		changed[i] ^= 1
		for _, bad := range [][]byte{changed, file[:i], append(slices.Clone(file), file[:i+1]...)} {
			_, err := Read(bytes.NewReader(bad), sealer)
			require.Error(t, err)
			require.Regexp(t, "is damaged|is not a backup", err.Error())
		}
	}
	other, err := store.NewSealer(strings.ToUpper(secret))
	require.NoError(t, err)
	_, err = Read(bytes.NewReader(file), other)
	require.ErrorIs(t, err, ErrOtherKey)
	_, err = Take(t.Context(), s, other)
	require.ErrorIs(t, err, ErrOtherKey)
	_, err = Take(t.Context(), newStore(t), sealer)
	require.ErrorContains(t, err, "the store is empty")
}

// dying is a store whose process ends after so many commits.
type dying struct {
	store.Backend
	commits int
}

func (d *dying) Commit(ctx context.Context, c store.Commit) error {
	if d.commits--; d.commits < 0 {
		return errors.New("killed")
	}
	return d.Backend.Commit(ctx, c)
}

func TestARestoreThatIsCutOffIsNeverServedAndCanBeFinished(t *testing.T) {
	from, sealer := usedStore(t, batchRecords+10)
	_, b := take(t, from, sealer)
	_, another := take(t, from, sealer)
	for commits := 1; ; commits++ {
		to := newStore(t)
		if _, err := b.Restore(t.Context(), &dying{to, commits}, limits.Default()); err == nil {
			require.Equal(t, 5, commits, "the mark, the archive in two, the live records and the end")
			break
		}
		_, err := openLedger(t, to)
		require.ErrorContains(t, err, "has not finished")
		_, err = Take(t.Context(), to, sealer)
		require.ErrorContains(t, err, "has not finished")
		_, err = another.Restore(t.Context(), to, limits.Default())
		require.ErrorIs(t, err, ErrNotEmpty)

		_, err = b.Restore(t.Context(), to, limits.Default())
		require.NoError(t, err)
		require.Equal(t, storetest.ArchivedKeys(t, from), storetest.ArchivedKeys(t, to))
		require.Equal(t, storetest.Since(t, from, store.Version{}).Live, storetest.Since(t, to, store.Version{}).Live)
		_, err = b.Restore(t.Context(), to, limits.Default())
		require.ErrorIs(t, err, ErrNotEmpty)
	}
}

type shared struct{ store.Backend }

func (shared) Shared() bool { return true }

func TestARestoreGivesWayToAReplicaThatRefillsItsStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, sealer := usedStore(t, 1)
		_, b := take(t, from, sealer)
		to := newStore(t)
		time.AfterFunc(store.WaitLimit, func() { _ = to.Commit(t.Context(), storetest.Next(store.Version{}, storetest.Set("its own", "{}"))) })
		_, err := b.Restore(t.Context(), shared{to}, limits.Default())
		require.ErrorIs(t, err, ErrNotEmpty)
		require.Len(t, storetest.Since(t, to, store.Version{}).Live, 1)
	})
}

func TestAnEndedJobThatTheArchiveLacksIsCarriedOver(t *testing.T) {
	from, sealer := usedStore(t, 0)
	ended := &job.Job{ID: "live", State: job.Done, Log: []string{"a line"}, End: job.End{Outcome: job.Succeeded, Exit: "OK"}}
	value, err := format.Encode(&record.Record{Value: ended})
	require.NoError(t, err)
	storetest.Commit(t, from, storetest.Next(storetest.Since(t, from, store.Version{}).Version, store.Record{Key: core.JobKey("live"), Value: value}))
	_, b := take(t, from, sealer)
	to := newStore(t)
	_, err = b.Restore(t.Context(), to, limits.Default())
	require.NoError(t, err)
	value, err = to.Archived(t.Context(), "live")
	require.NoError(t, err)
	archived, err := format.Unarchive("live", value)
	require.NoError(t, err)
	require.Equal(t, ended, archived)
}
