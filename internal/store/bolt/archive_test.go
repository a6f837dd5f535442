package bolt

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
)

func TestAnArchiveIsMeasuredWhenItsFileIsOpened(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.db")
	s := openEmbedded(t, path, store.Retention{})
	v := storetest.ToArchive(t, s, store.Version{}, storetest.Sized("job", 500, 100)...)
	require.NoError(t, s.Close())
	s = openEmbedded(t, path, store.Retention{Bytes: 200})
	storetest.Commit(t, s, storetest.Next(v))
	require.Equal(t, []string{"job499", "job498"}, storetest.ArchivedKeys(t, s))
}

func TestAPageEndsAtItsBytes(t *testing.T) {
	s := openEmbedded(t, filepath.Join(t.TempDir(), "state.db"), store.Retention{})
	storetest.ToArchive(t, s, store.Version{}, storetest.Sized("job", 10, store.PageBytes/2)...)
	page, err := s.(*backend).file.archivePage(1000)
	require.NoError(t, err)
	require.Len(t, page.Records, 2)
}

// On synctest's clock a sleep takes no time, and is a step.
func TestAfterAStepOfTheClockRecordsStillGetHalfTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		s := openEmbedded(t, filepath.Join(t.TempDir(), "state.db"), store.Retention{Age: 2 * day})
		s.(*backend).file.db.NoSync = true
		v := storetest.ToArchive(t, s, store.Version{}, storetest.Set("job", ""))
		time.Sleep(1000 * day)
		stepped := time.Now()
		for len(storetest.ArchivedKeys(t, s)) > 0 && time.Since(stepped) < 2*day {
			v = storetest.Commit(t, s, storetest.Next(v))
			time.Sleep(10 * time.Minute)
		}
		require.WithinDuration(t, stepped.Add(day), time.Now(), time.Hour)
	})
}
