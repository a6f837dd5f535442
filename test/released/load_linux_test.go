package released

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
)

const dataFile = "pvegate.db"

// An update brings a fixture to the present. It works on the stored bytes with
// its own knowledge of their layout, so that it stays put when the product's changes.
type update struct {
	// age is added to every time, so that nothing has expired that had not then.
	age time.Duration
	// tasks maps the IDs of running tasks to those of their stand-ins in the simulator.
	tasks map[string]string
}

var storedTime = regexp.MustCompile(`"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)"`)

func (u update) record(text string) string {
	for old, standIn := range u.tasks {
		text = strings.ReplaceAll(text, old, standIn)
	}
	return storedTime.ReplaceAllStringFunc(text, func(quoted string) string {
		then, err := time.Parse(`"`+time.RFC3339Nano+`"`, quoted)
		if err != nil {
			panic(err)
		}
		return strconv.Quote(then.Add(u.age).Format(time.RFC3339Nano))
	})
}

// load puts a fixture into the site's store.
func (s *site) load(name string, u update) {
	if s.redis != nil {
		s.loadRedis(s.fixture(name+".redis.jsonl"), u)
	} else {
		s.loadDataFile(s.fixture(name+".db.gz"), u)
	}
}

func (s *site) fixture(name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(s.t, err)
	return data
}

func (s *site) redisClient() *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: s.redis.Addr})
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

func formatMicros(micros int64) string { return strconv.FormatInt(micros, 10) }

func (s *site) loadRedis(commands []byte, u update) {
	client := s.redisClient()
	for line := range bytes.Lines(commands) {
		command := decode[[]any](s, line)
		switch command[0] {
		case "HSET":
			command[3] = u.record(command[3].(string))
		case "ZADD": // The score is when the job was archived.
			micros, err := strconv.ParseInt(command[2].(string), 10, 64)
			require.NoError(s.t, err)
			command[2] = formatMicros(micros + u.age.Microseconds())
		}
		require.NoError(s.t, client.Do(s.ctx, command...).Err())
	}
}

func (s *site) loadDataFile(packed []byte, u update) {
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(s.t, err)
	data, err := io.ReadAll(unpacker)
	require.NoError(s.t, err)
	db, err := bolt.Open(s.write(dataFile, data), 0o600, nil)
	require.NoError(s.t, err)
	defer db.Close()

	const numberSize = 8
	for bucket, change := range map[string]func([]byte) []byte{
		"live": func(record []byte) []byte { return []byte(u.record(string(record))) },
		// Its place in the order, then the record.
		"archive": func(v []byte) []byte { return slices.Concat(v[:numberSize], []byte(u.record(string(v[numberSize:])))) },
		// When the job was archived, then its key.
		"order": func(v []byte) []byte {
			micros := int64(binary.BigEndian.Uint64(v)) + u.age.Microseconds()
			return append(binary.BigEndian.AppendUint64(nil, uint64(micros)), v[numberSize:]...)
		},
	} {
		require.NoError(s.t, db.Update(func(tx *bolt.Tx) error { return rewrite(tx.Bucket([]byte(bucket)), change) }))
	}
	// A file that was changed after its last commit counts as put back from a backup, and its jobs are parked.
	require.NoError(s.t, db.Update(func(tx *bolt.Tx) error {
		meta := tx.Bucket([]byte("meta"))
		if meta.Get([]byte("clock")) == nil {
			return nil
		}
		soon := binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(time.Minute).UnixMicro()))
		return putSummed(meta, "clock", slices.Concat(soon, soon))
	}))
}

// rewrite changes each value of a bucket, and the checksum that it starts with.
func rewrite(b *bolt.Bucket, change func([]byte) []byte) error {
	values := map[string][]byte{}
	c := b.Cursor()
	for key, stored := c.First(); key != nil; key, stored = c.Next() {
		values[string(key)] = change(stored[crc32.Size:])
	}
	for key, value := range values {
		if err := putSummed(b, key, value); err != nil {
			return err
		}
	}
	return nil
}

func putSummed(b *bolt.Bucket, key string, value []byte) error {
	sum := crc32.Checksum(append([]byte(key), value...), crc32.MakeTable(crc32.Castagnoli))
	return b.Put([]byte(key), append(binary.BigEndian.AppendUint32(nil, sum), value...))
}
