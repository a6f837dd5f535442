package tasklog

import (
	"regexp"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var (
	createdDisk = regexp.MustCompile(`^\w+: successfully created disk '([^',]+)`)
	// unpacking matches the lines that come only when every disk has been allocated, and those of an
	// overwritten guest freed: a container's (API2/LXC.pm, LXC/Create.pm), then a VM's (QemuServer.pm).
	// "new volume ID is" will not do, as nothing says whether another disk follows.
	unpacking = regexp.MustCompile(`^(?:(?:checking|extracting) archive\b|Detected OCI archive$|restoring '.*' now\.\.$|` +
		`map '[\w-]+' to '|restore proxmox backup image: )`)
	// tinyCopy matches the progress of a copy that takes no time, such as that of the variables into a new EFI disk.
	tinyCopy = regexp.MustCompile(`^transferred .* of [\d.]+ KiB \(`)
	// converting matches the line before a restored template's disks are renamed, which takes the lock again.
	converting = regexp.MustCompile(`^Convert (?:restored container )?to template\.`)
)

// createLog follows a task that makes disks. An imported one is logged as in a clone.
// The turn ends for each import's copy, and for good after the last allocation.
type createLog struct {
	cloneLog
	// left counts down the disks that the task is known to make.
	left int
	// extracting means that the last line began to unpack an appliance's disk, which takes no lock.
	// restoring means that it named a restored disk, which is followed by the next or by the copy.
	extracting, restoring bool
}

// Create reads the log of a create, a restore or a config change.
func Create(j *job.Job, notes engine.Notes) engine.LogReader {
	return &createLog{cloneLog: cloneLog{diskLog: diskLog{job: j}}, left: notes.NewDisks}
}

// Stage counts on the disks that are left, since no line announces the allocation of one.
func (l *createLog) Stage() engine.Stage {
	stage := l.stage
	stage.Allocating = !stage.Copying && (stage.Allocating || l.restoring || (l.left > 0 && !l.extracting))
	stage.MoreDisks = stage.Copying && l.left > 1
	return stage
}

func (l *createLog) Read(line string) {
	l.extracting, l.restoring = strings.HasPrefix(line, "extracting "), strings.HasPrefix(line, "new volume ID is ")
	m := createdDisk.FindStringSubmatch(line)
	if m != nil {
		l.noteMade(m[1])
	}
	switch {
	case m != nil, strings.HasPrefix(line, formatting):
		l.left--
		l.stage, l.original, l.tiny = engine.Stage{Disks: l.stage.Disks, Copying: l.left == 0}, "", false
		if m == nil { // Nothing else counts a container's volumes.
			l.stage.Disks++
		}
	case unpacking.MatchString(line):
		l.stage.Copying = true
		if l.job.Asked.GuestType == pve.LXC { // Subvolumes are not formatted, and so have not been counted.
			l.stage.Disks, l.left = max(l.stage.Disks+max(l.left, 0), 1), 0
		}
	case converting.MatchString(line):
		l.stage.Copying = false
	case tinyCopy.MatchString(line): // The next allocation follows at once, so the turn goes on.
	default:
		l.cloneLog.Read(line)
	}
}
