package engine

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/store"
	"github.com/pvegate/pvegate/internal/store/bolt"
	"github.com/pvegate/pvegate/internal/store/redis"
	"github.com/pvegate/pvegate/test/testenv"
)

// The files in testdata are both stores as format 1 left them after a crash.
// Every later release must read them, so never write them again.
const fixtureKey = "the key of the format 1 fixture, which guards nothing"

func embeddedFixture(t *testing.T) (store.Backend, error) {
	packed, err := os.Open("testdata/format1.db.gz")
	require.NoError(t, err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	require.NoError(t, err)
	data, err := io.ReadAll(unpacked)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "pvegate.db")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return bolt.Open(path, store.Retention{})
}

func redisFixture(t *testing.T) (store.Backend, error) {
	server := testenv.Redis(t)
	commands, err := os.ReadFile("testdata/format1.redis.jsonl")
	require.NoError(t, err)
	for line := range strings.Lines(string(commands)) {
		var command []any
		require.NoError(t, json.Unmarshal([]byte(line), &command))
		require.NoError(t, server.Do(command...).Err())
	}
	return redis.Open(t.Context(), redis.Options{URL: server.URL})
}

// obliging is a Proxmox that starts any task, reports it done, and tells what it was sent.
type obliging struct{ writes chan string }

func (o obliging) RoundTrip(r *http.Request) (*http.Response, error) {
	data := `{"exitstatus":"OK"}`
	switch target := r.URL.RequestURI(); {
	case r.Method != http.MethodGet:
		body, _ := io.ReadAll(r.Body)
		o.writes <- fmt.Sprintln(r.Method, target, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), string(body))
		data = `"UPID:pve1:000003EA:00057E4A:6B2E2E85:qmclone:9000:ci@pve!build:"`
	case strings.Contains(target, "/log"):
		data = `[{"n":9,"t":"TASK OK"}]`
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"data":` + data + `}`))}, nil
}

// requireNoFieldLost fails if a stored field has been renamed or dropped.
func requireNoFieldLost(t *testing.T, s store.Backend) {
	all, err := s.Since(t.Context(), store.Version{})
	require.NoError(t, err)
	require.Greater(t, len(all.Live), 10)
	for _, stored := range all.Live {
		strict := json.NewDecoder(strings.NewReader(string(stored.Value)))
		strict.DisallowUnknownFields()
		require.NoError(t, strict.Decode(new(core.Record)), stored.Key)
	}
}

func TestFormat1IsStillRead(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (store.Backend, error){"embedded": embeddedFixture, "redis": redisFixture} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, err := open(t)
			require.NoError(t, err)
			defer s.Close()
			requireNoFieldLost(t, s)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			policy := core.DefaultPolicy()
			policy.QueueWait = math.MaxInt64 // However old the fixture is by now.
			l, err := store.Open(ctx, store.Options{Store: s, Secret: fixtureKey, Policy: policy, Log: zerolog.Nop(), OnEvent: func(core.Event) {}})
			require.NoError(t, err)
			defer l.Close()

			kept, err := l.Shelf("certs").Get(ctx, "example")
			require.NoError(t, err)
			require.Equal(t, "a sealed value", string(kept))
			old, err := l.JobByUPID(ctx, "UPID:pve1:40000001:00000200:6B2E2E85:qmclone:9000:ci@pve!build:")
			require.NoError(t, err)
			require.Equal(t, "clone failed: copy failed", old.Exit)
			var archived []*core.Job
			require.NoError(t, l.History(ctx, func(j *core.Job) bool { archived = append(archived, j); return true }))
			require.Equal(t, []*core.Job{old}, archived)
			require.True(t, store.Read(l, func(v core.View) bool {
				return v.Draining() && v.WasUsed(200) && v.Totals().Conflicts == 1 && v.Claim(202).Digest == l.Digest([]byte("queued"))
			}))

			// The dead replica's lease may look alive on a clock set before the fixture's date.
			require.NoError(t, l.Do(ctx, func(tx *core.Tx) { tx.Reap(true) }))
			proxmox := obliging{make(chan string, 10)}
			defer Start(l, proxmox, zerolog.Nop()).Halt()
			require.NoError(t, l.Await(ctx, store.AnyKey, func(v core.View) bool { return v.Unfinished() == 0 }))
			for _, id := range []string{"running", "queued"} {
				require.Equal(t, "OK", store.Read(l, func(v core.View) string { return v.Job(id).Exit }))
			}
			require.Len(t, proxmox.writes, 1)
			require.Equal(t, `POST /api2/json/nodes/pve1/qemu/9000/clone?full=1 PVEAPIToken=ci@pve!build=made-up application/json {"newid":202}`+"\n", <-proxmox.writes)
		})
	}
}
