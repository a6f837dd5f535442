package job

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

// Step is one call to Proxmox. Every step has the lock of the guest that the job changes, so the job
// holds that from start to end. Other locks are held for one step only.
type Step struct {
	// Kind and Node default to those of the job's Request.
	Kind string `json:"kind,omitempty"`
	Node string `json:"node,omitempty"`
	// TaskLike is a task ID with the type, subject and caller of this step's task. For the first step that is Reply.IDToIssue.
	TaskLike string `json:"task_like,omitempty"`
	// Sealed is the call and its credential, encrypted. It is erased when the job ends.
	Sealed []byte `json:"sealed,omitempty"`

	// Locks are what the step needs. Lanes are the queues under which it is shown to people.
	Locks []Need `json:"locks,omitempty"`
	Lanes []Lane `json:"lanes,omitempty"`
	Class Class  `json:"class,omitempty"`
	// Repeatable means that an attempt which times out on a storage's lock leaves nothing behind.
	Repeatable bool `json:"repeatable,omitempty"`
	// Undo means that the step runs only if the job fails after its first step has succeeded. Such steps come last.
	Undo bool `json:"undo,omitempty"`
	// Failed is set when the step has ended badly, in a job of several steps.
	Failed bool `json:"failed,omitempty"`
}

// Class orders one caller's own jobs.
type Class int

// The classes.
const (
	// Short work copies nothing, and its clients wait as little as 30 s.
	Short Class = iota + 1
	// Prompt work has a person waiting, or more steps to come.
	Prompt
	Bulk
)

// Step returns the current step. In a stored job it must not be changed.
func (j *Job) Step() *Step {
	if len(j.Steps) == 0 { // The history keeps none for a call that was refused.
		return &Step{}
	}
	return &j.Steps[j.At]
}

// Kind returns the kind of call of the current step.
func (j *Job) Kind() string { return cmp.Or(j.Step().Kind, j.Asked.Kind) }

// Node returns the node on which the current step runs.
func (j *Job) Node() string { return cmp.Or(j.Step().Node, j.Asked.Node) }

// TaskLike returns a task ID with the same type, subject and caller as the current step's task.
func (j *Job) TaskLike() string { return cmp.Or(j.Step().TaskLike, j.Reply.IDToIssue) }

// Size is the number of bytes in the job's sealed calls.
func (j *Job) Size() (size int) {
	for _, step := range j.Steps {
		size += len(step.Sealed)
	}
	return size
}

// Advance moves to the next step, given how the current one ended. If none is left, it returns how the job ends.
func (j *Job) Advance(ended End) (end End, over bool) {
	failed := ended.Outcome != Succeeded
	if failed && len(j.Steps) > 1 {
		j.ownStep().Failed = true
	}
	switch {
	case j.Step().Undo && failed:
		j.Note(fmt.Sprintf("step %d (%s) could not undo what the job had done: %s", j.At+1, j.Kind(), ended.Exit))
	case failed && j.At == 0:
		return ended, true
	case failed:
		j.Failure = ended
		j.Control.Cancelled = false
	}
	undoing := j.Failure.Outcome != ""
	next := slices.IndexFunc(j.Steps[min(j.At+1, len(j.Steps)):], func(s Step) bool { return s.Undo == undoing })
	switch {
	case undoing && (next < 0 || j.Control.NoUndo):
		return End{Outcome: j.Failure.Outcome, Exit: j.Failure.Exit, At: ended.At, Undone: next < 0 && j.Step().Undo && !failed}, true
	case next < 0:
		return ended, true
	}
	j.At += 1 + next
	j.Tries, j.Untraced, j.Waiting.BusySince, j.Control.NoRepeat = 0, time.Time{}, time.Time{}, false
	j.Waiting.Before = j.TimeQueued(ended.At)
	j.Reply.TaskID = cmp.Or(j.Reply.TaskID, j.Reply.IDToIssue) // From here on the job must run, whatever becomes of its client.
	if undoing {
		j.Note(fmt.Sprintf("undoing (%s on %s), because: %s", j.Kind(), j.Node(), j.Failure.Exit))
	} else {
		j.Note(fmt.Sprintf("step %d: %s on %s", j.At+1, j.Kind(), j.Node()))
	}
	return End{}, false
}

// LeftHalfDone reports whether the job has failed after its first step, and what that made is still there.
func (j *Job) LeftHalfDone() bool { return j.State == Failed && j.At > 0 && !j.End.Undone }

// MadeOn returns the node on which the first step leaves the job's guest.
func (j *Job) MadeOn() string {
	if len(j.Steps) > 1 {
		return j.Steps[1].Node
	}
	return j.EndsOn()
}

// ShownOn returns the node under which people see the job: where its call runs or, for a clone, where the new guest is to be.
func (j *Job) ShownOn() string {
	if j.Claims() {
		return j.EndsOn()
	}
	return j.Asked.Node
}

// Follow moves the current step, with its locks, to the node that its guest has gone to.
func (j *Job) Follow(node string) {
	from, old := j.Node(), *j.Step()
	step := old
	step.Node, step.Locks, step.Lanes = node, nil, nil
	step.TaskLike = strings.Replace(j.TaskLike(), "UPID:"+from+":", "UPID:"+node+":", 1)
	for _, need := range old.Locks {
		if need.Node == from {
			need.Node = node
		}
		step.Take(need.Lock, need.Alone)
	}
	*j.ownStep() = step
	j.Note("following the guest to node " + node)
}

// ownStep returns the current step, to be changed. It copies the steps first, since a stored job may share them.
func (j *Job) ownStep() *Step {
	j.Steps = slices.Clone(j.Steps)
	return &j.Steps[j.At]
}

// Take adds a lock to those of the current step.
func (j *Job) Take(lock Lock, alone bool) { j.ownStep().Take(lock, alone) }

// Take adds a lock to those that the step needs.
func (s *Step) Take(lock Lock, alone bool) {
	at, found := slices.BinarySearchFunc(s.Locks, lock, func(have Need, lock Lock) int {
		if have.Kind != lock.Kind {
			return slices.Index(lockOrder, have.Kind) - slices.Index(lockOrder, lock.Kind)
		}
		return strings.Compare(have.String(), lock.String())
	})
	need, rest := Need{lock, alone}, s.Locks[at:]
	if found {
		need.Alone, rest = alone || rest[0].Alone, rest[1:]
	}
	// The list is made anew, as a stored job may share it, and with no room to spare, as thousands are kept.
	s.Locks = slices.Concat(s.Locks[:at], []Need{need}, rest)
	if (lock.Kind == StorageKind || lock.Kind == FreeKind || lock.Kind == SourceKind) && !slices.Contains(s.Lanes, lock.Lane) {
		s.Lanes = append(slices.Clone(s.Lanes), lock.Lane)
		slices.SortFunc(s.Lanes, func(a, b Lane) int { return strings.Compare(a.String(), b.String()) })
	}
}

// Guests lists the guests whose locks the job needs.
func (j *Job) Guests() (vmids []int) {
	for _, need := range j.Step().Locks {
		if need.Kind == GuestKind {
			vmids = append(vmids, need.Guest)
		}
	}
	return vmids
}

// TurnLanes lists the storages on which the current step has a turn from its start.
func (j *Job) TurnLanes() (lanes []Lane) {
	for _, need := range j.Step().Locks {
		if need.Kind == StorageKind {
			lanes = append(lanes, need.Lane)
		}
	}
	return lanes
}

// Granted yields the counted locks that a started job has in its present phase.
func (j *Job) Granted() iter.Seq[Need] {
	return func(yield func(Need) bool) {
		for _, need := range j.Step().Locks {
			if freeing := j.Attempt.Phase == Freeing; freeing && need.Kind == StorageKind {
				continue
			} else if freeing && need.Kind == FreeKind {
				need.Kind = StorageKind
			}
			if need.Counted() && !yield(need) {
				return
			}
		}
	}
}

// Shares reports whether a started job has a lock, and lets others have it too.
func (j *Job) Shares(lock Lock) bool {
	for need := range j.Granted() {
		if need == (Need{Lock: lock}) {
			return true
		}
	}
	return false
}

// FreesLate reports whether the current step has a FreeLock.
func (j *Job) FreesLate() bool {
	return slices.ContainsFunc(j.Step().Locks, func(n Need) bool { return n.Kind == FreeKind })
}

// Copies reports whether the current step copies data, which Proxmox does outside the storage's lock.
func (j *Job) Copies() bool {
	return slices.ContainsFunc(j.Step().Locks, func(n Need) bool { return n.Kind == CopyKind })
}

// MayUse reports whether the current step uses a storage, or may.
func (j *Job) MayUse(storage string) bool {
	return slices.ContainsFunc(j.Step().Lanes, func(l Lane) bool { return l.Storage == storage || l.Storage == AnyStorage })
}

// LaneNames lists the lanes of the current step, for people.
func (j *Job) LaneNames() string {
	names := make([]string, len(j.Step().Lanes))
	for i, lane := range j.Step().Lanes {
		names[i] = lane.String()
	}
	return strings.Join(names, ", ")
}
