package released

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "have the released program write testdata/busy-* again")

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

// TestRecordFixtures is how testdata/busy-* were made:
//
//	go test ./test/released -run TestRecordFixtures -record
func TestRecordFixtures(t *testing.T) {
	if !*record {
		t.Skip("it runs only with -record")
	}
	onBothStores(t, func(t *testing.T, store string) {
		program := release(t)
		s := newSite(t, store)
		r := s.serve(program)
		played := playScene(t, s, r)
		c := r.client(ci, terraform)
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
		files := map[string][]byte{"busy-" + store + ".json": append(text, '\n')}
		if store == redis {
			files["busy.redis.jsonl"] = dumpRedis(t, s)
		} else {
			files["busy.db.gz"] = packDataFile(t, s)
		}
		for name, data := range files {
			require.NoError(t, os.WriteFile(filepath.Join("testdata", name), data, 0o644))
		}
	})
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
