package job

import (
	"regexp"
	"slices"
	"strings"
)

// The log is rewritten each time the job is saved, so its size is limited. Progress lines are dropped first, and
// pvegate's own lines are always kept.
const (
	maxProgressLines = 300
	maxLogLines      = 600
	maxLineBytes     = 400
)

func (j *Job) AddLines(lines []string) {
	log := slices.Clip(j.Log)
	for _, line := range lines {
		switch {
		case len(log) > maxLogLines, len(log) >= maxProgressLines && strings.Contains(line, "transferred "):
		case len(log) == maxLogLines:
			log = append(log, "pvegate: the rest of this log is in Proxmox's task "+j.Task())
		default:
			log = append(log, Clip(line))
		}
	}
	j.Log = log
}

// LogIsCut reports whether Proxmox has a better log, under the client's own task ID. It has not if the job's names a disk that was left.
func (j *Job) LogIsCut() bool {
	if len(j.Orphans) > 0 {
		return false
	}
	unread := j.Asked.Immediate && len(j.Log) == 0
	return (j.End.Thinned || unread || len(j.Log) >= maxProgressLines) && len(j.Tasks) == 1 && j.Tasks[0] == j.Reply.TaskID && j.At == 0
}

// Note adds a line of pvegate's own.
func (j *Job) Note(line string) { j.Log = append(slices.Clip(j.Log), "pvegate: "+Clip(line)) }

// secretsOfURL matches a URL's login and query. A download's log repeats its URL, and those parts may be what lets it in.
var secretsOfURL = regexp.MustCompile(`(://)(?:[^\s/]*@)?([^\s?]*)(?:\?[^\s']*)?`)

// Clip makes text from outside fit to be kept: it is bounded, and has no secret of a URL.
func Clip(line string) string {
	if strings.Contains(line, "://") {
		line = secretsOfURL.ReplaceAllString(line, "$1$2")
	}
	if len(line) <= maxLineBytes {
		return line
	}
	return strings.ToValidUTF8(line[:maxLineBytes], "") + "..."
}
