package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// contract is what every store must do.
var contract = map[string]func(*testing.T, opener){
	"starts empty":                      startsEmpty,
	"reports changes":                   reportsChanges,
	"keeps any bytes":                   keepsAnyBytes,
	"refuses a stale base":              refusesStaleBase,
	"applies a repeat once":             appliesRepeatOnce,
	"refuses a bad commit":              refusesBadCommit,
	"knows a version that it never had": knowsForeignVersion,
	"replaces a mirror far behind":      replacesMirrorFarBehind,
	"loses no concurrent update":        losesNoUpdate,
	"takes a large commit":              takesLargeCommit,
	"waits for a commit":                waitsForCommit,
	"archives newest first":             archivesNewestFirst,
	"bounds the archive by count":       boundsArchiveByCount,
	"bounds the archive by age":         boundsArchiveByAge,
}

func startsEmpty(t *testing.T, open opener) {
	s := open(t, Retention{})
	ch := since(t, s, Version{})
	require.Zero(t, ch.Version)
	require.True(t, ch.Full)
	require.False(t, ch.Lost)
	require.Empty(t, ch.Live)
	require.Empty(t, ch.Stamps)
	require.WithinDuration(t, time.Now(), ch.Now, time.Minute)
	require.Empty(t, archivedKeys(t, s))
	_, err := s.Archived(t.Context(), "a")
	require.ErrorIs(t, err, ErrNotFound)
}

func reportsChanges(t *testing.T, open opener) {
	s := open(t, Retention{})
	v1 := commit(t, s, next(Version{}, set("a", "1"), set("b", "1"), set("c", "1")))
	v2 := commit(t, s, next(v1, set("a", "2"), Record{Key: "b"}, set("d", "2")))
	v3 := commit(t, s, next(v2, set("a", "overwritten"), set("a", "3")))

	ch := since(t, s, v1)
	require.Equal(t, v3, ch.Version)
	require.False(t, ch.Full || ch.Lost)
	require.ElementsMatch(t, []Record{set("a", "3"), {Key: "b"}, set("d", "2")}, ch.Live)
	require.Equal(t, []string{v2.Stamp, v3.Stamp}, ch.Stamps)

	ch = since(t, s, v3)
	require.False(t, ch.Full || ch.Lost)
	require.Empty(t, ch.Live)
	require.Empty(t, ch.Stamps)

	ch = since(t, s, Version{})
	require.True(t, ch.Full)
	require.False(t, ch.Lost)
	require.ElementsMatch(t, []Record{set("a", "3"), set("c", "1"), set("d", "2")}, ch.Live)
	require.Equal(t, []string{v1.Stamp, v2.Stamp, v3.Stamp}, ch.Stamps)
}

func keepsAnyBytes(t *testing.T, open opener) {
	s := open(t, Retention{})
	records := []Record{set("empty", ""), set("\x00\xff\"/\\é\r\n", "\x00\xff\r\n"), set("007", "1e3")}
	base := commit(t, s, next(Version{}))
	c := next(base, records...)
	c.Archive = records
	v := commit(t, s, c)
	require.ElementsMatch(t, records, since(t, s, base).Live)
	commit(t, s, next(v))
	require.ElementsMatch(t, records, since(t, s, base).Live)
	require.ElementsMatch(t, records, since(t, s, Version{}).Live)
	for _, r := range records {
		value, err := s.Archived(t.Context(), r.Key)
		require.NoError(t, err)
		require.Equal(t, r.Value, value)
	}
}

func refusesStaleBase(t *testing.T, open opener) {
	s := open(t, Retention{})
	v1 := commit(t, s, next(Version{}))
	v2 := commit(t, s, next(v1, set("a", "1")))
	for _, base := range []Version{{}, v1, {2, "other"}, {3, v2.Stamp}} {
		c := next(base, set("a", "2"))
		c.Archive = c.Live
		require.ErrorIs(t, s.Commit(t.Context(), c), ErrConflict, base)
	}
	ch := since(t, s, Version{})
	require.Equal(t, v2, ch.Version)
	require.Equal(t, []Record{set("a", "1")}, ch.Live)
	require.Empty(t, archivedKeys(t, s))
}

func appliesRepeatOnce(t *testing.T, open opener) {
	s := open(t, Retention{})
	first := next(Version{}, set("a", "1"))
	commit(t, s, first)
	v2 := commit(t, s, next(commit(t, s, first), set("a", "2")))
	commit(t, s, first)
	ch := since(t, s, Version{})
	require.Equal(t, v2, ch.Version)
	require.Equal(t, []Record{set("a", "2")}, ch.Live)
}

func refusesBadCommit(t *testing.T, open opener) {
	s := open(t, Retention{})
	require.ErrorContains(t, s.Commit(t.Context(), Commit{}), "stamp")
	require.ErrorContains(t, s.Commit(t.Context(), next(Version{}, set("a", "1"), set("", "1"))), "key")
	require.Zero(t, since(t, s, Version{}).Version)
}

func knowsForeignVersion(t *testing.T, open opener) {
	s := open(t, Retention{})
	require.True(t, since(t, s, Version{1, "other"}).Lost)
	v := commit(t, s, next(commit(t, s, next(Version{}, set("a", "1")))))
	for _, foreign := range []Version{{1, "other"}, {2, "other"}, {3, v.Stamp}} {
		ch := since(t, s, foreign)
		require.True(t, ch.Lost && ch.Full, foreign)
		require.Equal(t, []Record{set("a", "1")}, ch.Live)
	}
}

func replacesMirrorFarBehind(t *testing.T, open opener) {
	s := open(t, Retention{})
	first := next(Version{}, set("a", "1"))
	v := commit(t, s, first)
	for range logLength {
		v = commit(t, s, next(v))
	}
	ch := since(t, s, first.version())
	require.True(t, ch.Full)
	require.False(t, ch.Lost)
	require.Equal(t, []Record{set("a", "1")}, ch.Live)
	require.Len(t, ch.Stamps, logLength)
	require.ErrorIs(t, s.Commit(t.Context(), first), ErrTooOld, "it was applied, so it must not read as a conflict")
}

func losesNoUpdate(t *testing.T, open opener) {
	const writers, each = 4, 25
	s := open(t, Retention{})
	var group errgroup.Group
	for range writers {
		group.Go(func() error {
			var v Version
			var counter int
			for done := 0; done < each; {
				ch, err := s.Since(t.Context(), v)
				if err != nil {
					return err
				}
				if v = ch.Version; len(ch.Live) > 0 {
					counter, _ = strconv.Atoi(string(ch.Live[0].Value))
				}
				if err := s.Commit(t.Context(), next(v, set("n", strconv.Itoa(counter+1)))); err == nil {
					done++
				} else if !errors.Is(err, ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, []Record{set("n", strconv.Itoa(writers*each))}, since(t, s, Version{}).Live)
}

func numbered(n int) (records []Record) {
	for i := range n {
		records = append(records, set(fmt.Sprintf("%05d", i), strconv.Itoa(i)))
	}
	return records
}

// Lua cannot pass more than 8,000 values to one command.
func takesLargeCommit(t *testing.T, open opener) {
	s := open(t, Retention{})
	base := commit(t, s, next(Version{}))
	commit(t, s, next(base, numbered(10_000)...))
	require.Equal(t, numbered(10_000), since(t, s, base).Live)
}

func waitsForCommit(t *testing.T, open opener) {
	s := open(t, Retention{})
	var v Version
	// If commits woke nobody, each round would last waitLimit.
	const rounds = 20
	began := time.Now()
	for range rounds {
		woken, base := make(chan error), v
		go func() { woken <- s.Wait(t.Context(), base) }()
		since(t, s, v)
		v = commit(t, s, next(v))
		require.NoError(t, <-woken)
	}
	require.Less(t, time.Since(began), rounds*waitLimit/2)

	began = time.Now()
	require.NoError(t, s.Wait(t.Context(), v))
	require.Greater(t, time.Since(began), waitLimit/2)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, s.Wait(ctx, v), context.Canceled)
}

func archivesNewestFirst(t *testing.T, open opener) {
	s := open(t, Retention{})
	records := numbered(2*pageLength + 10)
	again := set(records[0].Key, "again")
	toArchive(t, s, toArchive(t, s, Version{}, records...), again)

	var found []Record
	require.NoError(t, s.ScanArchive(t.Context(), func(r Record) bool {
		found = append(found, r)
		return true
	}))
	slices.Reverse(found)
	require.Equal(t, append(records[1:], again), found)
	require.Empty(t, since(t, s, Version{}).Live)

	visits := 0
	require.NoError(t, s.ScanArchive(t.Context(), func(Record) bool {
		// A visitor may use the store.
		commit(t, s, next(since(t, s, Version{}).Version))
		visits++
		return visits < 2
	}))
	require.Equal(t, 2, visits)
}

func boundsArchiveByCount(t *testing.T, open opener) {
	s := open(t, Retention{Records: 3})
	v := toArchive(t, s, Version{}, numbered(600)...)
	require.Equal(t, []string{"00599", "00598", "00597"}, archivedKeys(t, s))
	toArchive(t, s, v, set("00597", "again"), set("new", ""))
	require.Equal(t, []string{"new", "00597", "00599"}, archivedKeys(t, s))
	_, err := s.Archived(t.Context(), "00598")
	require.ErrorIs(t, err, ErrNotFound)
}

func boundsArchiveByAge(t *testing.T, open opener) {
	const age = 50 * time.Millisecond
	s := open(t, Retention{Age: age})
	v := toArchive(t, s, Version{}, numbered(trimSlack+10)...)
	for expiry := since(t, s, v).Now.Add(age + time.Millisecond); since(t, s, v).Now.Before(expiry); {
		time.Sleep(time.Until(expiry))
	}
	v = commit(t, s, next(v))
	require.Len(t, archivedKeys(t, s), 10, "one commit forgets a bounded number")
	toArchive(t, s, v, set("new", ""))
	require.Equal(t, []string{"new"}, archivedKeys(t, s))
}
