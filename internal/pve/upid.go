package pve

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// issuedPID marks the task IDs that pvegate issues. Linux stops at 2^22, and
// some clients parse the number as a signed 32-bit one.
const issuedPID = 1 << 30

// UPID is a task ID.
type UPID struct {
	Node               string
	PID, PStart, Start int64
	Type, ID, Caller   string
}

var upidPattern = regexp.MustCompile(
	`^UPID:([a-zA-Z0-9-]+):([0-9A-Fa-f]{8}):([0-9A-Fa-f]{8,9}):([0-9A-Fa-f]{8}):([^:\s/]+):([^:\s/]*):([^:\s/]+):$`)

// ParseUPID reports false for anything but a well-formed task ID.
func ParseUPID(s string) (UPID, bool) {
	m := upidPattern.FindStringSubmatch(s)
	if m == nil || !ValidNode(m[1]) {
		return UPID{}, false
	}
	hex := func(s string) int64 {
		n, _ := strconv.ParseInt(s, 16, 64) // The pattern has checked it.
		return n
	}
	return UPID{Node: m[1], PID: hex(m[2]), PStart: hex(m[3]), Start: hex(m[4]), Type: m[5], ID: m[6], Caller: m[7]}, true
}

// IssueUPID makes a task ID that no real task can have, from a number of 48 bits.
func IssueUPID(node, taskType, id, caller string, number uint64, now time.Time) UPID {
	const half = 1<<24 - 1
	return UPID{
		Node: node, PID: issuedPID | int64(number>>24&half), PStart: int64(number & half), Start: now.Unix(),
		Type: taskType, ID: id, Caller: caller,
	}
}

// Like reports whether two tasks are of one type, about one thing, and one caller's.
func (u UPID) Like(other UPID) bool {
	return u.Type == other.Type && u.ID == other.ID && u.Caller == other.Caller
}

// haRequests has, by the type of a task, the one that Proxmox runs in its place for a guest under HA.
var haRequests = map[string]string{
	"qmstart": "hastart", "qmstop": "hastop", "qmshutdown": "hastop", "qmigrate": "hamigrate",
	"vzstart": "hastart", "vzstop": "hastop", "vzshutdown": "hastop", "vzmigrate": "hamigrate",
}

// UnderHA returns the task as it would be for a guest under HA. It reports false if that makes no difference.
func (u UPID) UnderHA() (UPID, bool) {
	u.Type = haRequests[u.Type]
	return u, u.Type != ""
}

// AsksHA reports whether the task only files a request with the HA manager, which does the work later.
func (u UPID) AsksHA() bool {
	return u.Type == "hastart" || u.Type == "hastop" || u.Type == "hamigrate"
}

// Issued reports whether pvegate, not Proxmox, made this ID.
func (u UPID) Issued() bool { return u.PID >= issuedPID }

func (u UPID) String() string {
	return fmt.Sprintf("UPID:%s:%08X:%08X:%08X:%s:%s:%s:", u.Node, u.PID, u.PStart, u.Start, u.Type, u.ID, u.Caller)
}
