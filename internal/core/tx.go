package core

import (
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/locks"
	"github.com/pvegate/pvegate/internal/core/record"
)

// Tx is a batch of decisions that one replica makes at one moment. Each decision sees those before it.
type Tx struct {
	View
	// Replica names the process that is deciding.
	Replica string
	// Batch is for a package that keeps a family of records of its own.
	Batch *record.Tx
	// Events are stored with the batch, for the log, the metrics and the findings to read afterwards.
	Events event.List

	past []Change
}

// Change is a new value for a key. A nil Record removes it.
type Change struct {
	Key    string
	Record *record.Record
	// Before is the key's previous record.
	Before *record.Record
	// Past is set instead for an entry that goes only into the archive.
	Past *job.Job
}

// Begin starts a batch on the view's state.
func (v View) Begin(replica string) *Tx {
	return &Tx{View: v, Replica: replica, Batch: v.Records().Begin()}
}

// IDs makes decisions about VMIDs.
func (tx *Tx) IDs() *ids.Tx {
	return &ids.Tx{View: tx.View.IDs(), Batch: tx.Batch, Events: &tx.Events}
}

// Locks sets and lifts obstacles.
func (tx *Tx) Locks() *locks.Tx { return &locks.Tx{View: tx.View.Locks(), Batch: tx.Batch} }

// Finish returns the batch's changes, with its events as one more record, and rolls the in-memory state back.
// commit names the events' record, and so decides their order.
func (tx *Tx) Finish(commit string) (changes []Change) {
	tx.storeEvents(commit)
	tx.Batch.Finish(func(key string, before, after *record.Record) {
		changes = append(changes, Change{Key: key, Record: after, Before: before})
	})
	return append(changes, tx.past...)
}

func (tx *Tx) save(j job.Job) *job.Job { return jobs.Put(tx.Batch, j.ID, j) }
