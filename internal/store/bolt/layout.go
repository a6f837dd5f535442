package bolt

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pvegate/pvegate/internal/store"
)

// The data file's buckets. Numbers are big-endian uint64s. Every value but the
// format starts with a checksum, since bbolt keeps none for its data pages.
var (
	metaBucket    = []byte("meta")    // format: decimal text; version: rev, stamp; archived: count
	liveBucket    = []byte("live")    // key: value
	archiveBucket = []byte("archive") // key: place, value
	orderBucket   = []byte("order")   // place: time in microseconds, key

	formatKey   = []byte("format")
	versionKey  = []byte("version")
	archivedKey = []byte("archived")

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
	meta := tx.Bucket(metaBucket)
	if err := meta.Put(formatKey, []byte(strconv.Itoa(store.Format))); err != nil {
		return err
	}
	if err := put(meta, archivedKey, number(0)); err != nil {
		return err
	}
	return put(meta, versionKey, number(0))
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
	case found != store.Format:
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

func apply(tx *bbolt.Tx, c store.Commit, keep store.Retention, now time.Time) error {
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

	meta := tx.Bucket(metaBucket)
	a := archive{records: tx.Bucket(archiveBucket), order: tx.Bucket(orderBucket)}
	a.count, _ = cutNumber(get(meta, archivedKey))
	for _, r := range c.Archive {
		if err := a.add(r, now); err != nil {
			return err
		}
	}
	if err := a.trim(keep, now, len(c.Archive)+store.TrimSlack); err != nil {
		return err
	}
	if err := put(meta, archivedKey, number(a.count)); err != nil {
		return err
	}
	return put(meta, versionKey, number(c.Base.Rev+1), []byte(c.Stamp))
}

// archive is the archive within one write transaction.
type archive struct {
	records, order *bbolt.Bucket
	count          uint64
}

func (a *archive) add(r store.Record, now time.Time) error {
	key := []byte(r.Key)
	if old := get(a.records, key); old == nil {
		a.count++
	} else if err := a.order.Delete(old[:8]); err != nil {
		return err
	}
	place, err := a.order.NextSequence()
	if err != nil {
		return err
	}
	if err := put(a.order, number(place), number(uint64(now.UnixMicro())), key); err != nil {
		return err
	}
	return put(a.records, key, number(place), r.Value)
}

func (a *archive) trim(keep store.Retention, now time.Time, limit int) error {
	// Deleting under a cursor makes it skip, so the places are gathered first.
	var places [][]byte
	c := a.order.Cursor()
	for place, stored := c.First(); place != nil && len(places) < limit; place, stored = c.Next() {
		added, key := cutNumber(checked(place, stored))
		tooMany := keep.Records > 0 && a.count > uint64(keep.Records)
		tooOld := keep.Age > 0 && now.Sub(time.UnixMicro(int64(added))) > keep.Age
		if !tooMany && !tooOld {
			break
		}
		if err := a.records.Delete(key); err != nil {
			return err
		}
		a.count--
		places = append(places, place)
	}
	for _, place := range places {
		if err := a.order.Delete(place); err != nil {
			return err
		}
	}
	return nil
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

func archivedValue(tx *bbolt.Tx, key []byte) []byte {
	stored := get(tx.Bucket(archiveBucket), key)
	if stored == nil {
		return nil
	}
	_, value := cutNumber(stored)
	return bytes.Clone(value)
}

func (f *dataFile) archived(key string) (value []byte, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		value = archivedValue(tx, []byte(key))
		return nil
	})
	if err == nil && value == nil {
		return nil, store.ErrNotFound
	}
	return value, err
}

func (f *dataFile) archivePage(before uint64) (page store.Page, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		c := tx.Bucket(orderBucket).Cursor()
		start := c.Prev
		if newer, _ := c.Seek(number(before)); newer == nil {
			start = c.Last
		}
		for place, stored := start(); place != nil && len(page.Records) < store.PageLength; place, stored = c.Prev() {
			_, key := cutNumber(checked(place, stored))
			page.Records = append(page.Records, store.Record{Key: string(key), Value: archivedValue(tx, key)})
			page.Last, _ = cutNumber(place)
		}
		return nil
	})
	return page, err
}
