package core

import (
	"maps"
	"reflect"
	"slices"
	"time"
)

// Latest returns the time of the latest write.
func (s *State) Latest() (latest time.Time) {
	for _, r := range s.records {
		latest = later(latest, r.Written)
	}
	return latest
}

// Shift moves every stored time, after the store's clock has stepped by d. So no lease, wait
// or reservation grows longer or shorter. It finds the times by reflection, so that none that is added is forgotten.
func (tx *Tx) Shift(d time.Duration) {
	tx.flag(SteppedKey, 0)
	for key, old := range maps.Clone(tx.state.records) {
		r := *old
		shift(reflect.ValueOf(&r).Elem(), d)
		tx.set(key, &r)
	}
}

// shift moves the times in v that are set. Readers may still hold what v points to, so that is copied first.
func shift(v reflect.Value, d time.Duration) {
	if v.IsZero() {
		return
	}
	shifted := func(old reflect.Value) reflect.Value {
		own := reflect.New(old.Type()).Elem()
		own.Set(old)
		shift(own, d)
		return own
	}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(v.Interface().(time.Time).Add(d)))
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() || (field.Anonymous && value.Kind() == reflect.Struct) {
				shift(value, d)
			}
		}
	case !holdsOthers(v.Type()) || !holdsOthers(v.Type().Elem()): // This spares the copying of bytes and text.
	case kind == reflect.Pointer:
		v.Set(shifted(v.Elem()).Addr())
	case kind == reflect.Map:
		own := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			own.SetMapIndex(key, shifted(value))
		}
		v.Set(own)
	default:
		if kind == reflect.Slice {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			shift(v.Index(i), d)
		}
	}
}

func holdsOthers(t reflect.Type) bool {
	return slices.Contains([]reflect.Kind{reflect.Struct, reflect.Pointer, reflect.Map, reflect.Slice, reflect.Array}, t.Kind())
}

// SteppedKey names the record that each Shift rewrites, which tells other replicas that the step has been dealt with.
const SteppedKey = "clock-stepped"
