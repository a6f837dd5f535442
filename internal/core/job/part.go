package job

import "cmp"

// Parts is a set of the things about a guest or a file that a call can change, or rely on.
type Parts uint16

// The parts. They are stored, so each keeps its bit.
const (
	// Nothing is the empty set. The zero value means Everything, so that a job which declares no parts is safe.
	Nothing Parts = 1 << iota
	// Whole means that the guest or file is made, replaced, moved or removed.
	Whole
	// Started and Stopped mean that the guest is left running, or not running. Both together mean that it may be either.
	Started
	Stopped
	// Paused means that a running guest is paused or resumed.
	Paused
	Options
	Disks
	Snapshots
	Firewall
	// Content is that of a file.
	Content

	Everything = Whole | Started | Stopped | Paused | Options | Disks | Snapshots | Firewall | Content
	// Power is the two parts that say whether a guest runs.
	Power = Started | Stopped
)

// Touch says how a job and the other calls on its guests and files affect each other.
type Touch struct {
	// Changes is what the job changes.
	Changes Parts `json:"changes,omitempty"`
	// Minds lists the parts that another caller's later call must not change until this job has run.
	Minds Parts `json:"minds,omitempty"`
	// Needs lists the parts that the job depends on. If a later call changes one first, the job fails.
	Needs Parts `json:"needs,omitempty"`
}

// Has reports whether two sets have a part in common.
func (p Parts) Has(other Parts) bool {
	return cmp.Or(p, Everything)&cmp.Or(other, Everything)&Everything != 0
}

// Minds reports whether a later call that changes these parts must wait for the job.
func (j *Job) Minds(changes Parts) bool {
	return changes.Has(j.Asked.Touch.Minds) || changes.Has(j.Asked.Touch.Needs)
}

// Harms reports whether an earlier job would be worse off if j went first.
func (j *Job) Harms(earlier *Job) bool { return earlier.Minds(j.Asked.Touch.Changes) }

// Spoils reports whether an earlier job must fail if j has gone first.
func (j *Job) Spoils(earlier *Job) bool { return j.Asked.Touch.Changes.Has(earlier.Asked.Touch.Needs) }
