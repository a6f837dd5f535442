package store

import (
	"errors"
	"fmt"
	"time"
)

const (
	// format is the version of the layout in both stores.
	format = 1
	// logLength is how many commits a store remembers. A mirror that is further behind is replaced.
	logLength = 4096
	// trimSlack is how many more archived records a commit may forget than it adds,
	// so that a backlog shrinks and no single commit pays for it.
	trimSlack = 64
	// waitLimit is the longest that Wait blocks.
	waitLimit = time.Second
	maxKeyLen = 4096
)

// ErrTooOld answers a commit whose base has left the log: it may be the repeat of one that was applied.
var ErrTooOld = errors.New("the commit's base is older than the store remembers, so its outcome is unknown")

func newerFormat(found string) error {
	return fmt.Errorf("its format is version %s and this pvegate reads version %d: run a newer pvegate", found, format)
}

func (c Commit) version() Version { return Version{Rev: c.Base.Rev + 1, Stamp: c.Stamp} }

func (c Commit) validate() error {
	if c.Stamp == "" {
		return errors.New("a commit needs a stamp")
	}
	for _, records := range [][]Record{c.Live, c.Archive} {
		for _, r := range records {
			if r.Key == "" || len(r.Key) > maxKeyLen {
				return fmt.Errorf("a record's key must have 1 to %d bytes, not %d", maxKeyLen, len(r.Key))
			}
		}
	}
	return nil
}
