package core

const hungUp = "dropped, because its client went away unanswered"

// Issue gives a job a task ID of pvegate's own, unless it has one or has ended.
// From then on it runs whatever becomes of its client or of this replica.
func (tx *Tx) Issue(id string) *Job {
	j := tx.Job(id)
	if j == nil || j.TaskID != "" || j.Finished() || j.Taskless() {
		return j
	}
	issued := *j
	issued.TaskID = j.IDToIssue
	issued.note(tx.Table().Activity(j, seesNoOthers))
	j = tx.save(issued)
	tx.reportJob(JobIssued, j, "")
	return j
}

// Departure is how a client's wait for its answer ended.
type Departure struct {
	Job string
	// Answered means that the client was still there to hear its answer, and TaskID is the one that it heard.
	Answered bool
	TaskID   string
	// LastRun is the last run that the waiting request began, and so may have sent.
	LastRun Run
}

// Leave records that a job's client no longer waits. Without a task ID, a job
// that has not been sent is dropped: nobody would hear what became of it.
func (tx *Tx) Leave(g Departure) {
	stored := tx.Job(g.Job)
	if stored == nil {
		return
	}
	j := *stored
	if g.TaskID != "" { // It may have been issued while the store was down.
		j.TaskID = g.TaskID
	}
	if j.WaitsAt == tx.Replica || g.Answered {
		j.WaitsAt, j.Unanswered = "", !g.Answered
	}
	unsent := j.State == Queued || (j.State == Sending && j.Owner == tx.Replica && !j.TakenOver && j.Run() != g.LastRun)
	switch {
	case unsent && j.TaskID == "" && j.WaitsAt == "":
		tx.fail(j, ByHangUp, hungUp)
	case j.Answer != stored.Answer:
		tx.save(j)
	}
}

// UnansweredID returns the ID that an earlier, equal request was given, if its
// client never heard. A duplicate that names no ID then joins it.
func (v View) UnansweredID(digest string) int {
	j := v.state.unanswered[digest]
	if j == nil {
		return 0
	}
	if made := v.OnID(j.VMID, Created); !j.Finished() || (made != nil && made.Job == j.ID) {
		return j.VMID
	}
	return 0
}

// Cancellable reports whether Cancel would end the job at once.
func (j *Job) Cancellable() bool { return j.State == Queued || (!j.Finished() && j.Phase == LockedOut) }

// Cancel ends a job that is queued, or that nobody can watch. Any other is only kept from another attempt.
func (tx *Tx) Cancel(id, why string) *Job {
	switch j := tx.Job(id); {
	case j == nil || j.Finished():
	case j.State == Queued:
		tx.fail(*j, ByCancel, why)
	case j.Cancellable():
		stopped := *j
		stopped.Stop = true
		tx.fail(stopped, ByUnknown, "outcome unknown: its credential had expired, and it was "+why)
	default:
		stopped := *j
		stopped.Stop = true
		tx.save(stopped)
	}
	return tx.Job(id)
}

// OwedResult reports whether a client may yet ask how a guest's creation ended,
// and would get another answer from Proxmox than from pvegate.
func (j *Job) OwedResult() bool {
	return j.Claims() && !j.Seen && j.TaskID != "" && (j.TaskID == j.IDToIssue || len(j.Tasks) > 1)
}

// MarkSeen records that a finished job's client has read the result.
func (tx *Tx) MarkSeen(id string) {
	if j := tx.Job(id); j != nil && j.Finished() && !j.Seen {
		seen := *j
		seen.Seen = true
		tx.save(seen)
	}
}
