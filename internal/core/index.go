package core

import "slices"

// lockIndex lists things by lock, and knows that AnyStorage overlaps other storages.
type lockIndex[T comparable] struct {
	items map[Lock][]T
	// wide has the locks on AnyStorage, which are rare.
	wide map[Lock]bool
}

func newLockIndex[T comparable]() lockIndex[T] {
	return lockIndex[T]{map[Lock][]T{}, map[Lock]bool{}}
}

// set adds an item if sign is +1, and removes it if -1.
func (x lockIndex[T]) set(lock Lock, item T, sign int) {
	if list(x.items, lock, item, sign); lock.Storage == AnyStorage && (sign > 0 || x.items[lock] == nil) {
		link(x.wide, lock, true, sign)
	}
}

// overlapping returns the items of all locks that may be this one in Proxmox. The caller must not change the list.
func (x lockIndex[T]) overlapping(lock Lock) []T {
	items := slices.Clip(x.items[lock])
	add := func(other Lock) {
		if other != lock && lock.overlaps(other) {
			items = append(items, x.items[other]...)
		}
	}
	if lock.Storage == AnyStorage {
		for other := range x.items {
			add(other)
		}
	} else {
		for other := range x.wide {
			add(other)
		}
	}
	return items
}

// link removes an entry only if it is still this value's: two records can share a connection or a digest.
func link[K, V comparable](index map[K]V, key K, value V, sign int) {
	if sign > 0 {
		index[key] = value
	} else if index[key] == value {
		delete(index, key)
	}
}

func list[K, V comparable](index map[K][]V, key K, value V, sign int) {
	if sign > 0 {
		index[key] = append(index[key], value)
	} else if index[key] = slices.DeleteFunc(index[key], func(v V) bool { return v == value }); len(index[key]) == 0 {
		delete(index, key)
	}
}

func count[K comparable](index map[K]int, key K, sign int) {
	if index[key] += sign; index[key] == 0 {
		delete(index, key)
	}
}

// enlist keeps each list in order of arrival.
func enlist[K comparable](index map[K][]*Job, key K, j *Job, sign int) {
	jobs := index[key]
	at, _ := slices.BinarySearchFunc(jobs, j, byArrival)
	switch {
	case sign > 0:
		index[key] = slices.Insert(jobs, at, j)
	case len(jobs) == 1:
		delete(index, key)
	default:
		index[key] = slices.Delete(jobs, at, at+1)
	}
}
