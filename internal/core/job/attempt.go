package job

import "time"

// Attempt is one sending of a step's call, and the watching of its task.
type Attempt struct {
	// Owner is the replica that sends or watches it. Epoch rises with each attempt and each new owner.
	Owner string `json:"owner,omitempty"`
	Epoch int    `json:"epoch,omitempty"`
	// TakenOver means that an earlier owner may have sent the call.
	TakenOver bool      `json:"taken_over,omitempty"`
	Sent      time.Time `json:"sent,omitzero"`
	// AsksHA means that its task only files a request. The attempt lasts until the HA manager has done the work.
	AsksHA bool `json:"asks_ha,omitempty"`

	Phase      Phase     `json:"phase,omitempty"`
	PhaseSince time.Time `json:"phase_since,omitzero"`
	// TurnUntil, if set, keeps the job's storage locks until then, whatever its phase. The owner renews it.
	TurnUntil time.Time `json:"turn_until,omitzero"`
	// LinesRead counts the lines of the task's log that have been copied to the job's log.
	LinesRead int     `json:"lines_read,omitempty"`
	Percent   float64 `json:"percent,omitempty"`
}

// Phase is what a started job's task is doing, as far as pvegate can tell.
type Phase string

// The phases. A Silent or LockedOut job gives up its storage locks, since we could not see when it is done with them.
const (
	// Allocating means that the task may be holding or awaiting a storage's lock.
	Allocating Phase = "allocating"
	// Copying means that it has let go of that lock, for now.
	Copying Phase = "copying"
	// Freeing means that it has copied all, and now needs only the storages of its FreeLocks.
	Freeing Phase = "freeing"
	// Silent means that its node does not answer.
	Silent Phase = "silent"
	// LockedOut means that Proxmox no longer accepts the job's credential.
	LockedOut Phase = "locked-out"
)

// InSight reports whether pvegate can read the job's task.
func (j *Job) InSight() bool { return j.Attempt.Phase != Silent && j.Attempt.Phase != LockedOut }

// Run names one attempt at a job, under one owner. A report from any other run
// is ignored, so a replica that was paused and lost the job changes nothing.
type Run struct {
	Job   string
	Epoch int
}

// Run returns the job's present run.
func (j *Job) Run() Run { return Run{j.ID, j.Attempt.Epoch} }
