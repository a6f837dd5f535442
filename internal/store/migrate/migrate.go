// Package migrate turns the records of an older format into today's. No other package knows an old spelling.
//
// Its functions are pure. Package upgrade applies them to a store's live records at start, and package
// backup to those of an old backup. The archive is not rewritten: an old entry is converted when it is read.
package migrate

import (
	"fmt"
	"time"

	"github.com/buger/jsonparser"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
	"github.com/pvegate/pvegate/internal/store/format"
)

// OldFormat is the one format that came before today's.
const OldFormat = 1

// IsOld reports whether a stored value, live or archived, has the old format.
func IsOld(value []byte) bool {
	found, _ := jsonparser.GetInt(value, "format")
	return found == OldFormat
}

// Unseal opens a value that was sealed for a place.
type Unseal func(place string, sealed []byte) ([]byte, error)

// Live returns a store's live records, by key, in today's format. Those that are not old are left as they are.
func Live(stored map[string][]byte, now time.Time, unseal Unseal) (map[string][]byte, error) {
	result, converted := map[string][]byte{}, map[string]*record.Record{}
	var unfinished []*job.Job
	firstRelease := false
	for key, value := range stored {
		if !IsOld(value) {
			result[key] = value
			continue
		}
		old, err := decode(value)
		if err != nil {
			return nil, fmt.Errorf("record %q is damaged (%w): restore the store from a backup, or start with an empty one", key, err)
		}
		key, r := old.convert(key, now)
		if r == nil {
			continue
		}
		converted[key] = r
		if j := core.JobIn(r); j != nil && !j.Finished() {
			unfinished = append(unfinished, j)
			firstRelease = firstRelease || (old.Job != nil && old.Job.Locks == nil)
		}
	}
	complete(unfinished, unseal)
	// The first release, whose jobs have no locks, left no sign of when it last ran. It wrote a queued
	// job once, so after a long wait the job's record looks as if the store had lain still.
	if firstRelease && converted[aliveKey] == nil {
		converted[aliveKey] = &record.Record{Written: now, Value: record.Flag{}}
	}

	for key, r := range converted {
		if result[key] != nil {
			continue
		}
		value, err := format.Encode(r)
		if err != nil {
			return nil, fmt.Errorf("record %q: %w", key, err)
		}
		result[key] = value
	}
	return result, nil
}

// Bait is an old record that expired long ago. Every old release removes such records once a second, whether
// or not it has work. So a replica that is alive shows itself, even if it holds no lease and answers no roll call.
const (
	BaitKey = "upgrade-probe"
	Bait    = `{"format":1,"written":"2001-01-01T00:00:00Z","expires":"2001-01-01T00:00:01Z","since":"2001-01-01T00:00:00Z"}`
)

// UnusedRedisKey is the last part of the name of a Redis key that only the old layout had.
const UnusedRedisKey = "counted"
