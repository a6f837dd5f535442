package locks

import (
	"strconv"
	"time"

	"github.com/pvegate/pvegate/internal/core/record"
)

// A task that dies can leave a "lock" in its guest's config, which stays until a person removes it. The first
// write waits to see whether it goes. Later ones are refused at once, as they would be without pvegate.

// UnseenBackup is the Task of a guest that is locked for a backup, if its caller may not see others' tasks.
const UnseenBackup = "a backup"

// staleFor is how long a lock counts as stale after a write last met it.
const staleFor = 30 * time.Minute

// staleLocks has the word of each such lock, by guest.
var staleLocks = record.Define[string]("stale-lock")

// MayBeStale reports whether the obstacle is a lock in a config, and no task has been seen behind it.
func (o *Obstacle) MayBeStale() bool { return o.Word != "" && (o.Task == "" || o.Task == UnseenBackup) }

// IsStale reports whether this lock is known not to go by itself.
func (v View) IsStale(o Obstacle) bool {
	return staleLocks.Value(v.records, strconv.Itoa(o.Lock.Guest)) == o.Word
}

// NoteStaleLock records that a lock will not go by itself. The other writes that wait for it stop waiting.
func (tx *Tx) NoteStaleLock(o Obstacle) {
	staleLocks.PutFor(tx.Batch, strconv.Itoa(o.Lock.Guest), o.Word, staleFor)
	tx.Lift(&o)
}

// ForgetStaleLock is for a guest on which a write has succeeded.
func (tx *Tx) ForgetStaleLock(vmid int) {
	if name := strconv.Itoa(vmid); staleLocks.Has(tx.records, name) {
		staleLocks.Remove(tx.Batch, name)
	}
}
