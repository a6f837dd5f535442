package tasklog

import (
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// moveLog is that of a clone of one disk, which may end by taking the lock again to free the original.
// A container's says nothing of that, which comes just after rsync's summary.
type moveLog struct{ cloneLog }

// Move reads the log of a disk's move.
func Move(j *job.Job, _ engine.Notes) engine.LogReader {
	return &moveLog{cloneLog{diskLog: diskLog{job: j}}}
}

func (l *moveLog) Read(line string) {
	l.cloneLog.Read(line)
	if strings.HasPrefix(line, "removing source volume ") || strings.HasPrefix(line, copied) {
		l.stage.Copying, l.stage.Allocating = false, true // So the turn lasts until the task ends, however long that takes.
	}
}

// Orphans names the original if the move succeeded, because the new disk is then the live one.
func (l *moveLog) Orphans(succeeded bool) []string {
	switch {
	case !succeeded:
		return l.leftOf(l.made)
	case l.owns(l.original):
		return l.leftOf([]string{l.original})
	}
	return l.leftOf(nil)
}
