// Package tasklog reads the logs of Proxmox's tasks, in one file for each kind. A log shows when the task has let go
// of a storage's lock, so that the next job can have its turn, and which disks it has left behind.
package tasklog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// MaxDisks bounds each list that is taken from a log. No guest has more disks worth naming.
const MaxDisks = 64

// diskLog is what the log readers of tasks that make or free disks have in common.
// People delete what it names, so it names only volumes that the job's own ID owns,
// and only storages that the job uses.
type diskLog struct {
	job   *job.Job
	stage engine.Stage
	// made lists the volumes that the task has made, and blocked the storages where it could not free one.
	made, blocked []string
}

func (l *diskLog) Stage() engine.Stage { return l.stage }

func (l *diskLog) owns(volume string) bool {
	owner, _ := pve.VolumeOwner(volume)
	return owner == l.job.Asked.VMID
}

func note(list *[]string, entry string) {
	if len(*list) < MaxDisks && !slices.Contains(*list, entry) {
		*list = append(*list, entry)
	}
}

func (l *diskLog) noteMade(volume string) {
	if l.owns(volume) {
		note(&l.made, volume)
	}
}

func (l *diskLog) noteTimeout(line string) {
	if storage := pve.CleanUpTimeout(line); pve.ValidStorage(storage) && l.job.MayUse(storage) {
		note(&l.blocked, storage)
	}
}

// Orphans names what the clean-up after a failure could not free.
func (l *diskLog) Orphans(succeeded bool) []string {
	if succeeded {
		return nil
	}
	return l.leftOf(l.made)
}

// leftOf names a disk for each blocked storage. The log gives only the storage, so
// a name is certain only if just one of the volumes that were to be freed is there.
func (l *diskLog) leftOf(volumes []string) []string {
	var left []string
	for _, storage := range l.blocked {
		there := slices.DeleteFunc(slices.Clone(volumes), func(v string) bool { return !strings.HasPrefix(v, storage+":") })
		if len(there) != 1 {
			there = []string{storage + ":?"}
		}
		left = append(left, Orphan(there[0]))
	}
	return left
}

var plainVolume = regexp.MustCompile(`^[\w.:@+/-]+$`)

// Orphan names a disk for people, who will paste the name into a shell. One whose
// name could mean anything there is known by its storage alone.
func Orphan(volume string) string {
	if storage, _, _ := strings.Cut(volume, ":"); !plainVolume.MatchString(volume) {
		return core.UnnamedDisk + storage
	}
	return volume
}
