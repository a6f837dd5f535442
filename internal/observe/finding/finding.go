// Package finding keeps the troubles that pvegate has noticed. Package findings is what notices them.
package finding

import (
	"fmt"
	"hash/crc32"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/record"
)

// Kind names a trouble. The set is fixed, so it can label a metric.
type Kind string

// The kinds of finding.
const (
	AgentSilent   Kind = "agent-silent"
	ExecFailing   Kind = "agent-exec-failing"
	GuestMissing  Kind = "guest-missing"
	Unconfigured  Kind = "never-configured"
	NeverStarted  Kind = "never-started"
	Unclaimed     Kind = "guest-unclaimed"
	ISOUpload     Kind = "iso-upload"
	IDBypassed    Kind = "id-taken"
	IDLost        Kind = "id-lost"
	SharedGuest   Kind = "guest-shared"
	OrphanedDisk  Kind = "orphaned-disk"
	SlowStorage   Kind = "slow-storage"
	FullStorage   Kind = "storage-full"
	LockedStorage Kind = "storage-locked"
	RangeLow      Kind = "range-low"
	RangeUnknown  Kind = "range-unknown"
	ParkedJobs    Kind = "jobs-parked"
	NotifyFailing Kind = "notify-failing"
	RulesDiffer   Kind = "rules-differ"
	CloneStuck    Kind = "clone-cannot-travel"
	HalfMade      Kind = "guest-left-over"
	NeedsPurge    Kind = "ha-needs-purge"
	StaleLock     Kind = "stale-lock"
)

// Kinds lists them all.
var Kinds = []Kind{
	AgentSilent, ExecFailing, GuestMissing, Unconfigured, NeverStarted, Unclaimed, ISOUpload,
	IDBypassed, OrphanedDisk, SlowStorage, RangeLow, RangeUnknown, FullStorage, LockedStorage,
	NotifyFailing, ParkedJobs, RulesDiffer, IDLost, SharedGuest, CloneStuck, HalfMade, NeedsPurge, StaleLock,
}

// The decisions about findings. Their Detail is the finding's ID.
const (
	Raised  event.Decision = "finding"
	Cleared event.Decision = "finding-cleared"
)

const (
	// Findings and suspicions each have these bounds. The second keeps one caller
	// from crowding out the others.
	maxFindings       = 300
	maxCallerFindings = 50
)

// Finding is a trouble that a person should hear of, in words.
type Finding struct {
	Kind Kind `json:"kind"`
	// Subject tells it from others of its kind: a VMID, a lane or a range.
	Subject string `json:"subject"`
	// Caller may see it without being an auditor.
	Caller string `json:"caller,omitempty"`
	VMID   int    `json:"vmid,omitempty"`
	Title  string `json:"title,omitempty"`
	Cause  string `json:"cause,omitempty"`
	Cure   string `json:"cure,omitempty"`
	// Background is about other callers' work, so it is for auditors only.
	Background string    `json:"background,omitempty"`
	Since      time.Time `json:"since"`
	// Suspected keeps it from view. If it has a Due, it is raised then unless cleared.
	Suspected bool      `json:"suspected,omitempty"`
	Due       time.Time `json:"due,omitzero"`
}

// Advice is a finding that is to be raised if Proxmox refuses a call with a text that matches IfRefusal.
type Advice struct {
	Finding
	IfRefusal *regexp.Regexp
}

// StuckClone is the subject of a CloneStuck finding. A caller's name may hold any character, so it goes in as a checksum.
func StuckClone(caller string, source int, node string) string {
	return fmt.Sprintf("%d/%s/%08x", source, node, crc32.ChecksumIEEE([]byte(caller)))
}

// ID names the finding of a kind about a subject.
func ID(kind Kind, subject string) string { return string(kind) + "/" + subject }

// GuestID names the finding of a kind about a guest.
func GuestID(kind Kind, vmid int) string { return ID(kind, strconv.Itoa(vmid)) }

// ID names the finding.
func (f *Finding) ID() string { return ID(f.Kind, f.Subject) }

// Dismissible reports whether it is about a past event, which may be put right
// out of pvegate's sight. Any other would only be found again.
func (f *Finding) Dismissible() bool {
	return !f.Suspected && slices.Contains([]Kind{Unconfigured, NeverStarted, Unclaimed, ISOUpload, IDBypassed, SharedGuest, OrphanedDisk, HalfMade}, f.Kind)
}

var stored = record.Define[Finding]("finding")

// Get returns a finding or a suspicion, or nil.
func Get(v core.View, id string) *Finding { return stored.Get(v.Records(), id) }

// All yields all findings and suspicions, in no order.
func All(v core.View) iter.Seq[*Finding] { return stored.Values(v.Records()) }

// Raise records a finding for d, or brings one up to date. Only a new one is
// reported, so it is logged once however many replicas find it.
func Raise(tx *core.Tx, f Finding, d time.Duration) {
	old := Get(tx.View, f.ID())
	isNew := old == nil || old.Suspected != f.Suspected
	if isNew && !hasRoomFor(tx.View, &f) {
		return
	}
	f.Since = tx.Now
	if !isNew {
		f.Since = old.Since
	}
	stored.PutFor(tx.Batch, f.ID(), f, d)
	if isNew && !f.Suspected {
		tx.Events.Add(Raised, f.Caller, f.VMID, f.ID())
	}
}

func hasRoomFor(v core.View, f *Finding) bool {
	all, own := 0, 0
	for other := range All(v) {
		if other.Suspected == f.Suspected {
			all++
			if other.Caller == f.Caller {
				own++
			}
		}
	}
	return all < maxFindings && own < maxCallerFindings
}

// Clear ends a finding or a suspicion.
func Clear(tx *core.Tx, id string) {
	f := Get(tx.View, id)
	if f == nil {
		return
	}
	stored.Remove(tx.Batch, id)
	if f.Kind == OrphanedDisk { // The disk has been dealt with, so its ID may be offered again.
		tx.IDs().ForgetVolume(f.VMID, func(volume string) bool { return strings.HasSuffix(f.Subject, "/"+volume) })
	}
	if !f.Suspected {
		tx.Events.Add(Cleared, f.Caller, f.VMID, id)
	}
}

// Quoted makes Proxmox's or a guest's text fit to stand in a finding.
func Quoted(text string) string { return `"` + job.Clip(strings.TrimSpace(text)) + `"` }
