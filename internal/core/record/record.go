// Package record holds pvegate's records in memory, and batches the changes to them. It knows
// nothing of what they mean: each package defines the families of records that it keeps.
package record

import (
	"iter"
	"maps"
	"strings"
	"time"
)

// Record is one stored value. A record, and all that it points to, is never changed in place, so a reader may keep it.
type Record struct {
	// Written decides between two copies of a record after the store has lost writes.
	Written time.Time
	// Expires is zero for a record that stays until it is removed.
	Expires time.Time
	// Value is what the record's JSON decodes to: a pointer to its family's type.
	Value any
}

// Expired reports whether the record no longer counts.
func (r *Record) Expired(now time.Time) bool { return !r.Expires.IsZero() && !now.Before(r.Expires) }

// Set is all the live records, by key. It is not safe for concurrent use.
type Set struct {
	families map[string]map[string]*Record
	// OnChange keeps indexes up to date. Either record may be nil.
	OnChange func(before, after *Record)
}

// NewSet returns a set with no records.
func NewSet() *Set { return &Set{families: map[string]map[string]*Record{}} }

// A key is the name of a family, and then a slash and the record's own name, if it has one.
func familyOf(key string) string {
	family, _, _ := strings.Cut(key, "/")
	return family
}

// Record returns one record, even if it has expired, or nil.
func (s *Set) Record(key string) *Record { return s.families[familyOf(key)][key] }

// Records yields every record by key, expired or not.
func (s *Set) Records() iter.Seq2[string, *Record] {
	return func(yield func(string, *Record) bool) {
		for _, records := range s.families {
			for key, r := range records {
				if !yield(key, r) {
					return
				}
			}
		}
	}
}

// Put stores a record, or removes it if r is nil.
func (s *Set) Put(key string, r *Record) {
	family := familyOf(key)
	before := s.families[family][key]
	switch {
	case r == nil:
		delete(s.families[family], key)
	case s.families[family] == nil:
		s.families[family] = map[string]*Record{key: r}
	default:
		s.families[family][key] = r
	}
	if s.OnChange != nil {
		s.OnChange(before, r)
	}
}

// View is a set at one moment of the store's clock.
type View struct {
	Set *Set
	Now time.Time
}

// Tx is a batch of changes. It writes straight into the set, so that each decision sees the one
// before. Finish takes the writes back out, so that others see them only once the store has them.
type Tx struct {
	View
	before map[string]*Record
}

// Begin starts a batch.
func (v View) Begin() *Tx { return &Tx{v, map[string]*Record{}} }

// Remove removes a record of any family.
func (tx *Tx) Remove(key string) {
	if tx.Set.Record(key) != nil {
		tx.put(key, nil)
	}
}

func (tx *Tx) put(key string, r *Record) {
	if _, written := tx.before[key]; !written {
		tx.before[key] = tx.Set.Record(key)
	}
	tx.Set.Put(key, r)
}

// RemoveExpired removes the records that no longer count.
func (tx *Tx) RemoveExpired() {
	for key, r := range tx.Set.Records() {
		if r.Expired(tx.Now) {
			tx.put(key, nil)
		}
	}
}

// Finish reports each record that the batch wrote, and puts the set back as it was.
func (tx *Tx) Finish(changed func(key string, before, after *Record)) {
	for key, before := range tx.before {
		changed(key, before, tx.Set.Record(key))
		tx.Set.Put(key, before)
	}
}

// Shift moves every stored time by d, after the store's clock has stepped by that much.
func (tx *Tx) Shift(d time.Duration) {
	for key, r := range maps.Collect(tx.Set.Records()) {
		tx.put(key, shiftedRecord(r, d))
	}
}
