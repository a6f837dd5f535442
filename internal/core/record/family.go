package record

import (
	"encoding/json"
	"iter"
	"maps"
	"strings"
	"time"
)

// Family is the records that have values of one type. That type's JSON is their stored form.
type Family[T any] struct{ name string }

// Flag is a record with no value. Only its presence matters.
type Flag struct{}

var blanks = map[string]func() any{}

// Define names a family. It is called once for each, as the program starts.
func Define[T any](name string) Family[T] {
	if blanks[name] != nil {
		panic("record: two families are called " + name)
	}
	blanks[name] = func() any { return new(T) }
	return Family[T]{name}
}

// Families yields the name of each that has been defined.
func Families() iter.Seq[string] { return maps.Keys(blanks) }

// Blank returns the value into which a record's JSON is decoded. One of a family that a later release has added is kept as it is.
func Blank(key string) any {
	if blank := blanks[familyOf(key)]; blank != nil {
		return blank()
	}
	return new(json.RawMessage)
}

// Key returns the key of one record. A family with a single record gives it the empty name.
func (f Family[T]) Key(name string) string {
	if name == "" {
		return f.name
	}
	return f.name + "/" + name
}

// In returns a record's value, or nil if the record is nil or of another type.
func (Family[T]) In(r *Record) *T {
	if r == nil {
		return nil
	}
	value, _ := r.Value.(*T)
	return value
}

var absent = &Record{}

// Record returns an empty record in place of one that is absent or has expired.
func (f Family[T]) Record(v View, name string) *Record {
	if r := v.Set.families[f.name][f.Key(name)]; r != nil && !r.Expired(v.Now) {
		return r
	}
	return absent
}

// Get returns a value, or nil.
func (f Family[T]) Get(v View, name string) *T { return f.In(f.Record(v, name)) }

// Value returns a value, or the type's zero.
func (f Family[T]) Value(v View, name string) (value T) {
	if stored := f.Get(v, name); stored != nil {
		value = *stored
	}
	return value
}

// Has reports whether there is a record of that name.
func (f Family[T]) Has(v View, name string) bool { return f.Record(v, name) != absent }

// All yields the values by name, in no order.
func (f Family[T]) All(v View) iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		for key, r := range v.Set.families[f.name] {
			if !r.Expired(v.Now) && !yield(strings.TrimPrefix(key[len(f.name):], "/"), f.In(r)) {
				return
			}
		}
	}
}

// Values yields the values, in no order.
func (f Family[T]) Values(v View) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, value := range f.All(v) {
			if !yield(value) {
				return
			}
		}
	}
}

// Put stores a value until it is removed.
func (f Family[T]) Put(tx *Tx, name string, value T) *T {
	return f.PutUntil(tx, name, value, time.Time{})
}

// PutFor stores a value for some time.
func (f Family[T]) PutFor(tx *Tx, name string, value T, d time.Duration) {
	f.PutUntil(tx, name, value, tx.Now.Add(d))
}

// PutUntil stores a value until a time, or until it is removed if that is zero.
func (f Family[T]) PutUntil(tx *Tx, name string, value T, expires time.Time) *T {
	key, written := f.Key(name), tx.Now
	if old := tx.Set.Record(key); old != nil { // A failover can set the store's clock back.
		written = Later(written, old.Written.Add(time.Nanosecond))
	}
	tx.put(key, &Record{written, expires, &value})
	return &value
}

// Remove removes a record, if it is there.
func (f Family[T]) Remove(tx *Tx, name string) { tx.Remove(f.Key(name)) }
