package pve

import (
	"regexp"
	"slices"
	"strings"
)

// An error can repeat what its caller wrote, so these match a whole text wherever Proxmox's wording allows.
var (
	guestLocked      = regexp.MustCompile(`^(?:VM|CT) is locked \(([a-z-]{1,20})\)$`)
	migrationTimeout = regexp.MustCompile(`^(can't lock file '/var/lock/pve-manager/pve-migrate-\d+' - got timeout|Failed to obtain guest migration lock - replication running\?)$`)
	wrongPowerState  = regexp.MustCompile(`^((VM|CT) \d+ not running|VM \d+ is running - destroy failed|unable to destroy CT \d+ - container is running|` +
		`you can't convert a (VM|CT) to template if (the )?(VM|CT) is running|cannot move volumes of a running container)$`)
	workerNotStarted = regexp.MustCompile(`^(got no worker upid|got strange worker upid|starting worker failed|unable to fork worker)`)
	configIsReadOnly = regexp.MustCompile(`^unable to open file '/etc/pve/nodes/[\w.-]+/[\w-]+/\d+\.conf\.tmp\.\d+' - Permission denied$`)
	lockNeedsQuorum  = regexp.MustCompile(`cfs-lock 'storage-[\w.-]+' error: no quorum!$`)
	saysFull         = regexp.MustCompile(`No space left on device|Disk quota exceeded|not enough free space|[iI]nsufficient free space|out of space|free space in thin pool \S+ reached threshold`)
)

// WrongPlace matches the refusals of a clone that Proxmox cannot take to its node or storage.
var WrongPlace = regexp.MustCompile(`^can't clone (VM|CT) to node |^can't clone to non-shared storage |^storage '\S+' is not available on node `)

// LockWord returns the "lock" of a guest's config for which a call was refused, or "".
func LockWord(text string) string { return firstGroup(guestLocked, text) }

// EndsByItself reports whether a task may remove this "lock". None ends a hibernation or a mount.
func EndsByItself(word string) bool { return word != "suspended" && word != "mounted" }

// MigrationTimeout reports that a call gave up on the lock that migration and replication hold.
func MigrationTimeout(text string) bool { return migrationTimeout.MatchString(text) }

// WrongPowerState reports that a call was refused because its guest runs, or does not.
func WrongPowerState(text string) bool { return wrongPowerState.MatchString(text) }

// WorkerNotStarted reports that Proxmox failed to start a task, which a busy node now and then does.
func WorkerNotStarted(text string) bool { return workerNotStarted.MatchString(text) }

// RefusedForQuorum reports the check with which a clone, create, start or migration begins.
func RefusedForQuorum(text string) bool { return text == "cluster not ready - no quorum?" }

// ConfigIsReadOnly reports a write to a guest's config that failed, as all do without quorum.
func ConfigIsReadOnly(text string) bool { return configIsReadOnly.MatchString(text) }

// LockNeedsQuorum reports that a shared storage's lock could not be had for want of quorum.
func LockNeedsQuorum(text string) bool { return lockNeedsQuorum.MatchString(text) }

// IsClusterLock reports whether an error is about a shared storage's lock, and not a node's.
func IsClusterLock(text string) bool { return strings.Contains(text, "cfs-lock 'storage-") }

// SaysFull reports whether an error, or a line of a log, says that a storage has no room.
func SaysFull(text string) bool { return saysFull.MatchString(text) }

// LocksItsGuest reports whether a task of this type can have its guest locked. A console does not.
func LocksItsGuest(taskType string) bool {
	return !strings.HasSuffix(taskType, "proxy") && !strings.HasSuffix(taskType, "shell")
}

var powerTask = regexp.MustCompile(`^(qm|vz)(start|stop|shutdown|reboot|suspend|resume|rollback)$`)

// ChangesPower reports whether a task of this type starts or stops its guest.
func ChangesPower(taskType string) bool { return powerTask.MatchString(taskType) }

// lockedBy lists the tasks that write each "lock" into the config of a guest which their ID does not name.
var lockedBy = map[string][]string{"backup": {"vzdump"}, "clone": {"qmclone"}, "create": {"vzclone"}}

// SetsLock reports whether a task of this type may be behind a guest's "lock".
func SetsLock(taskType, word string) bool { return slices.Contains(lockedBy[word], taskType) }
