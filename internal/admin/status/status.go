// Package status describes what pvegate is doing, as far as one viewer may see.
// Its types are the JSON of the status API: add fields, and never rename one.
package status

import (
	"time"

	"github.com/pvegate/pvegate/internal/pve"
)

// Status is the answer of /pvegate/api/v1/status.
type Status struct {
	Version string `json:"version"`
	// Now is the store's clock, by which all other times go.
	Now       time.Time  `json:"now"`
	Viewer    Viewer     `json:"viewer"`
	Store     Store      `json:"store"`
	Upstreams []Upstream `json:"upstreams"`
	Draining  bool       `json:"draining"`
	// Watching means that the mode is watch.
	Watching bool `json:"watching"`
	// Drain is there during a drain, for a viewer who may audit or modify.
	Drain *Drain `json:"drain,omitempty"`
	// Stopping is there once this replica has been told to stop, while it finishes its work.
	Stopping *Stopping `json:"stopping,omitempty"`
	// Totals is there for an auditor.
	Totals *Totals `json:"totals,omitempty"`
	// Counts covers all that the viewer may see, where the lists may be cut short.
	Counts   Counts    `json:"counts"`
	Findings []Finding `json:"findings"`
	Lanes    []Lane    `json:"lanes"`
	// Jobs has the started jobs, then the queued ones in the order they would start.
	Jobs []Job `json:"jobs"`
	// Recent has finished jobs, newest first.
	Recent []Job  `json:"recent"`
	IDs    []Hold `json:"ids"`
}

// Viewer is who is asking, with its privileges on "/".
type Viewer struct {
	Name   string `json:"name"`
	Audit  bool   `json:"audit"`
	Modify bool   `json:"modify"`
}

// Operator is whoever holds the secret key. No Proxmox user has a name without a realm.
var Operator = Viewer{Name: "operator", Audit: true, Modify: true}

// Sees reports whether the viewer may know of something that belongs to owner.
func (v Viewer) Sees(owner string) bool { return v.Audit || v.owns(owner) }

// Changes reports whether the viewer may cancel, release or dismiss it.
func (v Viewer) Changes(owner string) bool { return v.Modify || v.owns(owner) }

func (v Viewer) owns(owner string) bool { return owner != "" && pve.Owns(v.Name, owner) }

// Store is the store's health. While it is down, the rest is the last state known.
type Store struct {
	// Kind is "embedded" or "redis".
	Kind    string `json:"kind"`
	Healthy bool   `json:"healthy"`
	Error   string `json:"error,omitempty"`
}

// Upstream is one Proxmox node as this replica finds it.
type Upstream struct {
	Node    string `json:"node,omitempty"`
	URL     string `json:"url,omitempty"`
	Healthy bool   `json:"healthy"`
	Error   string `json:"error,omitempty"`
	// NoQuorum means that it was lately seen without quorum. It may be healthy all the same.
	NoQuorum bool `json:"no_quorum,omitempty"`
}

// Drain counts what still needs pvegate.
type Drain struct {
	Jobs int `json:"jobs"`
	// Results counts the outcomes that a client has yet to read under a task ID of pvegate's.
	Results int  `json:"results"`
	Safe    bool `json:"safe"`
	// WaitsFor says in words whose work is left. It means nothing once the drain is safe.
	WaitsFor string `json:"waits_for"`
	// Unless says in words whose results nobody has come for. The drain no longer waits for those, but cannot know that their clients have gone.
	Unless string `json:"unless,omitempty"`
}

// Stopping says in words what a replica waits for before it stops, and by when it will stop regardless.
type Stopping struct {
	WaitsFor string    `json:"waits_for"`
	By       time.Time `json:"by"`
}

// Totals counts, since the store was made, what users have been spared.
type Totals struct {
	ConflictsPrevented int `json:"conflicts_prevented"`
	RetriesHidden      int `json:"retries_hidden"`
}

// Counts sums up the jobs and IDs.
type Counts struct {
	Running int `json:"running"`
	Backlog
	Reserved           int     `json:"reserved"`
	Withheld           int     `json:"withheld"`
	LongestWaitSeconds float64 `json:"longest_wait_seconds"`
}

// Backlog sums up some queued jobs.
type Backlog struct {
	Queued int `json:"queued"`
	// EmptyInSeconds is when the last of them is likely to start. It is absent if that cannot be told.
	EmptyInSeconds float64 `json:"empty_in_seconds,omitempty"`
}

// Finding is a trouble, with its cause and cure.
type Finding struct {
	ID          string    `json:"id"`
	Kind        string    `json:"kind"`
	Caller      string    `json:"caller,omitempty"`
	VMID        int       `json:"vmid,omitempty"`
	Title       string    `json:"title"`
	Cause       string    `json:"cause"`
	Cure        string    `json:"cure"`
	Since       time.Time `json:"since"`
	Dismissible bool      `json:"dismissible"`
	// Abandoned means that the trouble is a guest which was made, and which its client has left unfinished.
	Abandoned bool `json:"abandoned,omitempty"`
}

// Lane is one of Proxmox's locks.
type Lane struct {
	Name string `json:"name"`
	// Kind is "local", "shared" or "guest".
	Kind    string `json:"kind"`
	Running int    `json:"running"`
	Backlog
	CopyCap int `json:"copy_cap"`
	// AllocationSeconds is the measured time under the lock for one disk.
	AllocationSeconds float64 `json:"allocation_seconds,omitempty"`
}

// Job is one call that needed a claim or a turn.
type Job struct {
	ID     string `json:"id"`
	Call   string `json:"call"`
	Caller string `json:"caller"`
	Client string `json:"client"`
	// Node is where the call runs or, for a clone, where its caller wants the new guest.
	Node   string   `json:"node"`
	VMID   int      `json:"vmid,omitempty"`
	Source int      `json:"source,omitempty"`
	Name   string   `json:"name,omitempty"`
	Lanes  []string `json:"lanes"`
	// State is "queued", "sending", "running", "done" or "failed".
	State string `json:"state"`
	// Outcome is in the history. It is the state, or "refused", or "sent" for a call whose end pvegate did not see.
	Outcome string `json:"outcome,omitempty"`
	// Address, which the client called from, and Settings, which a config write named, are in the history too.
	Address  string `json:"address,omitempty"`
	Settings string `json:"settings,omitempty"`
	// Method and Path are the call's, in the history.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Activity says in words what an unfinished job does or waits for.
	Activity string `json:"activity,omitempty"`
	// Steps is there for a job that has several. Lanes, Attempts and Percent are then those of the latest to begin.
	Steps []Step `json:"steps,omitempty"`
	// Undone means that the job failed, and pvegate has taken back what it had done.
	Undone bool `json:"undone,omitempty"`
	// WaitsFor is there for a queued job.
	WaitsFor *Wait `json:"waits_for,omitempty"`
	// TaskID is the one that the client polls.
	TaskID   string `json:"task_id,omitempty"`
	Attempts int    `json:"attempts"`
	// Percent is how far the present disk's copy has come.
	Percent float64 `json:"percent,omitempty"`
	// Position is a queued job's place, from 1, in the longest of its queues.
	Position int `json:"position,omitempty"`
	// StartsInSeconds is how soon a queued job is likely to start. It only falls, and is absent if that cannot be told.
	StartsInSeconds float64 `json:"starts_in_seconds,omitempty"`
	// LikelyWaitSeconds is the same, or else a rough guess, for scripts that need a number. It is absent if the job's node is down.
	LikelyWaitSeconds float64 `json:"likely_wait_seconds,omitempty"`

	Created     time.Time `json:"created"`
	Ended       time.Time `json:"ended,omitzero"`
	WaitSeconds float64   `json:"wait_seconds"`
	RunSeconds  float64   `json:"run_seconds"`

	Exit    string   `json:"exit,omitempty"`
	Cause   string   `json:"cause,omitempty"`
	Orphans []string `json:"orphans,omitempty"`
	// Log is in the answer about one job only.
	Log         []string `json:"log,omitempty"`
	Cancellable bool     `json:"cancellable"`
	Parked      bool     `json:"parked,omitempty"`
}

// Step is one of a job's calls to Proxmox.
type Step struct {
	Call string `json:"call"`
	Node string `json:"node"`
	// Text says in words what it does, such as "migrate to pve2".
	Text string `json:"text"`
	// State is "pending", "current", "done", "failed" or "skipped". The current step may be queued.
	State string `json:"state"`
	// Undo marks a step that takes back what the job has done. It is listed only once it is needed.
	Undo bool `json:"undo,omitempty"`
}

// Wait is the lock that a queued job waits for.
type Wait struct {
	// Lock is such as "guest/200" or "storage/pve1/local-lvm".
	Lock string `json:"lock"`
	// Holders says in words who has it, or is ahead in line for it. It is empty for a job that is next.
	Holders []string `json:"holders"`
}

// Hold is an ID that has no guest and is not free.
type Hold struct {
	VMID int `json:"vmid"`
	// State is "reserved", or says why the ID is withheld: "destroyed", "failed" or "volumes".
	State  string    `json:"state"`
	Caller string    `json:"caller"`
	Since  time.Time `json:"since"`
	// Until is absent while the guest's destroy is pending, or the ID owns volumes.
	Until      time.Time `json:"until,omitzero"`
	Releasable bool      `json:"releasable"`
	// Mark stands for this hold and no later one on the ID. A release that names it frees no other.
	Mark string `json:"mark"`
}

// History is the answer of /pvegate/api/v1/history.
type History struct {
	Now time.Time `json:"now"`
	// Jobs is newest first.
	Jobs []Job  `json:"jobs"`
	IDs  []Hold `json:"ids"`
	// Complete is false if there may be older jobs that match.
	Complete bool `json:"complete"`
	// Next is the cursor of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

// JobPage is the answer of /pvegate/api/v1/jobs. Its counts cover all pages.
type JobPage struct {
	Now     time.Time `json:"now"`
	Running int       `json:"running"`
	Backlog
	Jobs []Job `json:"jobs"`
}

// IDPage is the answer of /pvegate/api/v1/ids.
type IDPage struct {
	Now   time.Time `json:"now"`
	Total int       `json:"total"`
	IDs   []Hold    `json:"ids"`
}

// Message is the answer to a change, and the body of every error.
type Message struct {
	Message string `json:"message"`
}
