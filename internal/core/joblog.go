package core

import (
	"slices"
	"strings"
)

// A job's log is rewritten with the job, so it is bounded. Progress lines give
// way first, and pvegate's own lines never do.
const (
	maxProgressLines = 300
	maxLogLines      = 600
	maxLineBytes     = 400
)

func (j *Job) addLines(lines []string) {
	log := slices.Clip(j.Log)
	for _, line := range lines {
		switch {
		case len(log) > maxLogLines, len(log) >= maxProgressLines && strings.Contains(line, "transferred "):
		case len(log) == maxLogLines:
			log = append(log, "pvegate: the rest of this log is in Proxmox's task "+j.Task())
		default:
			log = append(log, clip(line))
		}
	}
	j.Log = log
}

// LogIsCut reports whether Proxmox has more of the log, under the client's own task ID.
func (j *Job) LogIsCut() bool {
	return (j.Thinned || (j.Immediate && len(j.Log) == 0) || len(j.Log) >= maxProgressLines) && len(j.Tasks) == 1 && j.Tasks[0] == j.TaskID
}

// note adds a line of pvegate's own.
func (j *Job) note(line string) { j.Log = append(slices.Clip(j.Log), "pvegate: "+clip(line)) }

func clip(line string) string {
	if len(line) <= maxLineBytes {
		return line
	}
	return strings.ToValidUTF8(line[:maxLineBytes], "") + "..."
}
