package pve

import (
	"regexp"
	"strconv"
	"strings"
)

// A storage's lock is a file on a node, or a directory in the cluster's file system.
const storageTimeout = `(?:can't lock file '/var/lock/pve-manager/pve-storage-([\w.-]+)' - got timeout|` +
	`cfs-lock 'storage-([\w.-]+)' error: got lock request timeout)`

var (
	saysStorageTimeout = regexp.MustCompile(storageTimeout)
	isStorageTimeout   = regexp.MustCompile(`^` + storageTimeout + `$`)
	guestTimeout       = regexp.MustCompile(`^can't lock file '(?:/var/lock/qemu-server/lock-(\d+)\.conf|/run/lock/lxc/pve-config-(\d+)\.lock)' - got timeout$`)
	idInUse            = regexp.MustCompile(`config file already exists|(VM|CT) \d+ already exists|atomic file '[^']*/\d+\.conf' failed: File exists`)
	transferred        = regexp.MustCompile(`^(?:[\w-]+: )?transferred .{1,60} \((\d{1,3}(?:\.\d{1,2})?)%\)`)
)

// firstGroup returns what a pattern with alternative groups has captured, or "".
func firstGroup(pattern *regexp.Regexp, text string) string {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return strings.Join(m[1:], "")
	}
	return ""
}

// Succeeded reports whether an exit status means that the task did its work.
func Succeeded(exit string) bool { return exit == "OK" || strings.HasPrefix(exit, "WARNINGS: ") }

// StorageTimeout returns the storage on whose lock a call or task timed out, or "".
func StorageTimeout(text string) string { return firstGroup(saysStorageTimeout, text) }

// CleanUpTimeout is StorageTimeout for a line of a log. A timeout that has a line to
// itself, and is not the task's last word, comes from freeing a disk.
func CleanUpTimeout(line string) string { return firstGroup(isStorageTimeout, line) }

// GuestTimeout returns the guest whose lock file a call gave up on before it began, or 0.
func GuestTimeout(text string) int {
	vmid, _ := ParseVMID(firstGroup(guestTimeout, text))
	return vmid
}

// Transferred reads a line of a copy's progress.
func Transferred(line string) (percent float64, ok bool) {
	percent, err := strconv.ParseFloat(firstGroup(transferred, line), 64)
	return min(percent, 100), err == nil
}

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
