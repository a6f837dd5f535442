package upgrade

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/backup"
	"github.com/pvegate/pvegate/internal/store/bolt"
	"github.com/pvegate/pvegate/internal/store/migrate"
	"github.com/pvegate/pvegate/test/storetest"
)

// Package test/released upgrades real stores beside real old replicas. These tests are for the moments that it cannot choose.

const secret = "a secret key for tests, 32 or more characters"

// shared lets a data file stand for Redis, under a clock that the test controls.
type shared struct{ store.Backend }

func (shared) Shared() bool { return true }

func oldRecord(key string, sealed []byte) store.Record {
	value, _ := json.Marshal(map[string]any{"format": 1, "sealed": sealed})
	return store.Record{Key: key, Value: value}
}

func oldStore(t *testing.T, more ...store.Record) (store.Backend, *store.Sealer, Options) {
	s, err := bolt.Open(filepath.Join(t.TempDir(), "db"), store.Retention{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	sealer, err := store.NewSealer(secret)
	require.NoError(t, err)
	c := storetest.Next(store.Version{}, append(more, oldRecord("sealed/key-check", sealer.Seal("key-check", nil)))...)
	c.Archive = []store.Record{storetest.Set("old", `{"format":1,"job":{"id":"old"}}`)}
	storetest.Commit(t, s, c)
	return s, sealer, Options{Secret: secret, BackupFile: filepath.Join(t.TempDir(), "backup")}
}

func live(t *testing.T, s store.Backend) []store.Record {
	return storetest.Since(t, s, store.Version{}).Live
}

func TestAStoreThatCannotBeUpgradedIsLeftAsItWas(t *testing.T) {
	for want, c := range map[string]struct {
		change func(*Options)
		more   []store.Record
	}{
		"another secret key":           {change: func(o *Options) { o.Secret = "another" }},
		"backup could not be saved":    {change: func(o *Options) { o.BackupFile = filepath.Join(os.DevNull, "backup") }},
		"restore into it has not":      {more: []store.Record{storetest.Set(store.UnfinishedKey, "backup 00")}},
		`record "totals" is damaged`:   {more: []store.Record{storetest.Set("totals", `{"format":1,"totals":{"retries":"many"}}`)}},
		`record "job/a" is damaged`:    {more: []store.Record{storetest.Set("job/a", `{"format":1,"job":`)}},
		`record "job/a" has format 3 `: {more: []store.Record{storetest.Set("job/a", `{"format":3}`)}},
	} {
		s, _, o := oldStore(t, c.more...)
		before := storetest.Since(t, s, store.Version{}).Version
		if c.change != nil {
			c.change(&o)
		}
		require.ErrorContains(t, Run(t.Context(), s, o), want)
		require.Equal(t, before, storetest.Since(t, s, store.Version{}).Version)
	}
}

// dying is a store whose process ends at a commit, which may still arrive.
type dying struct {
	store.Backend
	commits int
	arrives bool
	kill    context.CancelFunc
}

func (d *dying) Commit(ctx context.Context, c store.Commit) error {
	d.commits--
	if d.commits >= 0 {
		return d.Backend.Commit(ctx, c)
	}
	if d.arrives {
		_ = d.Backend.Commit(ctx, c)
	}
	d.kill()
	return errors.New("killed")
}

func TestAnUpgradeThatIsCutOffAtAnyCommitCanBeRunAgain(t *testing.T) {
	for i := range 4 {
		synctest.Test(t, func(t *testing.T) {
			s, sealer, o := oldStore(t, oldRecord("sealed/ca", []byte("the CA")))
			ctx, kill := context.WithCancel(t.Context())
			require.ErrorContains(t, Run(ctx, &dying{shared{s}, i / 2, i%2 == 1, kill}, o), "killed")
			require.NoError(t, Run(t.Context(), shared{s}, o))

			require.False(t, backup.IsOld(live(t, s)))
			_, state, err := backup.Convert(live(t, s), time.Now(), sealer)
			require.NoError(t, err)
			require.Equal(t, "the CA", string(state.At(time.Now(), nil).Sealed("ca")))
			require.Nil(t, state.Record(migrate.BaitKey))
			requireOldBackup(t, o, sealer)
		})
	}
}

func requireOldBackup(t *testing.T, o Options, sealer *store.Sealer) {
	file, err := os.ReadFile(o.BackupFile)
	require.NoError(t, err)
	require.True(t, bytes.HasPrefix(file, []byte("pvegate backup 1\n")))
	b, err := backup.Read(bytes.NewReader(file), sealer)
	require.NoError(t, err)
	require.Len(t, b.Archive, 1)
}

func TestOfReplicasThatStartTogetherOneUpgradesAndAllGoOn(t *testing.T) {
	for _, apart := range []time.Duration{0, time.Millisecond, time.Second, baitTakenWithin} {
		synctest.Test(t, func(t *testing.T) {
			s, sealer, o := oldStore(t)
			var replicas sync.WaitGroup
			for range 4 {
				replicas.Go(func() { assert.NoError(t, Run(t.Context(), shared{s}, o)) })
				time.Sleep(apart)
			}
			replicas.Wait()
			require.EqualValues(t, 3, storetest.Since(t, s, store.Version{}).Version.Rev, "the old store, the bait and the upgrade")
			requireOldBackup(t, o, sealer)
		})
	}
}

func TestALargeStoreIsKeptInPartsAndComesBackAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var large []store.Record
		for i := range 3 {
			noise := make([]byte, partBytes/2)
			_, _ = rand.Read(noise)
			large = append(large, oldRecord(fmt.Sprint("sealed/", i), noise))
		}
		s, sealer, o := oldStore(t, large...)
		before := live(t, s)
		_, err := AsItWas(s, sealer).Since(t.Context(), store.Version{})
		require.ErrorContains(t, err, "has not been upgraded")

		require.NoError(t, Run(t.Context(), shared{s}, o))
		storetest.ToArchive(t, s, storetest.Since(t, s, store.Version{}).Version, storetest.Set("new", `{"format":2}`))
		require.Len(t, live(t, s), len(before)+2)
		require.Equal(t, append(before, storetest.Set(migrate.BaitKey, migrate.Bait)), live(t, AsItWas(s, sealer)))
		require.Equal(t, []string{"old"}, storetest.ArchivedKeys(t, AsItWas(s, sealer)))
	})
}
