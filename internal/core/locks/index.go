package locks

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// lockIndex lists things by lock, and knows that AnyStorage overlaps other storages.
type lockIndex[T comparable] struct {
	items map[job.Lock][]T
	// wide has the locks on AnyStorage, which are rare.
	wide map[job.Lock]bool
}

func newLockIndex[T comparable]() lockIndex[T] {
	return lockIndex[T]{map[job.Lock][]T{}, map[job.Lock]bool{}}
}

// set adds an item if sign is +1, and removes it if -1.
func (x lockIndex[T]) set(lock job.Lock, item T, sign int) {
	if record.List(x.items, lock, item, sign); lock.Storage == job.AnyStorage && (sign > 0 || x.items[lock] == nil) {
		record.Link(x.wide, lock, true, sign)
	}
}

// overlapping returns the items of all locks that may be this one in Proxmox. The caller must not change the list.
func (x lockIndex[T]) overlapping(lock job.Lock) []T {
	items := slices.Clip(x.items[lock])
	add := func(other job.Lock) {
		if other != lock && lock.Overlaps(other) {
			items = append(items, x.items[other]...)
		}
	}
	if lock.Storage == job.AnyStorage {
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

// enlist keeps each list in order of arrival.
func enlist[K comparable](index map[K][]*job.Job, key K, j *job.Job, sign int) {
	jobs := index[key]
	at, _ := slices.BinarySearchFunc(jobs, j, job.ByArrival)
	switch {
	case sign > 0:
		index[key] = slices.Insert(jobs, at, j)
	case len(jobs) == 1:
		delete(index, key)
	default:
		index[key] = slices.Delete(jobs, at, at+1)
	}
}
