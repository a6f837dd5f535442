package storetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/pvegate/pvegate/internal/store"
)

// Opener opens a new, empty store.
type Opener func(t *testing.T, keep store.Retention) store.Backend

// Run checks a backend against the contract.
func Run(t *testing.T, open Opener) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) { test(t, open) })
	}
}

// contract is what every store must do.
var contract = map[string]func(*testing.T, Opener){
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
	"bounds the archive by bytes":       boundsArchiveByBytes,
	"bounds the archive by age":         boundsArchiveByAge,
}

func startsEmpty(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	ch := Since(t, s, store.Version{})
	require.Zero(t, ch.Version)
	require.True(t, ch.Full)
	require.False(t, ch.Lost)
	require.Empty(t, ch.Live)
	require.WithinDuration(t, time.Now(), ch.Now, time.Minute)
	require.Empty(t, ArchivedKeys(t, s))
	_, err := s.Archived(t.Context(), "a")
	require.ErrorIs(t, err, store.ErrNotFound)
}

func reportsChanges(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	v1 := Commit(t, s, Next(store.Version{}, Set("a", "1"), Set("b", "1"), Set("c", "1")))
	v2 := Commit(t, s, Next(v1, Set("a", "2"), store.Record{Key: "b"}, Set("d", "2")))
	v3 := Commit(t, s, Next(v2, Set("a", "overwritten"), Set("a", "3")))

	ch := Since(t, s, v1)
	require.Equal(t, v3, ch.Version)
	require.False(t, ch.Full || ch.Lost)
	require.ElementsMatch(t, []store.Record{Set("a", "3"), {Key: "b"}, Set("d", "2")}, ch.Live)

	ch = Since(t, s, v3)
	require.False(t, ch.Full || ch.Lost)
	require.Empty(t, ch.Live)

	ch = Since(t, s, store.Version{})
	require.True(t, ch.Full)
	require.False(t, ch.Lost)
	require.ElementsMatch(t, []store.Record{Set("a", "3"), Set("c", "1"), Set("d", "2")}, ch.Live)
}

func keepsAnyBytes(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	records := []store.Record{Set("empty", ""), Set("\x00\xff\"/\\é\r\n", "\x00\xff\r\n"), Set("007", "1e3")}
	base := Commit(t, s, Next(store.Version{}))
	c := Next(base, records...)
	c.Archive = records
	v := Commit(t, s, c)
	require.ElementsMatch(t, records, Since(t, s, base).Live)
	Commit(t, s, Next(v))
	require.ElementsMatch(t, records, Since(t, s, base).Live)
	require.ElementsMatch(t, records, Since(t, s, store.Version{}).Live)
	for _, r := range records {
		value, err := s.Archived(t.Context(), r.Key)
		require.NoError(t, err)
		require.Equal(t, r.Value, value)
	}
}

func refusesStaleBase(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	v1 := Commit(t, s, Next(store.Version{}))
	v2 := Commit(t, s, Next(v1, Set("a", "1")))
	for _, base := range []store.Version{{}, v1, {Rev: 2, Stamp: "other"}, {Rev: 3, Stamp: v2.Stamp}} {
		c := Next(base, Set("a", "2"))
		c.Archive = c.Live
		require.ErrorIs(t, s.Commit(t.Context(), c), store.ErrConflict, base)
	}
	ch := Since(t, s, store.Version{})
	require.Equal(t, v2, ch.Version)
	require.Equal(t, []store.Record{Set("a", "1")}, ch.Live)
	require.Empty(t, ArchivedKeys(t, s))
}

func appliesRepeatOnce(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	first := Next(store.Version{}, Set("a", "1"))
	Commit(t, s, first)
	v2 := Commit(t, s, Next(Commit(t, s, first), Set("a", "2")))
	Commit(t, s, first)
	ch := Since(t, s, store.Version{})
	require.Equal(t, v2, ch.Version)
	require.Equal(t, []store.Record{Set("a", "2")}, ch.Live)
}

func refusesBadCommit(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	for cause, c := range map[string]store.Commit{
		"stamp": {},
		"key":   Next(store.Version{}, Set("a", "1"), Set("", "1")),
		"4097":  Next(store.Version{}, Set(strings.Repeat("k", 4097), "1")),
		"value": {Stamp: "s", Archive: []store.Record{Set("a", strings.Repeat("v", 4<<20+1))}},
	} {
		err := s.Commit(t.Context(), c)
		require.ErrorIs(t, err, store.ErrInvalid)
		require.ErrorContains(t, err, cause)
	}
	require.Zero(t, Since(t, s, store.Version{}).Version)
}

func knowsForeignVersion(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	require.True(t, Since(t, s, store.Version{Rev: 1, Stamp: "other"}).Lost)
	v := Commit(t, s, Next(Commit(t, s, Next(store.Version{}, Set("a", "1")))))
	for _, foreign := range []store.Version{{Rev: 1, Stamp: "other"}, {Rev: 2, Stamp: "other"}, {Rev: 3, Stamp: v.Stamp}} {
		ch := Since(t, s, foreign)
		require.True(t, ch.Lost && ch.Full, foreign)
		require.Equal(t, []store.Record{Set("a", "1")}, ch.Live)
	}
}

func replacesMirrorFarBehind(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	first := Next(store.Version{}, Set("a", "1"))
	v := Commit(t, s, first)
	for range store.LogLength {
		v = Commit(t, s, Next(v))
	}
	ch := Since(t, s, first.Version())
	require.True(t, ch.Full)
	require.False(t, ch.Lost)
	require.Equal(t, []store.Record{Set("a", "1")}, ch.Live)
	require.ErrorIs(t, s.Commit(t.Context(), first), store.ErrTooOld, "it was applied, so it must not read as a conflict")
}

func losesNoUpdate(t *testing.T, open Opener) {
	const writers, each = 4, 25
	s := open(t, store.Retention{})
	var group errgroup.Group
	for range writers {
		group.Go(func() error {
			var v store.Version
			var counter int
			for done := 0; done < each; {
				ch, err := s.Since(t.Context(), v)
				if err != nil {
					return err
				}
				if v = ch.Version; len(ch.Live) > 0 {
					counter, _ = strconv.Atoi(string(ch.Live[0].Value))
				}
				if err := s.Commit(t.Context(), Next(v, Set("n", strconv.Itoa(counter+1)))); err == nil {
					done++
				} else if !errors.Is(err, store.ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, []store.Record{Set("n", strconv.Itoa(writers*each))}, Since(t, s, store.Version{}).Live)
}

// Lua cannot pass more than 8,000 values to one command.
func takesLargeCommit(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	base := Commit(t, s, Next(store.Version{}))
	Commit(t, s, Next(base, Numbered(10_000)...))
	require.Equal(t, Numbered(10_000), Since(t, s, base).Live)
}

func waitsForCommit(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	var v store.Version
	// If commits woke nobody, each round would last waitLimit.
	const rounds = 20
	began := time.Now()
	for range rounds {
		woken, base := make(chan error), v
		go func() { woken <- s.Wait(t.Context(), base) }()
		Since(t, s, v)
		v = Commit(t, s, Next(v))
		require.NoError(t, <-woken)
	}
	require.Less(t, time.Since(began), rounds*store.WaitLimit/2)

	began = time.Now()
	require.NoError(t, s.Wait(t.Context(), v))
	require.Greater(t, time.Since(began), store.WaitLimit/2)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, s.Wait(ctx, v), context.Canceled)
}

func archivesNewestFirst(t *testing.T, open Opener) {
	s := open(t, store.Retention{})
	records := Numbered(2*store.PageLength + 10)
	again := Set(records[0].Key, "again")
	ToArchive(t, s, ToArchive(t, s, store.Version{}, records...), again)

	var found []store.Record
	require.NoError(t, s.ScanArchive(t.Context(), func(r store.Record) bool {
		found = append(found, r)
		return true
	}))
	slices.Reverse(found)
	require.Equal(t, append(records[1:], again), found)
	require.Empty(t, Since(t, s, store.Version{}).Live)

	visits := 0
	require.NoError(t, s.ScanArchive(t.Context(), func(store.Record) bool {
		// A visitor may use the store.
		Commit(t, s, Next(Since(t, s, store.Version{}).Version))
		visits++
		return visits < 2
	}))
	require.Equal(t, 2, visits)
}

func boundsArchiveByCount(t *testing.T, open Opener) {
	s := open(t, store.Retention{Records: 3})
	v := ToArchive(t, s, store.Version{}, Numbered(600)...)
	require.Equal(t, []string{"00599", "00598", "00597"}, ArchivedKeys(t, s))
	ToArchive(t, s, v, Set("00597", "again"), Set("new", ""))
	require.Equal(t, []string{"new", "00597", "00599"}, ArchivedKeys(t, s))
	_, err := s.Archived(t.Context(), "00598")
	require.ErrorIs(t, err, store.ErrNotFound)
}

func boundsArchiveByBytes(t *testing.T, open Opener) {
	s := open(t, store.Retention{Bytes: 5 << 20})
	v := ToArchive(t, s, store.Version{}, Sized("small", 1024, 1024)...)
	for range 2 { // A record that is replaced counts once.
		v = ToArchive(t, s, v, Sized("large", 8, 512<<10)...)
		require.Len(t, ArchivedKeys(t, s), 1024+8)
	}
	ToArchive(t, s, v, Sized("last", 1, 1000<<10)...)
	keys := ArchivedKeys(t, s)
	require.Len(t, keys, 24+8+1, "one large record displaces many small ones at once")
	require.Equal(t, "small1000", keys[len(keys)-1])
}

func boundsArchiveByAge(t *testing.T, open Opener) {
	const age = 50 * time.Millisecond
	s := open(t, store.Retention{Age: age})
	v := ToArchive(t, s, store.Version{}, Numbered(store.TrimSlack+10)...)
	for expiry := Since(t, s, v).Now.Add(age + time.Millisecond); Since(t, s, v).Now.Before(expiry); {
		time.Sleep(time.Until(expiry))
	}
	v = Commit(t, s, Next(v))
	require.Len(t, ArchivedKeys(t, s), 10, "one commit forgets a bounded number")
	ToArchive(t, s, v, Set("new", ""))
	require.Equal(t, []string{"new"}, ArchivedKeys(t, s))
}
