package bolt

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
)

func openEmbedded(t testing.TB, path string, keep store.Retention) store.Backend {
	t.Helper()
	s, err := Open(path, keep)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T, keep store.Retention) store.Backend {
		s := openEmbedded(t, filepath.Join(t.TempDir(), "state.db"), keep)
		s.(*backend).file.db.NoSync = true
		return s
	})
}

func BenchmarkCommitAndSince(b *testing.B) {
	storetest.Benchmark(b, openEmbedded(b, filepath.Join(b.TempDir(), "state.db"), store.Retention{Records: 1000}))
}

// filledFile returns a closed data file of some dozen pages.
func filledFile(t *testing.T) (string, store.Version) {
	path := filepath.Join(t.TempDir(), "data", "state.db")
	s := openEmbedded(t, path, store.Retention{})
	c := storetest.Next(storetest.Commit(t, s, storetest.Next(store.Version{})), append(storetest.Numbered(1000), storetest.Set("marker", "a value to find"))...)
	c.Archive = storetest.Numbered(500)
	v := storetest.Commit(t, s, c)
	require.NoError(t, s.Close())
	return path, v
}

func readFile(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func requireRefused(t *testing.T, path, cause string) {
	t.Helper()
	before := readFile(t, path)
	_, err := Open(path, store.Retention{})
	require.ErrorContains(t, err, cause)
	require.ErrorContains(t, err, path)
	require.NotContains(t, err.Error(), "\n")
	require.True(t, bytes.Equal(before, readFile(t, path)), "the file was changed")
}

func TestEmbeddedOutlastsItsProcess(t *testing.T) {
	path, v := filledFile(t)
	require.NoError(t, os.Chmod(path, 0o644))
	s := openEmbedded(t, path, store.Retention{Records: 500})
	require.False(t, s.Shared())
	ch := storetest.Since(t, s, store.Version{})
	require.Equal(t, v, ch.Version)
	require.Len(t, ch.Live, 1001)
	require.False(t, storetest.Since(t, s, v).Full)
	storetest.ToArchive(t, s, v, storetest.Set("new", ""))
	require.Len(t, storetest.ArchivedKeys(t, s), 500)

	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestEmbeddedRefusesLockedFile(t *testing.T) {
	t.Parallel()
	path, v := filledFile(t)
	owner := openEmbedded(t, path, store.Retention{})
	requireRefused(t, path, "in use by another process")
	storetest.Commit(t, owner, storetest.Next(v))
}

func editFile(t *testing.T, path string, edit func(*bbolt.Tx) error) {
	db, err := bbolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(edit))
	require.NoError(t, db.Close())
}

func TestEmbeddedRefusesNewerFormat(t *testing.T) {
	path, _ := filledFile(t)
	editFile(t, path, func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("3")) })
	requireRefused(t, path, "format is version 3")
}

func TestEmbeddedRefusesAnotherProgramsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.db")
	editFile(t, path, func(tx *bbolt.Tx) error { _, err := tx.CreateBucket([]byte("other")); return err })
	requireRefused(t, path, "is not pvegate's")
}

func TestEmbeddedRefusesDamagedFile(t *testing.T) {
	page := os.Getpagesize()
	for name, damage := range map[string]func([]byte) []byte{
		"text":          func([]byte) []byte { return []byte("not a database\n") },
		"cut short":     func(b []byte) []byte { return b[:4*page] },
		"no meta pages": func(b []byte) []byte { clear(b[:2*page]); return b },
		"zeroed pages":  func(b []byte) []byte { clear(b[2*page:]); return b },
		"changed value": func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("to find"), []byte("to lose")) },
	} {
		t.Run(name, func(t *testing.T) {
			path, _ := filledFile(t)
			require.NoError(t, os.WriteFile(path, damage(readFile(t, path)), 0o600))
			requireRefused(t, path, "damaged")
		})
	}
}

func TestEmbeddedNeverMisreadsAnOverwrittenPage(t *testing.T) {
	path, v := filledFile(t)
	whole, page, noise := readFile(t, path), os.Getpagesize(), rand.NewChaCha8([32]byte{})
	refused := 0
	for at := 2 * page; at < len(whole); at += page {
		// Sparing the page's header gets past bbolt's own check.
		for _, spared := range []int{0, 16} {
			content := bytes.Clone(whole)
			_, _ = noise.Read(content[at+spared : at+page])
			path := filepath.Join(t.TempDir(), "state.db")
			require.NoError(t, os.WriteFile(path, content, 0o600))
			s, err := Open(path, store.Retention{})
			if err != nil {
				require.ErrorIs(t, err, errDamaged)
				require.True(t, bytes.Equal(content, readFile(t, path)))
				refused++
				continue
			}
			ch := storetest.Since(t, s, store.Version{})
			require.Equal(t, v, ch.Version)
			require.Len(t, ch.Live, 1001)
			require.Len(t, storetest.ArchivedKeys(t, s), 500)
			require.NoError(t, s.Close())
		}
	}
	require.Positive(t, refused)
}
