package redis

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

func archivedBytes(t *testing.T, s store.Backend) (sum int) {
	t.Helper()
	require.NoError(t, s.ScanArchive(t.Context(), func(r store.Record) bool {
		sum += r.Size()
		return true
	}))
	return sum
}

func TestTheCountOfBytesFollowsTheArchive(t *testing.T) {
	const bound = 30_000
	server, random := testenv.Redis(t), rand.New(rand.NewPCG(1, 2))
	s := openRedis(t, Options{URL: server.URL, Keep: store.Retention{Bytes: bound}})
	var v store.Version
	for range 400 {
		records := storetest.Sized(fmt.Sprint(random.IntN(20), "-"), random.IntN(4), 10+random.IntN(4000))
		v = storetest.ToArchive(t, s, v, records...)
		actual := archivedBytes(t, s)
		require.LessOrEqual(t, actual, bound)
		require.Equal(t, strconv.Itoa(actual), server.Do("hget", "{pvegate}:sizes", "").Val())
	}
}

func TestAnArchiveWithoutItsSizesComesWithinItsBound(t *testing.T) {
	server := testenv.Redis(t)
	v := storetest.ToArchive(t, openRedis(t, Options{URL: server.URL}), store.Version{}, storetest.Sized("old", 3000, 100)...)
	require.NoError(t, server.Do("del", "{pvegate}:sizes").Err())
	s := openRedis(t, Options{URL: server.URL, Keep: store.Retention{Bytes: 250_000}})
	require.Equal(t, 300_000, archivedBytes(t, s))
	storetest.Commit(t, s, storetest.Next(v))
	require.Equal(t, 250_000, archivedBytes(t, s))
}

func TestAFullRedisIsRelievedOfTheOldestRecords(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *testenv.RedisServer{"redis": testenv.Redis, "valkey": testenv.Valkey} {
		t.Run(name, func(t *testing.T) {
			server := start(t, strings.Fields("--user gate on >secret "+manualACL(t))...)
			s := openRedis(t, Options{URL: "redis://gate:secret@" + server.Addr})
			var v store.Version
			for i := range 6 {
				v = storetest.ToArchive(t, s, v, storetest.Sized(fmt.Sprint("old", i, "-"), 500, 4000)...)
			}
			require.NoError(t, server.Do("config", "set", "maxmemory", "8mb").Err())
			for i := range 100 {
				// One call gives up a bounded amount, and the ledger would repeat it.
				c := storetest.Next(v)
				c.Archive = storetest.Sized(fmt.Sprint(i, "-"), 1, 100_000)
				if err := s.Commit(t.Context(), c); err != nil {
					require.ErrorIs(t, err, store.ErrRefused)
				}
				v = storetest.Commit(t, s, c)
			}
			require.Greater(t, archivedBytes(t, s), 2<<20, "it gives up no more than it must")
			require.Equal(t, "99-0", storetest.ArchivedKeys(t, s)[0])
			require.False(t, storetest.Since(t, s, v).Lost)
		})
	}
}

func TestTheArchiveIsNotGivenUpInVain(t *testing.T) {
	for rights, kept := range map[string]int{"+@all": 2 << 20, "+@all -info": 1 << 20} {
		server := testenv.Redis(t, strings.Fields("--user gate on >secret ~* "+rights)...)
		s := openRedis(t, Options{URL: "redis://gate:secret@" + server.Addr, Keep: store.Retention{Bytes: 16 << 20}})
		v := storetest.ToArchive(t, s, store.Version{}, storetest.Sized("job", 512, 4096)...)
		require.NoError(t, server.Do("setrange", "another program's", 16<<20, "x").Err())
		require.NoError(t, server.Do("config", "set", "maxmemory", "8mb").Err())
		for range 10 {
			require.ErrorIs(t, s.Commit(t.Context(), storetest.Next(v)), store.ErrRefused)
		}
		require.Equal(t, kept, archivedBytes(t, s), rights)
	}
}

func TestAStepOfTheClockForgetsOnlyTheOldestHour(t *testing.T) {
	const day = 24 * time.Hour
	server := testenv.Redis(t)
	s := openRedis(t, Options{URL: server.URL, Keep: store.Retention{Age: 7 * day}})
	v := storetest.ToArchive(t, s, store.Version{}, storetest.Set("due", ""), storetest.Set("young", ""))
	// Moving every stored time back is what a step forward looks like.
	const step = 1000 * day
	for key, age := range map[string]time.Duration{"due": step + 7*day - time.Minute, "young": step + 6*day} {
		require.NoError(t, server.Do("zincrby", "{pvegate}:order", -age.Microseconds(), key).Err())
	}
	for _, field := range []string{"clock", "committed"} {
		require.NoError(t, server.Do("hincrby", "{pvegate}:meta", field, -step.Microseconds()).Err())
	}
	for range 200 {
		v = storetest.Commit(t, s, storetest.Next(v))
	}
	require.Equal(t, []string{"young"}, storetest.ArchivedKeys(t, s))
}

func TestAPageEndsAtItsBytes(t *testing.T) {
	s := openRedis(t, Options{URL: testenv.Redis(t).URL}).(*backend)
	storetest.ToArchive(t, s, store.Version{}, storetest.Sized("job", 10, store.PageBytes/2+100)...)
	page, err := s.page(t.Context(), 1<<53)
	require.NoError(t, err)
	require.Len(t, page.Records, 2)
	require.Len(t, storetest.ArchivedKeys(t, s), 10)
}
