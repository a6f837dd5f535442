package redis

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/test/storetest"
	"github.com/pvegate/pvegate/test/testenv"
)

// archiveAsOlderReplica commits with the script of the first release, which counts
// no bytes. That script refuses a store that it does not find intact.
func archiveAsOlderReplica(t *testing.T, server *testenv.RedisServer, base store.Version, maxRecords int, records ...store.Record) store.Version {
	t.Helper()
	var script string
	for _, name := range []string{"prelude", "commit"} {
		part, err := os.ReadFile("testdata/format1/" + name + ".lua")
		require.NoError(t, err)
		script += string(part)
	}
	c := storetest.Next(base)
	args := []any{"eval", script, 5}
	for _, key := range keyNames("pvegate")[:5] {
		args = append(args, key)
	}
	args = append(args, 1, base.Rev, base.Stamp, c.Stamp, store.LogLength, 0, maxRecords, len(records)+store.TrimSlack, 0)
	for _, r := range records {
		args = append(args, r.Key, r.Value)
	}
	outcome, err := server.Do(args...).Text()
	require.NoError(t, err)
	require.Equal(t, "applied", outcome)
	return c.Version()
}

func archivedBytes(t *testing.T, s store.Backend) (sum int) {
	t.Helper()
	require.NoError(t, s.ScanArchive(t.Context(), func(r store.Record) bool {
		sum += r.Size()
		return true
	}))
	return sum
}

func TestBytesAreCountedWhoeverWrites(t *testing.T) {
	const bound = 30_000
	server, random := testenv.Redis(t), rand.New(rand.NewPCG(1, 2))
	s := openRedis(t, Options{URL: server.URL, Keep: store.Retention{Bytes: bound}})
	var v store.Version
	for range 400 {
		records := storetest.Sized(fmt.Sprint(random.IntN(20), "-"), random.IntN(4), 10+random.IntN(4000))
		if random.IntN(2) == 0 {
			v = archiveAsOlderReplica(t, server, v, 5+random.IntN(30), records...)
			continue
		}
		v = storetest.ToArchive(t, s, v, records...)
		actual := archivedBytes(t, s)
		require.LessOrEqual(t, actual, bound)
		require.Equal(t, strconv.Itoa(actual), server.Do("hget", "{pvegate}:sizes", "").Val())
	}
}

func TestAnUncountedArchiveComesWithinItsBound(t *testing.T) {
	for _, evicted := range []string{"nothing", "sizes", "counted"} {
		server := testenv.Redis(t)
		v := archiveAsOlderReplica(t, server, store.Version{}, 0, storetest.Sized("old", 3000, 100)...)
		unbounded := openRedis(t, Options{URL: server.URL})
		v = storetest.Commit(t, unbounded, storetest.Next(v))
		require.NoError(t, server.Do("del", "{pvegate}:"+evicted).Err())
		s := openRedis(t, Options{URL: server.URL, Keep: store.Retention{Bytes: 250_000}})
		for range 6 {
			v = storetest.Commit(t, s, storetest.Next(v))
		}
		require.Equal(t, 250_000, archivedBytes(t, s), evicted)
	}
}

func TestAFullRedisIsRelievedOfTheOldestRecords(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *testenv.RedisServer{"redis": testenv.Redis, "valkey": testenv.Valkey} {
		t.Run(name, func(t *testing.T) {
			server := start(t, strings.Fields("--user gate on >secret "+manualACL(t))...)
			s := openRedis(t, Options{URL: "redis://gate:secret@" + server.Addr})
			v := archiveAsOlderReplica(t, server, store.Version{}, 0, storetest.Sized("old", 3000, 4000)...)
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
			require.NoError(t, server.Do("config", "set", "maxmemory", 0).Err())
			archiveAsOlderReplica(t, server, v, 0)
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
