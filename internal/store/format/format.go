// Package format is how records are spelt in the store. A record's value is the JSON of its family's type,
// which the package that defines the family gives in its field tags.
package format

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core/record"
)

// Version is that of the spelling.
//
// Replicas of two releases with one version share a store during an upgrade, and each rewrites records with
// only the fields that it knows. So within a version a field keeps its name and meaning, and one that is
// added must be safe to lose. Any other change takes a new version, and a step in package migrate.
const Version = 2

type stored struct {
	Format  int       `json:"format"`
	Written time.Time `json:"written"`
	Expires time.Time `json:"expires,omitzero"`
	Value   any       `json:"value"`
}

// Encode returns a record's stored form.
func Encode(r *record.Record) ([]byte, error) {
	return json.Marshal(stored{Version, r.Written, r.Expires, r.Value})
}

// Decode reads a record's stored form. Its error is one line for the operator.
func Decode(key string, value []byte) (*record.Record, error) {
	blank := record.Blank(key)
	s := stored{Value: blank}
	err := json.Unmarshal(value, &s)
	if s.Format > Version {
		return nil, fmt.Errorf("record %q has format %d and this pvegate reads up to %d: run a newer pvegate", key, s.Format, Version)
	}
	if s.Format > 0 && s.Format < Version { // A failover can bring back the store as it was before an upgrade.
		return nil, fmt.Errorf("record %q has the older format %d: stop every replica and start them again, which converts it", key, s.Format)
	}
	if err == nil && s.Format != Version {
		err = errors.New("it names no format")
	}
	if err != nil {
		return nil, fmt.Errorf("record %q is damaged (%w): restore the store from a backup, or start with an empty one", key, err)
	}
	return &record.Record{Written: s.Written, Expires: s.Expires, Value: blank}, nil
}
