package tasklog

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

var (
	cloneOfDrive = regexp.MustCompile(`^create (?:full|linked) clone of drive (\w*) ?\((.*)\)$`)
	cloneTarget  = regexp.MustCompile(`^creating a clone of \w+ \d+ with ID (\d+)`)
	targetVolume = regexp.MustCompile(`^allocated target volume '(.*)'$`)
)

// formatting begins what mkfs prints for a container's new volume, and copied what rsync prints once it has filled it.
const formatting, copied = "Creating filesystem with ", "Number of files: "

// cloneLog follows a clone from disk to disk. Proxmox takes the storage's lock
// at "create full clone of drive", and has let go by the line that names the new
// volume or, before spring 2026, by the first line of progress.
//
// A container's volume is formatted once the lock is free (LXC.pm, alloc_disk). A ZFS or
// Btrfs subvolume is not, so there the log shows nothing until the copy has ended.
type cloneLog struct {
	diskLog
	// original is the volume that is being copied.
	original string
	// tiny means that this disk takes no time to copy. The next allocation follows at once, so the turn goes on.
	tiny bool
	// disks is how many the task clones in all, or 0 if no other follows the first.
	disks int
}

// Clone reads a clone's log. It assumes that more disks follow if the caller could not read how many the source has.
func Clone(j *job.Job, notes engine.Notes) engine.LogReader {
	return &cloneLog{diskLog: diskLog{job: j}, disks: cmp.Or(notes.NewDisks, math.MaxInt)}
}

func (l *cloneLog) Read(line string) {
	if m := cloneOfDrive.FindStringSubmatch(line); m != nil {
		l.original, l.tiny = m[2], pve.IsCloudInit(m[2]) || m[1] == "efidisk0" || m[1] == "tpmstate0"
		l.stage = engine.Stage{Disks: l.stage.Disks + 1, Allocating: true}
	} else if strings.HasPrefix(line, "creating a clone of VM ") && l.stage.Disks == 0 {
		l.stage.Allocating = true // It first activates the source's volumes, which on a slow LVM can outlast a turn.
	} else if m := targetVolume.FindStringSubmatch(line); m != nil {
		l.noteMade(m[1])
		l.copying(0)
	} else if percent, ok := pve.Transferred(line); ok {
		l.copying(percent)
	} else if strings.HasPrefix(line, formatting) {
		l.stage = engine.Stage{Disks: l.stage.Disks + 1, Copying: true}
	} else if strings.HasPrefix(line, copied) {
		l.stage.Copying = true
	} else if strings.HasPrefix(line, "create full clone of mountpoint ") {
		l.stage.Copying = false
	} else {
		l.noteTimeout(line)
	}
}

func (l *cloneLog) copying(percent float64) {
	l.stage.Percent = percent
	if !l.tiny {
		l.stage.Allocating, l.stage.MoreDisks = false, l.stage.Disks < l.disks
		// An import from a path names no original, so it is like no other job's.
		l.stage.Copying, l.stage.Source = true, cmp.Or(l.original, l.job.ID)
	}
}

// CloneTarget returns the ID that a clone's log says it is making. Releases before spring 2026 do not say.
func CloneTarget(log []string) (vmid int, says bool) {
	at := slices.IndexFunc(log, cloneTarget.MatchString)
	if at < 0 {
		return 0, false
	}
	vmid, _ = pve.ParseVMID(cloneTarget.FindStringSubmatch(log[at])[1])
	return vmid, true
}
