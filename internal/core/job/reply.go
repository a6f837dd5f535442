package job

// Reply tracks the answer to the job's client. The client first waits with no task ID. It then gets Proxmox's ID
// for the first task or, if it cannot wait that long, one that pvegate issues.
type Reply struct {
	// IDToIssue is the task ID to issue if the client cannot wait.
	IDToIssue string `json:"id_to_issue,omitempty"`
	// TaskID is the one that the client polls.
	TaskID string `json:"task_id,omitempty"`
	// WaitsAt is the replica at which the client is waiting for its answer.
	WaitsAt string `json:"waits_at,omitempty"`
	// Unanswered means that the client went away without one.
	Unanswered bool `json:"unanswered,omitempty"`
	// GivenUp means that the client has stopped waiting for the task, and so may ask for the same guest again.
	GivenUp bool `json:"given_up,omitempty"`
	// Seen means that the client has read how the job ended.
	Seen bool `json:"seen,omitempty"`
}

// HasTask reports whether the job has a task ID. From then on it runs, whatever becomes of its client.
func (r Reply) HasTask() bool { return r.TaskID != "" }

// Issued reports whether that ID is pvegate's own, which Proxmox does not know.
func (r Reply) Issued() bool { return r.HasTask() && r.TaskID == r.IDToIssue }

// Gone reports whether the client has left with no task ID, so that nobody would hear what became of the job.
func (r Reply) Gone() bool { return !r.HasTask() && r.WaitsAt == "" }

// Synchronous reports whether the client can only be answered with the call's result.
func (j *Job) Synchronous() bool { return j.Asked.Synchronous && !j.Reply.HasTask() }

// OwedResult reports whether the job makes a guest, and its client has yet to read a result that only pvegate can give.
func (j *Job) OwedResult() bool {
	return j.Claims() && !j.Reply.Seen && (j.Reply.Issued() || len(j.Tasks) > 1)
}

// AsIfDirect reports whether the job has so far gone just as it would have without pvegate: sent on arrival, and once.
func (j *Job) AsIfDirect() bool {
	return j.Asked.Immediate && j.Attempt.Epoch > 0 && j.Waiting.Before == 0 && len(j.Tasks) <= 1 && len(j.Steps) == 1 && !j.Reply.Issued()
}

// Quiet reports whether the job's task is running, and Proxmox can answer for it.
func (j *Job) Quiet() bool { return j.State == Running && j.AsIfDirect() }

// Uneventful reports whether the job ended just as it would have without pvegate, so that no notification is needed.
func (j *Job) Uneventful() bool {
	return j.AsIfDirect() && (j.End.Outcome == Succeeded || j.End.Outcome == FailedInProxmox)
}

// StaysParked reports whether the job is not going to start by itself.
func (j *Job) StaysParked() bool { return j.Control.Parked && j.State == Queued }

// AsProxmoxHasIt reports whether the job has ended, and Proxmox knows it as one task under the ID that its client has.
func (j *Job) AsProxmoxHasIt() bool {
	return j.Finished() && len(j.Tasks) == 1 && j.Tasks[0] == j.Reply.TaskID
}
