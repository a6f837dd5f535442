package tasklog

import (
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

// snapshotLog frees the storage while the memory is saved.
type snapshotLog struct{ diskLog }

// Snapshot reads a snapshot's log.
func Snapshot(j *job.Job, _ engine.Notes) engine.LogReader { return &snapshotLog{diskLog{job: j}} }

func (l *snapshotLog) Read(line string) {
	if strings.HasPrefix(line, "saving VM state and RAM using storage ") {
		l.stage.Copying = true
	} else if strings.HasPrefix(line, "snapshotting '") {
		l.stage.Copying = l.stage.Copying && l.job.Step().Repeatable // If not, it has volume chains to lock.
	}
}
