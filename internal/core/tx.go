package core

import "time"

// Tx is a batch of decisions made by one replica at one moment. It writes
// straight into the state, so that each decision sees the last. Finish takes the
// writes back out, so that others see them only once the store has them.
type Tx struct {
	View
	// Replica names the process that is deciding.
	Replica string

	before map[string]*Record
	events []Event
	past   []Change
}

// Change is a new value for a key. A nil Record deletes it.
type Change struct {
	Key    string
	Record *Record
	// Past is set instead for an entry that goes only into the archive.
	Past *Job
	// Archived means that an earlier commit has archived the record's job, as it still is.
	Archived bool
}

// Begin starts a batch on the view's state.
func (v View) Begin(replica string) *Tx {
	return &Tx{View: v, Replica: replica, before: map[string]*Record{}}
}

// Finish returns what the batch wrote, with its events as one more record, and
// puts the state back as it was. The commit's name orders those records.
func (tx *Tx) Finish(commit string) []Change {
	if len(tx.events) > 0 {
		tx.put(eventsPrefix+commit, Record{Report: &Report{Replica: tx.Replica, Events: tx.events}, Expires: tx.Now.Add(eventsFor)})
	}
	changes := make([]Change, 0, len(tx.before))
	for key, old := range tx.before {
		r := tx.state.records[key]
		changes = append(changes, Change{Key: key, Record: r, Archived: old != nil && r != nil && sameInArchive(old.Job, r.Job)})
		tx.state.Set(key, old)
	}
	return append(changes, tx.past...)
}

func (tx *Tx) put(key string, r Record) {
	r.Written = tx.Now
	if old := tx.state.records[key]; old != nil {
		// A failover can set the store's clock back.
		r.Written = later(tx.Now, old.Written.Add(time.Nanosecond))
	}
	tx.set(key, &r)
}

func (tx *Tx) remove(key string) {
	if tx.state.records[key] != nil {
		tx.set(key, nil)
	}
}

func (tx *Tx) set(key string, r *Record) {
	if _, written := tx.before[key]; !written {
		tx.before[key] = tx.state.records[key]
	}
	tx.state.Set(key, r)
}

// flag sets a flag that lasts for d, or until it is removed if d is zero.
func (tx *Tx) flag(key string, d time.Duration) {
	r := Record{Since: new(tx.Now)}
	if d > 0 {
		r.Expires = tx.Now.Add(d)
	}
	tx.put(key, r)
}

func (tx *Tx) save(j Job) *Job {
	tx.put(JobKey(j.ID), Record{Job: &j})
	return &j
}

func (tx *Tx) total(conflicts, retries int) {
	t := tx.Totals()
	tx.put(totalsKey, Record{Totals: &Totals{Conflicts: t.Conflicts + conflicts, Retries: t.Retries + retries}})
}

// Keep stores a sealed value under a name, or deletes it if nil.
func (tx *Tx) Keep(name string, sealed []byte) {
	if sealed == nil {
		tx.remove(sealedPrefix + name)
		return
	}
	tx.put(sealedPrefix+name, Record{Sealed: sealed})
}
