package pve

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	storageTimeout = regexp.MustCompile(
		`can't lock file '/var/lock/pve-manager/pve-storage-([^']+)' - got timeout|cfs-lock 'storage-([^']+)' error: got lock request timeout`)
	configTimeout = regexp.MustCompile(`^can't lock file '/var/lock/qemu-server/lock-\d+\.conf' - got timeout`)
	idInUse       = regexp.MustCompile(`config file already exists|(VM|CT) \d+ already exists|atomic file '[^']*/\d+\.conf' failed: File exists`)

	cloneOfDrive = regexp.MustCompile(`^create (?:full|linked) clone of drive (\w*) ?\((.*)\)`)
	transferred  = regexp.MustCompile(`(?:^|: )transferred .*\((\d+(?:\.\d+)?)%\)`)
	madeVolume   = regexp.MustCompile(`(?:^allocated target volume|successfully created disk) '([^',]+)`)
	keptVolume   = regexp.MustCompile(`Could not remove disk '([^']+)'|failed to delete (?:mountpoint )?volume '?([^' ]+?)'?:? `)
	cloneTarget  = regexp.MustCompile(`^creating a clone of \w+ \d+ with ID (\d+)`)
)

// Succeeded reports whether an exit status means that the task did its work.
func Succeeded(exit string) bool { return exit == "OK" || strings.HasPrefix(exit, "WARNINGS: ") }

// StorageTimeout reports whether an error is a timeout on a storage lock.
func StorageTimeout(text string) bool { return storageTimeout.MatchString(text) }

// ConfigTimeout reports whether a task gave up on a VM's lock before it began.
func ConfigTimeout(text string) bool { return configTimeout.MatchString(text) }

// WorkerNotStarted reports that Proxmox failed to start a task, which a busy node now and then does.
func WorkerNotStarted(text string) bool { return strings.HasPrefix(text, "got no worker upid") }

// IDInUse reports whether a clone or create failed because its ID was taken.
func IDInUse(text string) bool { return idInUse.MatchString(text) }

// LastLine is how a log ends, given the exit status.
func LastLine(exit string) string {
	if Succeeded(exit) {
		return "TASK " + exit
	}
	return "TASK ERROR: " + exit
}

// IsLastLine reports whether a line is one that LastLine makes.
func IsLastLine(line string) bool {
	return line == "TASK OK" || strings.HasPrefix(line, "TASK ERROR: ") || strings.HasPrefix(line, "TASK WARNINGS: ")
}

// CloneTarget returns the ID that a clone's log says it is making. Releases
// before spring 2026 do not say.
func CloneTarget(lines []string) (int, bool) {
	for _, line := range lines {
		if m := cloneTarget.FindStringSubmatch(line); m != nil {
			return ParseVMID(m[1])
		}
	}
	return 0, false
}

// Progress is what a task's log has shown so far.
type Progress struct {
	// Copying means that the task has let go of the storage lock, for now.
	Copying bool
	// Disks counts the disks that it has begun to allocate.
	Disks int
	// Percent is how far the present disk's copy has come.
	Percent float64
	// Orphans names the disks that a blocked clean-up left behind.
	Orphans []string

	tiny bool
	made []string
}

// Read takes in the next line of the log.
func (p *Progress) Read(line string) {
	if IsLastLine(line) {
		return
	}
	if m := cloneOfDrive.FindStringSubmatch(line); m != nil {
		// The next allocation follows a tiny disk at once, so the turn goes on.
		p.tiny = IsCloudInit(m[2]) || m[1] == "efidisk0" || m[1] == "tpmstate0"
		p.Copying, p.Percent = false, 0
		p.Disks++
	} else if m := transferred.FindStringSubmatch(line); m != nil {
		p.Percent, _ = strconv.ParseFloat(m[1], 64)
		p.Copying = !p.tiny
	} else if m := madeVolume.FindStringSubmatch(line); m != nil {
		p.made = append(p.made, m[1])
		p.Copying = p.Copying || (p.Disks > 0 && !p.tiny)
	} else if strings.HasPrefix(line, "removing source volume ") { // A move ends by taking the lock again.
		p.Copying = false
	} else if m := keptVolume.FindStringSubmatch(line); m != nil {
		p.Orphans = append(p.Orphans, m[1]+m[2])
	} else if m := storageTimeout.FindStringSubmatch(line); m != nil {
		// A timeout that is not the task's last word comes from freeing a disk.
		p.Orphans = append(p.Orphans, p.leftOn(m[1]+m[2]))
	}
}

// NewStepSince reports whether a copy has begun or ended since an earlier look.
func (p *Progress) NewStepSince(before Progress) bool {
	if !p.Copying {
		return before.Copying
	}
	return !before.Copying || p.Disks != before.Disks || (p.Percent >= 100) != (before.Percent >= 100)
}

// leftOn names the disk that a clean-up could not free. The log gives only its
// storage, so a name is certain only if the task made one disk there.
func (p *Progress) leftOn(storage string) string {
	var there []string
	for _, volume := range p.made {
		if strings.HasPrefix(volume, storage+":") {
			there = append(there, volume)
		}
	}
	if len(there) == 1 {
		return there[0]
	}
	return "a disk on " + storage
}
