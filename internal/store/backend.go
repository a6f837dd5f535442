// Package store keeps pvegate's records.
//
// The Ledger is a replica's way to them. It mirrors the live records in memory, runs
// each decision on that mirror, and commits what the decision wrote.
//
// A Backend, in package bolt or redis, applies commits atomically and knows nothing
// of what they mean. It has two parts. The live records are few. The archive holds
// finished work, is read on demand and forgets its oldest records.
package store

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrConflict means that another commit came first, or has its turn, and this one was not applied.
	ErrConflict = errors.New("the store has changed")
	// ErrRefused means that a commit has not been applied and never will be. A repeat
	// of a commit whose outcome was unknown does not get this error.
	ErrRefused = errors.New("the store takes no writes")
	// ErrInvalid means that no store could ever take this commit.
	ErrInvalid = errors.New("the store cannot hold this")
	// ErrTooOld answers a commit whose base has left the log: it may be the repeat of one that was applied.
	ErrTooOld = errors.New("the commit's base is older than the store remembers, so its outcome is unknown")
	// ErrNotFound means that the archive has no such record.
	ErrNotFound = errors.New("no such record")
)

// Version names the state after one commit. The zero Version is an empty store.
type Version struct {
	// Rev counts commits.
	Rev uint64
	// Stamp tells apart two commits with one Rev, which a store that lost writes produces.
	Stamp string
}

// Record is a key and its value. Among live records a nil Value is a deletion.
type Record struct {
	Key   string
	Value []byte
}

// Size is what a record counts for, in bytes.
func (r Record) Size() int { return len(r.Key) + len(r.Value) }

// Commit is a set of writes that are applied together or not at all.
type Commit struct {
	// Base is the version that the writes were decided on.
	Base Version
	// Stamp is a random word. The new version is {Base.Rev + 1, Stamp}.
	Stamp   string
	Live    []Record
	Archive []Record
	// KeepFor, if set, takes the place of the store's Retention.Age, which a reload may have outdated.
	KeepFor time.Duration
	// Turn asks a shared store, should this commit conflict, to keep other processes' commits
	// out until this one's next, and for at most so long. Those who ask are served in order.
	Turn time.Duration
	// KeepFormat leaves a shared store open to older replicas. See Format.
	KeepFormat bool
}

// Changes brings a mirror of the live records up to date.
type Changes struct {
	Version Version
	// Now is the store's clock, by which all leases go.
	Now time.Time
	// Live has the present value of every record that changed.
	Live []Record
	// Full says that Live is every record, and replaces the mirror.
	Full bool
	// Lost says that the version asked about is not in the store's past: the
	// store was emptied or rolled back. Full is then set too.
	Lost bool
}

// Retention bounds the archive, which forgets its oldest records first. A zero field sets no bound.
type Retention struct {
	Age     time.Duration
	Records int
	// Bytes bounds the sum of the records' sizes.
	Bytes int
}

// TurnGiver is a Backend that can give a turn, as described at Commit, before the commit has been tried.
type TurnGiver interface {
	// SinceInTurn is Since, and also asks for a turn.
	SinceInTurn(ctx context.Context, v Version, turn time.Duration) (Changes, error)
}

// Backend is where the records lie.
type Backend interface {
	// Since returns what changed after v. For the zero Version that is everything.
	Since(ctx context.Context, v Version) (Changes, error)
	// Commit applies c if the store is still at c.Base, and returns ErrConflict
	// if not. After any error but that, ErrRefused and ErrInvalid, the outcome is
	// unknown. Repeating a commit is safe: it is applied once at most. A commit
	// with no records is a write like any other, so it shows whether writes work.
	Commit(ctx context.Context, c Commit) error
	// Wait returns once the store may have moved past v, or after about a second.
	Wait(ctx context.Context, v Version) error
	// Archived returns one archived value, or ErrNotFound.
	Archived(ctx context.Context, key string) ([]byte, error)
	// ScanArchive visits archived records, newest first, until visit returns false.
	ScanArchive(ctx context.Context, visit func(Record) bool) error
	// Shared reports whether other processes may use the store at the same time.
	Shared() bool
	Close() error
}
