package core

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// FindingKind names a trouble. The set is fixed, so it can label a metric.
type FindingKind string

// The kinds of finding.
const (
	AgentSilent   FindingKind = "agent-silent"
	ExecFailing   FindingKind = "agent-exec-failing"
	GuestMissing  FindingKind = "guest-missing"
	Unconfigured  FindingKind = "never-configured"
	NeverStarted  FindingKind = "never-started"
	Unclaimed     FindingKind = "guest-unclaimed"
	ISOUpload     FindingKind = "iso-upload"
	IDBypassed    FindingKind = "id-taken"
	IDLost        FindingKind = "id-lost"
	SharedGuest   FindingKind = "guest-shared"
	OrphanedDisk  FindingKind = "orphaned-disk"
	SlowStorage   FindingKind = "slow-storage"
	FullStorage   FindingKind = "storage-full"
	LockedStorage FindingKind = "storage-locked"
	RangeLow      FindingKind = "range-low"
	RangeUnknown  FindingKind = "range-unknown"
	ParkedJobs    FindingKind = "jobs-parked"
	NotifyFailing FindingKind = "notify-failing"
	RulesDiffer   FindingKind = "rules-differ"
)

// FindingKinds lists them all.
var FindingKinds = []FindingKind{
	AgentSilent, ExecFailing, GuestMissing, Unconfigured, NeverStarted, Unclaimed, ISOUpload,
	IDBypassed, OrphanedDisk, SlowStorage, RangeLow, RangeUnknown, FullStorage, LockedStorage,
	NotifyFailing, ParkedJobs, RulesDiffer, IDLost, SharedGuest,
}

// The decisions about findings. Their Detail is the finding's ID.
const (
	FindingRaised  Decision = "finding"
	FindingCleared Decision = "finding-cleared"
)

const (
	findingPrefix = "finding/"
	// Findings and suspicions each have these bounds. The second keeps one caller
	// from crowding out the others.
	maxFindings       = 300
	maxCallerFindings = 50
)

// Finding is a trouble that a person should hear of, in words.
type Finding struct {
	Kind FindingKind `json:"kind"`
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

// FindingID names the finding of a kind about a subject.
func FindingID(kind FindingKind, subject string) string { return string(kind) + "/" + subject }

// GuestFindingID names the finding of a kind about a guest.
func GuestFindingID(kind FindingKind, vmid int) string { return FindingID(kind, strconv.Itoa(vmid)) }

// ID names the finding.
func (f *Finding) ID() string { return FindingID(f.Kind, f.Subject) }

// Dismissible reports whether it is about a past event, which may be put right
// out of pvegate's sight. Any other would only be found again.
func (f *Finding) Dismissible() bool {
	return !f.Suspected && slices.Contains([]FindingKind{Unconfigured, NeverStarted, Unclaimed, ISOUpload, IDBypassed, SharedGuest, OrphanedDisk}, f.Kind)
}

// Finding returns a finding or a suspicion, or nil.
func (v View) Finding(id string) *Finding { return v.get(findingPrefix + id).Finding }

// Findings yields all findings and suspicions, in no order.
func (v View) Findings() iter.Seq[*Finding] {
	return func(yield func(*Finding) bool) {
		for _, r := range v.state.findings {
			if !r.expired(v.Now) && !yield(r.Finding) {
				return
			}
		}
	}
}

// Raise records a finding for d, or brings one up to date. Only a new one is
// reported, so it is logged once however many replicas find it.
func (tx *Tx) Raise(f Finding, d time.Duration) {
	old := tx.Finding(f.ID())
	isNew := old == nil || old.Suspected != f.Suspected
	if isNew && !tx.hasRoomFor(&f) {
		return
	}
	if f.Since = tx.Now; !isNew {
		f.Since = old.Since
	}
	tx.put(findingPrefix+f.ID(), Record{Finding: &f, Expires: tx.Now.Add(d)})
	if isNew && !f.Suspected {
		tx.report(FindingRaised, f.Caller, f.VMID, f.ID())
	}
}

func (v View) hasRoomFor(f *Finding) bool {
	all, own := 0, 0
	for other := range v.Findings() {
		if other.Suspected == f.Suspected {
			if all++; other.Caller == f.Caller {
				own++
			}
		}
	}
	return all < maxFindings && own < maxCallerFindings
}

// Clear ends a finding or a suspicion.
func (tx *Tx) Clear(id string) {
	f := tx.Finding(id)
	if f == nil {
		return
	}
	tx.remove(findingPrefix + id)
	if f.Kind == OrphanedDisk { // The disk has been dealt with, so its ID may be offered again.
		tx.liftWhere(f.VMID, func(h *Holder) bool { return h.Reason == OwnsVolume && strings.HasSuffix(f.Subject, "/"+h.Detail) })
	}
	if !f.Suspected {
		tx.report(FindingCleared, f.Caller, f.VMID, id)
	}
}

// Quoted makes Proxmox's or a guest's text fit to stand in a finding.
func Quoted(text string) string { return `"` + clip(strings.TrimSpace(text)) + `"` }
