package engine

import (
	"cmp"
	"context"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
)

// Kind is how one kind of job is run. Every function may be left out.
type Kind struct {
	// Tasks maps each name of such a job to Proxmox's task type, or to "" if the call starts no task.
	Tasks map[string]string
	// NewGuestLock gives, by type of guest, the "lock" in the config of one that the job is making, if that is not "create".
	NewGuestLock map[string]string
	// ChangesIdentity means that the call may rewrite the settings which tell its guest from a later one with the same ID.
	ChangesIdentity bool
	// Before runs just before the call is sent. If it returns a result, the call is not sent.
	Before func(context.Context, *Attempt) *core.Result
	// NewLog returns a parser for the task's log, or nil. Without one, the job keeps its storage locks until it ends
	// or, if it copies, for Policy.Turn.
	NewLog func(*job.Job, Notes) LogReader
	// IsCopying asks Proxmox whether the task has let go of the storage's lock, where the log will not show that.
	// A yes holds until the log's next line.
	IsCopying func(context.Context, *Attempt) bool
	// Cause finds in a failed task's log the error to judge, if its exit status does not say what went wrong.
	Cause func(log []string) string
	// Judge classifies the error text of a failed call or task, or returns "" if it does not recognise it. A call is
	// retried only if Judge says so, if quorum was lacking, or if its step is Repeatable.
	Judge func(a *Attempt, text string) job.Outcome
	// After may add to the outcome.
	After func(context.Context, *Attempt, *core.Result)
	// Find looks for the effect of a call whose reply was lost. The default is FindTask.
	Find func(context.Context, *Attempt) (Found, error)
}

// KindOf returns the Kind of the call that the job's client made.
func (e *Engine) KindOf(j *job.Job) *Kind { return e.kindNamed(j.Asked.Kind) }

// kindNamed gives the defaults to a kind that it does not know, from a later release.
func (e *Engine) kindNamed(name string) *Kind { return cmp.Or(e.kinds[name], &Kind{}) }

// LogReader follows one task's log.
//
// A log can quote text from the caller, line breaks included. So a reader accepts only lines that its own kind
// of task writes, and limits how much it keeps.
type LogReader interface {
	Read(line string)
	Stage() Stage
	// Orphans names the disks that the task has surely left behind.
	Orphans(succeeded bool) []string
}

// Stage is how far a task has come, according to its log.
type Stage struct {
	// Copying means that the task has let go of the storage's lock, for now.
	Copying bool
	// Allocating means that it is surely making a disk, and that the log will show when that is over.
	Allocating bool
	// Freeing means that it has copied all, and needs only the storages of the originals.
	Freeing bool
	// MoreDisks means that it will allocate again after the present copy.
	MoreDisks bool
	// Disks counts the disks that it has begun to allocate.
	Disks int
	// Percent is how far the present disk's copy has come.
	Percent float64
	// Source names what is being copied, if the copy reports its progress. It is only compared with other such names.
	Source string
}
