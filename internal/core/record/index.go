package record

import (
	"slices"
	"time"
)

// These keep an index up to date. Each adds an entry if sign is +1, and removes it if sign is -1.

// Link sets an entry. It removes one only if that is still this value's, since two records can share a key.
func Link[K, V comparable](index map[K]V, key K, value V, sign int) {
	if sign > 0 {
		index[key] = value
	} else if index[key] == value {
		delete(index, key)
	}
}

// List keeps a list for each key.
func List[K, V comparable](index map[K][]V, key K, value V, sign int) {
	if sign > 0 {
		index[key] = append(index[key], value)
		return
	}
	index[key] = slices.DeleteFunc(index[key], func(v V) bool { return v == value })
	if len(index[key]) == 0 {
		delete(index, key)
	}
}

// Count keeps a number for each key.
func Count[K comparable](index map[K]int, key K, sign int) {
	index[key] += sign
	if index[key] == 0 {
		delete(index, key)
	}
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Earlier returns the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
