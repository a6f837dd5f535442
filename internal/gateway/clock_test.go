package gateway

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/record"
)

// fillTimes sets every time that v can hold, and gives each pointer, slice and map one element for that.
// It reports whether there was one. Within has the types that v lies in, as a type may contain itself.
func fillTimes(t *testing.T, v reflect.Value, at time.Time, path string, within ...reflect.Type) (found bool) {
	if slices.Contains(within, v.Type()) {
		return false
	}
	within = append(within, v.Type())
	own := reflect.New(v.Type()).Elem()
	switch kind := v.Kind(); {
	case v.Type().ConvertibleTo(reflect.TypeFor[time.Time]()):
		own.Set(reflect.ValueOf(at).Convert(v.Type()))
		found = true
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			found = fillTimes(t, value, at, path+"."+field.Name, within...) || found
		}
		return found
	case kind == reflect.Pointer:
		own.Set(reflect.New(v.Type().Elem()))
		found = fillTimes(t, own.Elem(), at, path, within...)
	case kind == reflect.Slice, kind == reflect.Array:
		if kind == reflect.Slice {
			own.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		found = fillTimes(t, own.Index(0), at, path, within...)
	case kind == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		found = fillTimes(t, key, at, path, within...)
		found = fillTimes(t, value, at, path, within...) || found
		own.Set(reflect.MakeMap(v.Type()))
		own.SetMapIndex(key, value)
	case kind == reflect.Interface:
		require.Fail(t, "Shift cannot know what is in "+path)
	}
	if found {
		require.True(t, v.CanSet(), "Shift cannot reach the time in %s: export the field", path)
		v.Set(own)
	}
	return found
}

// This package imports every one that defines a family of records.
func TestAStepOfTheClockMovesEveryTimeThatARecordCanHold(t *testing.T) {
	t.Parallel()
	const step = 36 * time.Hour
	start, withTimes := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), 0
	for family := range record.Families() {
		recordAt := func(at time.Time) *record.Record {
			r := &record.Record{Written: at, Value: record.Blank(family)}
			if fillTimes(t, reflect.ValueOf(r.Value).Elem(), at, family) {
				withTimes++
			}
			return r
		}
		set, stored := record.NewSet(), recordAt(start)
		set.Put(family, stored)
		record.View{Set: set, Now: start}.Begin().Shift(step)
		require.Equal(t, recordAt(start.Add(step)), set.Record(family), "%s: times that are not set must stay so", family)
		require.Equal(t, recordAt(start), stored, "%s: a reader may still hold the old record", family)
	}
	require.Positive(t, withTimes)
}
