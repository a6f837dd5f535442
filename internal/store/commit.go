package store

import (
	"crypto/rand"
	"fmt"
	"slices"
	"time"
)

// What all backends have in common.
const (
	// Format is the version of a backend's layout. A backend opens an older one too. Each commit sets
	// the version, and from then on an older pvegate can neither read the store nor write to it.
	Format = 2
	// LogLength is how many commits a backend remembers. A mirror that is further behind is replaced.
	LogLength = 4096
	// TrimSlack is how many more archived records a commit may forget than it adds, for their
	// age or number, so that a backlog shrinks and no single commit pays for it.
	TrimSlack = 64
	// MaxAgeStep is the most that the archive ages in one commit. It goes by a clock of its
	// own, which follows the store's at up to twice its speed, so that a step of the
	// store's clock does not make every record old at once.
	MaxAgeStep = time.Hour
	// WaitLimit is the longest that Wait blocks.
	WaitLimit = time.Second

	maxKeyLen   = 4096
	maxValueLen = 4 << 20
)

// NewerFormat is the error for a store that a later pvegate has written.
func NewerFormat(found string) error {
	return fmt.Errorf("its format is version %s and this pvegate reads version %d: run a newer pvegate", found, Format)
}

// NewStamp returns a Stamp for a commit.
func NewStamp() string { return rand.Text()[:12] }

// Version is the store's version once c is applied.
func (c Commit) Version() Version { return Version{Rev: c.Base.Rev + 1, Stamp: c.Stamp} }

// Validate returns ErrInvalid for a commit that no backend takes.
func (c Commit) Validate() error {
	if c.Stamp == "" {
		return fmt.Errorf("%w: a commit needs a stamp", ErrInvalid)
	}
	for _, r := range slices.Concat(c.Live, c.Archive) {
		if r.Key == "" || len(r.Key) > maxKeyLen {
			return fmt.Errorf("%w: a record's key must have 1 to %d bytes, not %d", ErrInvalid, maxKeyLen, len(r.Key))
		}
		if len(r.Value) > maxValueLen {
			return fmt.Errorf("%w: a record's value may have %d bytes, not %d", ErrInvalid, maxValueLen, len(r.Value))
		}
	}
	return nil
}
