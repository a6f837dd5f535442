package tasklog

import (
	"regexp"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
)

var keptDisk = regexp.MustCompile(`^(?:WARN: )?(?:Could not remove disk '([^']+)', check manually|failed to delete (?:mountpoint )?volume '?([^' ]+?)'?):? `)

// destroyLog finds the warning with which Proxmox gives up on a disk. The task
// ends just after it has freed the last, so the turn lasts until then.
type destroyLog struct {
	diskLog
	kept []string
}

// Destroy reads a destroy's log.
func Destroy(j *job.Job, _ engine.Notes) engine.LogReader {
	return &destroyLog{diskLog: diskLog{job: j}}
}

func (l *destroyLog) Read(line string) {
	if m := keptDisk.FindStringSubmatch(line); m != nil && l.owns(m[1]+m[2]) {
		note(&l.kept, Orphan(m[1]+m[2]))
	}
}

// Orphans names no disk of a guest that is still there.
func (l *destroyLog) Orphans(succeeded bool) []string {
	if !succeeded {
		return nil
	}
	return l.kept
}
