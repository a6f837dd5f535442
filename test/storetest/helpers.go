// Package storetest has the contract that every backend of the store must keep, and helpers for their tests.
package storetest

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
)

// Set makes a record.
func Set(key, value string) store.Record { return store.Record{Key: key, Value: []byte(value)} }

// Next makes a commit on base.
func Next(base store.Version, live ...store.Record) store.Commit {
	return store.Commit{Base: base, Stamp: rand.Text(), Live: live}
}

// Commit applies c and returns the new version.
func Commit(t testing.TB, s store.Backend, c store.Commit) store.Version {
	t.Helper()
	require.NoError(t, s.Commit(t.Context(), c))
	return c.Version()
}

// ToArchive commits records to the archive.
func ToArchive(t testing.TB, s store.Backend, base store.Version, records ...store.Record) store.Version {
	t.Helper()
	c := Next(base)
	c.Archive = records
	return Commit(t, s, c)
}

// Since returns the changes after v.
func Since(t testing.TB, s store.Backend, v store.Version) store.Changes {
	t.Helper()
	ch, err := s.Since(t.Context(), v)
	require.NoError(t, err)
	return ch
}

// ArchivedKeys lists the archive, newest first.
func ArchivedKeys(t *testing.T, s store.Backend) (keys []string) {
	t.Helper()
	require.NoError(t, s.ScanArchive(t.Context(), func(r store.Record) bool {
		keys = append(keys, r.Key)
		return true
	}))
	return keys
}

// Numbered makes n records whose keys sort in order.
func Numbered(n int) (records []store.Record) {
	for i := range n {
		records = append(records, Set(fmt.Sprintf("%05d", i), strconv.Itoa(i)))
	}
	return records
}

// Sized makes n records of that Size.
func Sized(prefix string, n, size int) (records []store.Record) {
	for i := range n {
		key := prefix + strconv.Itoa(i)
		records = append(records, store.Record{Key: key, Value: make([]byte, size-len(key))})
	}
	return records
}

// Benchmark measures a commit and the read that follows it.
func Benchmark(b *testing.B, s store.Backend) {
	var v store.Version
	for b.Loop() {
		c := Next(v, store.Record{Key: "job", Value: make([]byte, 1024)})
		c.Archive = []store.Record{{Key: c.Stamp, Value: make([]byte, 512)}}
		Commit(b, s, c)
		v = Since(b, s, v).Version
	}
}
