package core

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pvegate/pvegate/internal/core/pace"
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

func TestAStepOfTheClockMovesEveryTimeThatARecordCanHold(t *testing.T) {
	t.Parallel()
	const key, step = "any", 36 * time.Hour
	for field := range reflect.TypeFor[Record]().Fields() {
		w := newWorld()
		start := w.now.Add(time.Hour)
		recordAt := func(at time.Time) (r *Record, hasTimes bool) {
			r = &Record{Written: at}
			return r, fillTimes(t, reflect.ValueOf(r).Elem().FieldByIndex(field.Index), at, field.Name)
		}
		stored, hasTimes := recordAt(start)
		if !hasTimes {
			continue
		}
		tx := w.view().Begin("a")
		tx.set(key, stored)
		tx.Shift(step)
		moved, _ := recordAt(start.Add(step))
		untouched, _ := recordAt(start)
		t.Run(field.Name, func(t *testing.T) {
			require.Equal(t, moved, tx.get(key))
			require.Equal(t, untouched, stored, "a reader may still hold the old record")
		})
	}
}

func TestAStepOfTheClockLeavesTimesThatAreNotSet(t *testing.T) {
	t.Parallel()
	w := newWorld()
	w.commit("a", func(tx *Tx) { tx.put("any", Record{Flow: &pace.Flow{Counted: tx.Now}}) })
	w.commit("a", func(tx *Tx) { tx.Shift(time.Hour) })
	require.Zero(t, w.view().get("any").Expires)
	require.Zero(t, w.view().get("any").Flow.RampEnds)
}
