package job

import (
	"cmp"
	"strings"
	"time"
)

// Request is who asked for what, and when. Package rules fills it in, and it does not change once the job is admitted.
type Request struct {
	// Kind is the call's name in the table of routes.
	Kind   string `json:"kind"`
	Caller string `json:"caller"`
	Client string `json:"client,omitempty"`
	// Origin tells apart, roughly, the programs that share a caller. It ends with the client's address.
	Origin string    `json:"origin,omitempty"`
	At     time.Time `json:"at"`

	// Method and Path are the call's, without its query. Unverified means that Proxmox has not confirmed who the caller is.
	Method     string `json:"method,omitempty"`
	Path       string `json:"path,omitempty"`
	Unverified bool   `json:"-"`
	// Watched means that the call would have been governed, had pvegate not stood aside.
	Watched bool `json:"watched,omitempty"`

	Node string `json:"node,omitempty"`
	// Home is the node that the job leaves its guest on, if that is not Node.
	Home string `json:"home,omitempty"`
	// GuestType is "qemu" or "lxc", or empty for a call about a volume or a file.
	GuestType string `json:"guest_type,omitempty"`
	// VMID is the guest that the job makes or changes, and Source is one that it copies.
	VMID   int    `json:"vmid,omitempty"`
	Source int    `json:"source,omitempty"`
	Name   string `json:"name,omitempty"`
	// Identity distinguishes the intended guest from a later one with the same ID. It is empty if unknown.
	Identity string `json:"identity,omitempty"`
	// Settings names the config keys that the call changes, for the history. It never has their values.
	Settings string `json:"settings,omitempty"`

	Effect Effect `json:"effect,omitempty"`
	Touch  Touch  `json:"touch,omitzero"`
	// Lasting means that the job matters even if its guest is removed next, as a backup does.
	Lasting bool `json:"lasting,omitempty"`
	// Emergency marks a stop or a reset, which goes ahead of its guest's queue.
	Emergency bool `json:"emergency,omitempty"`
	// Immediate means that the job is admitted only if it can start at once. We then leave checking the call to Proxmox.
	Immediate bool `json:"immediate,omitempty"`
	// Doubtful means that Proxmox may refuse the call, so it must not cancel other jobs until it has run.
	Doubtful bool `json:"doubtful,omitempty"`

	// Synchronous means that the call returns no task, so its client must be kept waiting until it is done.
	Synchronous bool `json:"synchronous,omitempty"`
	// MaxStorageWait is how long that client can wait for a turn on a storage. After that, the job waits only behind other such calls.
	MaxStorageWait time.Duration `json:"max_storage_wait,omitempty"`

	// Digest recognises a duplicate of the request, and Login recognises its credential.
	Digest string `json:"digest,omitempty"`
	Login  string `json:"login,omitempty"`
}

// Effect is what a job does to the ID of its guest. Most jobs have none.
type Effect string

// The effects.
const (
	// Makes gives a guest to an ID that has none.
	Makes Effect = "makes"
	// Replaces gives an ID a guest, whether it has one or not.
	Replaces Effect = "replaces"
	// Removes takes an ID's guest away.
	Removes Effect = "removes"
)

// Claims reports whether the job keeps all others from making a guest with its ID.
func (j *Job) Claims() bool { return j.Asked.Effect.Claims() }

// Claims reports whether this effect needs the ID to itself.
func (e Effect) Claims() bool { return e == Makes || e == Replaces }

// EndsOn returns the node that the job leaves its guest on.
func (j *Job) EndsOn() string { return j.Asked.EndsOn() }

// EndsOn returns the node that the call leaves its guest on.
func (r *Request) EndsOn() string { return cmp.Or(r.Home, r.Node) }

// Brings reports whether the job is to migrate a guest to a node.
func (j *Job) Brings(vmid int, node string) bool {
	return j.Asked.VMID == vmid && j.Asked.Home == node && j.Node() != node && !j.Claims()
}

// Address is where the job's client called from.
func (j *Job) Address() string { return j.Asked.Origin[strings.LastIndexByte(j.Asked.Origin, ' ')+1:] }

// Account names the share of the history that the call counts against. Anyone can claim
// another's name, so unverified calls count as the tokens of one user, by their addresses.
func (j *Job) Account() string {
	if j.Asked.Unverified {
		return "?!" + j.Address()
	}
	return j.Asked.Caller
}
