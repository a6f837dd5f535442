package bolt

import (
	"bytes"
	"time"

	"go.etcd.io/bbolt"

	"github.com/pvegate/pvegate/internal/store"
)

// archiveSize is how much the archive holds. It is measured when the file is opened.
type archiveSize struct{ records, bytes int }

// add counts n records, or takes them off, of this key and value as the archive bucket has it.
func (s *archiveSize) add(n int, key, stored []byte) {
	_, value := cutNumber(checked(key, stored))
	s.records, s.bytes = s.records+n, s.bytes+n*(len(key)+len(value))
}

func (f *dataFile) measureArchive() (size archiveSize, err error) {
	err = f.view(func(tx *bbolt.Tx) error {
		return tx.Bucket(archiveBucket).ForEach(func(key, stored []byte) error {
			size.add(1, key, stored)
			return nil
		})
	})
	return size, err
}

// archive is the archive within one write transaction.
type archive struct {
	meta, records, order *bbolt.Bucket
	size                 *archiveSize
}

// updateArchive adds records, forgets what is beyond the bounds, and keeps size true.
func updateArchive(tx *bbolt.Tx, size *archiveSize, records []store.Record, keep store.Retention, now time.Time) error {
	a := archive{tx.Bucket(metaBucket), tx.Bucket(archiveBucket), tx.Bucket(orderBucket), size}
	// A page that is split is left half empty, unless more keys come between its own. The order
	// grows only at its end. Task IDs ascend, but only on each node and until a restart.
	a.order.FillPercent, a.records.FillPercent = 1, 0.75
	for _, r := range records {
		if err := a.add([]byte(r.Key), r.Value, now); err != nil {
			return err
		}
	}
	clock, err := a.advanceClock(now.UnixMicro())
	if err != nil {
		return err
	}
	// Deleting under a cursor makes it skip, so what is forgotten is gathered first.
	var places [][]byte
	c := a.order.Cursor()
	for place, stored := c.First(); place != nil; place, stored = c.Next() {
		added, key := cutNumber(checked(place, stored))
		tooMany := keep.Records > 0 && size.records > keep.Records
		tooOld := keep.Age > 0 && clock-int64(added) > keep.Age.Microseconds()
		due := (tooMany || tooOld) && len(places) < len(records)+store.TrimSlack
		if tooLarge := keep.Bytes > 0 && size.bytes > keep.Bytes; !due && !tooLarge {
			break
		}
		size.add(-1, key, a.records.Get(key))
		if err := a.records.Delete(key); err != nil {
			return err
		}
		places = append(places, place)
	}
	for _, place := range places {
		if err := a.order.Delete(place); err != nil {
			return err
		}
	}
	return nil
}

func (a archive) add(key, value []byte, now time.Time) error {
	if old := a.records.Get(key); old != nil {
		a.size.add(-1, key, old)
		if err := a.order.Delete(checked(key, old)[:8]); err != nil {
			return err
		}
	}
	place, err := a.order.NextSequence()
	if err != nil {
		return err
	}
	if err := put(a.order, number(place), number(uint64(now.UnixMicro())), key); err != nil {
		return err
	}
	a.size.records++
	a.size.bytes += len(key) + len(value)
	return put(a.records, key, number(place), value)
}

// advanceClock returns the time by which records age, in microseconds. See store.MaxAgeStep.
func (a archive) advanceClock(now int64) (int64, error) {
	clock := now
	if stored := get(a.meta, clockKey); stored != nil {
		before, rest := cutNumber(stored)
		committed, _ := cutNumber(rest)
		clock = int64(before)
		clock += max(0, min(now-clock, 2*(now-int64(committed)), store.MaxAgeStep.Microseconds()))
	}
	return min(clock, now), put(a.meta, clockKey, number(uint64(clock)), number(uint64(now)))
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
		size, c := 0, tx.Bucket(orderBucket).Cursor()
		start := c.Prev
		if newer, _ := c.Seek(number(before)); newer == nil {
			start = c.Last
		}
		for place, stored := start(); place != nil && len(page.Records) < store.PageLength && size < store.PageBytes; place, stored = c.Prev() {
			_, key := cutNumber(checked(place, stored))
			r := store.Record{Key: string(key), Value: archivedValue(tx, key)}
			page.Records, size = append(page.Records, r), size+r.Size()
			page.Last, _ = cutNumber(place)
		}
		return nil
	})
	return page, err
}
