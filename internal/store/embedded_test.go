package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

// filledFile returns a closed data file of some dozen pages.
func filledFile(t *testing.T) (string, Version) {
	path := filepath.Join(t.TempDir(), "data", "state.db")
	s := openEmbedded(t, path, Retention{})
	c := next(commit(t, s, next(Version{})), append(numbered(1000), set("marker", "a value to find"))...)
	c.Archive = numbered(500)
	v := commit(t, s, c)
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
	_, err := OpenEmbedded(path, Retention{})
	require.ErrorContains(t, err, cause)
	require.ErrorContains(t, err, path)
	require.NotContains(t, err.Error(), "\n")
	require.True(t, bytes.Equal(before, readFile(t, path)), "the file was changed")
}

func TestEmbeddedOutlastsItsProcess(t *testing.T) {
	path, v := filledFile(t)
	require.NoError(t, os.Chmod(path, 0o644))
	s := openEmbedded(t, path, Retention{Records: 500})
	require.False(t, s.Shared())
	ch := since(t, s, Version{})
	require.Equal(t, v, ch.Version)
	require.Len(t, ch.Live, 1001)
	require.Equal(t, []string{v.Stamp}, ch.Stamps)
	require.False(t, since(t, s, v).Full)
	toArchive(t, s, v, set("new", ""))
	require.Len(t, archivedKeys(t, s), 500)

	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
}

func TestEmbeddedReadsItsLastCommitFromMemory(t *testing.T) {
	path, v := filledFile(t)
	s := openEmbedded(t, path, Retention{})
	c := next(v, set("a", "1"), Record{Key: "marker"})
	commit(t, s, c)
	c.Live[0].Value[0] = 'x'
	require.NoError(t, s.(*embedded).file.db.Close())
	require.Equal(t, []Record{set("a", "1"), {Key: "marker"}}, since(t, s, v).Live)
}

func TestEmbeddedRefusesLockedFile(t *testing.T) {
	t.Parallel()
	path, v := filledFile(t)
	owner := openEmbedded(t, path, Retention{})
	requireRefused(t, path, "in use by another process")
	commit(t, owner, next(v))
}

func editFile(t *testing.T, path string, edit func(*bolt.Tx) error) {
	db, err := bolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(edit))
	require.NoError(t, db.Close())
}

func TestEmbeddedRefusesNewerFormat(t *testing.T) {
	path, _ := filledFile(t)
	editFile(t, path, func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("2")) })
	requireRefused(t, path, "format is version 2")
}

func TestEmbeddedRefusesAnotherProgramsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.db")
	editFile(t, path, func(tx *bolt.Tx) error { _, err := tx.CreateBucket([]byte("other")); return err })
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
			s, err := OpenEmbedded(path, Retention{})
			if err != nil {
				require.ErrorIs(t, err, errDamaged)
				require.True(t, bytes.Equal(content, readFile(t, path)))
				refused++
				continue
			}
			ch := since(t, s, Version{})
			require.Equal(t, v, ch.Version)
			require.Len(t, ch.Live, 1001)
			require.Len(t, archivedKeys(t, s), 500)
			require.NoError(t, s.Close())
		}
	}
	require.Positive(t, refused)
}
