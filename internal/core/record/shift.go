package record

import (
	"reflect"
	"slices"
	"time"
)

// shiftedRecord returns a copy of a record with every time moved. It finds the times by reflection, so that none that is added is forgotten.
func shiftedRecord(r *Record, d time.Duration) *Record {
	moved := *r
	shift(reflect.ValueOf(&moved.Written).Elem(), d)
	shift(reflect.ValueOf(&moved.Expires).Elem(), d)
	value := reflect.New(reflect.TypeOf(r.Value)).Elem()
	value.Set(reflect.ValueOf(r.Value))
	shift(value, d)
	moved.Value = value.Interface()
	return &moved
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
