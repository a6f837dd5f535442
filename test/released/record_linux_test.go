package released

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/test/testenv"
)

var record = flag.Bool("record", false, "have the releases write their fixtures again")

// memo is what the released program told its users before it was killed.
type memo struct {
	Killed   time.Time        `json:"killed"`
	CA       string           `json:"ca"`
	Reserved string           `json:"reserved"`
	Tasks    map[int]string   `json:"tasks"`
	Logs     map[int][]string `json:"logs"`
	Status   status           `json:"status"`
	// Running has Proxmox's own ID for each task that had not ended.
	Running map[int]string `json:"running"`
}

// TestRecordFixtures is how the fixtures that are named for a release were made. For one release:
//
//	go test ./test/released -run TestRecordFixtures/ddb5823 -record
func TestRecordFixtures(t *testing.T) {
	if !*record {
		t.Skip("it runs only with -record")
	}
	onEveryOldStore(t, func(t *testing.T, commit, store string) {
		program := release(t, commit)
		s := newSite(t, store)
		var parkedTask string
		if commit == second {
			inbox := testenv.NewInbox(t)
			inbox.Down.Store(true)
			s.env = append(s.env, "PVEGATE_NOTIFY="+inbox.URL)
			parkedTask = parkAClone(t, s, program)
		}
		r := s.serve(program)
		played := playScene(t, s, r)
		if commit == second {
			s.HoldTasks("qmstart")
			played.tasks[parked] = parkedTask
			played.tasks[started] = r.client(ci, terraform).ok(http.MethodPost, guestPath(started)+"/status/start", "").data()
		}
		c := r.client(ci, terraform)
		c.awaitJob(stranded, "queued")
		m := memo{CA: r.command("cert"), Reserved: played.reserved, Tasks: played.tasks, Logs: map[int][]string{}, Running: map[int]string{}}
		for _, vmid := range []int{cloned, retried, bypassed, orphaning, destroyed} {
			m.Logs[vmid] = c.taskLog(played.tasks[vmid])
		}
		for _, task := range s.Tasks() {
			if task.Running {
				m.Running[task.VMID] = task.UPID
			}
		}
		m.Status = c.status()
		r.kill()
		m.Killed = time.Now().UTC()

		text, err := json.MarshalIndent(m, "", " ")
		require.NoError(t, err)
		files := map[string][]byte{commit + "-" + store + ".json": append(text, '\n')}
		if store == redis {
			files[commit+".redis.jsonl"] = dumpRedis(t, s)
		} else {
			files[commit+".db.gz"] = packDataFile(t, s)
		}
		for name, data := range files {
			require.NoError(t, os.WriteFile(filepath.Join("testdata", name), data, 0o644))
		}
	})
}

// parkAClone leaves a store that was restored from a backup with a queued clone, and returns its task ID.
func parkAClone(t *testing.T, s *site, program string) string {
	r := s.serve(program)
	finishCopies := s.HoldCopies("single")
	ahead := r.client(ci, terraform).clone(parked+1, "single")
	task := r.client(ci, capmox).clone(parked, "single")
	r.kill()
	s.restore(program, s.backUp(program))
	finishCopies()
	r = s.serve(program)
	require.Equal(t, "OK", r.client(ci, terraform).wait(ahead))
	r.kill()
	return task
}

func packDataFile(t *testing.T, s *site) []byte {
	data, err := os.ReadFile(filepath.Join(s.dataDir, dataFile))
	require.NoError(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(data)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	return packed.Bytes()
}

// dumpRedis returns the commands that make Redis's keys again, one on a line.
func dumpRedis(t *testing.T, s *site) []byte {
	client := s.redisClient()
	var dump bytes.Buffer
	add := func(command ...any) { require.NoError(t, json.NewEncoder(&dump).Encode(command)) }
	keys, err := client.Keys(s.ctx, "*").Result()
	require.NoError(t, err)
	for _, key := range keys {
		switch kind := client.Type(s.ctx, key).Val(); kind {
		case "hash":
			for field, value := range client.HGetAll(s.ctx, key).Val() {
				add("HSET", key, field, value)
			}
		case "zset":
			for _, z := range client.ZRangeWithScores(s.ctx, key, 0, -1).Val() {
				add("ZADD", key, formatMicros(int64(z.Score)), z.Member)
			}
		case "stream":
			for _, entry := range client.XRange(s.ctx, key, "-", "+").Val() {
				add("XADD", key, entry.ID, "stamp", entry.Values["stamp"], "keys", entry.Values["keys"])
			}
		default:
			require.FailNow(t, "cannot dump a key of type "+kind)
		}
	}
	return dump.Bytes()
}
