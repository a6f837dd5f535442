package bolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/pvegate/pvegate/internal/store"
)

// The data file's buckets. Numbers are big-endian uint64s. Every value but the
// format starts with a checksum, since bbolt keeps none for its data pages.
var (
	metaBucket    = []byte("meta")    // format: decimal text; version: rev, stamp; clock: two times
	liveBucket    = []byte("live")    // key: value
	archiveBucket = []byte("archive") // key: place, value
	orderBucket   = []byte("order")   // place: time in microseconds, key

	formatKey  = []byte("format")
	versionKey = []byte("version")
	clockKey   = []byte("clock")

	buckets    = [][]byte{metaBucket, liveBucket, archiveBucket, orderBucket}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

func put(b *bbolt.Bucket, key []byte, parts ...[]byte) error {
	stored := bytes.Join(append([][]byte{make([]byte, crc32.Size)}, parts...), nil)
	binary.BigEndian.PutUint32(stored, checksum(key, stored[crc32.Size:]))
	return b.Put(key, stored)
}

// checked strips the checksum. It reports damage as bbolt does, with a panic for guard.
func checked(key, stored []byte) []byte {
	if stored == nil {
		return nil
	}
	if len(stored) < crc32.Size || binary.BigEndian.Uint32(stored) != checksum(key, stored[crc32.Size:]) {
		panic("a record fails its checksum")
	}
	return stored[crc32.Size:]
}

func get(b *bbolt.Bucket, key []byte) []byte { return checked(key, b.Get(key)) }

func number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func cutNumber(b []byte) (uint64, []byte) { return binary.BigEndian.Uint64(b), b[8:] }

func isBlank(tx *bbolt.Tx) bool {
	name, _ := tx.Cursor().First()
	return name == nil
}

func layOut(tx *bbolt.Tx) error {
	for _, name := range buckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return putVersion(tx, store.Version{})
}

func putVersion(tx *bbolt.Tx, v store.Version) error {
	meta := tx.Bucket(metaBucket)
	if err := meta.Put(formatKey, []byte(strconv.Itoa(store.Format))); err != nil {
		return err
	}
	return put(meta, versionKey, number(v.Rev), []byte(v.Stamp))
}

// verify checks the format and every record.
func verify(tx *bbolt.Tx) error {
	if isBlank(tx) {
		return nil
	}
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return errDamaged
	}
	switch found, _ := strconv.Atoi(string(meta.Get(formatKey))); {
	case found > store.Format:
		return store.NewerFormat(strconv.Itoa(found))
	case found < 1:
		return errDamaged
	}
	for _, name := range buckets {
		b := tx.Bucket(name)
		if b == nil {
			return fmt.Errorf("%w (it has no %s bucket)", errDamaged, name)
		}
		c := b.Cursor()
		for key, stored := c.First(); key != nil; key, stored = c.Next() {
			if !bytes.Equal(name, metaBucket) || !bytes.Equal(key, formatKey) {
				checked(key, stored)
			}
		}
	}
	return nil
}

// apply writes the live records of c, and its version.
func apply(tx *bbolt.Tx, c store.Commit) error {
	live := tx.Bucket(liveBucket)
	for _, r := range c.Live {
		var err error
		if r.Value == nil {
			err = live.Delete([]byte(r.Key))
		} else {
			err = put(live, []byte(r.Key), r.Value)
		}
		if err != nil {
			return err
		}
	}
	return putVersion(tx, c.Version())
}

func (f *dataFile) version() (v store.Version, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		rev, stamp := cutNumber(get(tx.Bucket(metaBucket), versionKey))
		v = store.Version{Rev: rev, Stamp: string(stamp)}
		return nil
	})
	return v, err
}

func (f *dataFile) allLive() (records []store.Record, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		return tx.Bucket(liveBucket).ForEach(func(key, stored []byte) error {
			records = append(records, store.Record{Key: string(key), Value: bytes.Clone(checked(key, stored))})
			return nil
		})
	})
	return records, err
}

func (f *dataFile) live(keys []string) (records []store.Record, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		live := tx.Bucket(liveBucket)
		for _, key := range keys {
			records = append(records, store.Record{Key: key, Value: bytes.Clone(get(live, []byte(key)))})
		}
		return nil
	})
	return records, err
}
