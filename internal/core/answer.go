package core

// Promise gives a job its issued task ID, unless it has a task ID or has ended.
// From then on it runs whatever becomes of its client or of this replica.
func (tx *Tx) Promise(id string) *Job {
	j := tx.Job(id)
	if j == nil || j.UPID != "" || j.Finished() || j.Patience > 0 {
		return j
	}
	promised := *j
	promised.UPID = j.Spare
	promised.note("waiting for a turn on " + j.LaneNames())
	j = tx.save(promised)
	tx.reportJob(JobIssued, j, "")
	return j
}

// Part records that this replica no longer holds a job's client, and whether
// the client got its answer.
func (tx *Tx) Part(id string, answered bool) {
	if j := tx.Job(id); j != nil && j.Holder == tx.Replica {
		tx.part(*j, answered)
	}
}

func (tx *Tx) part(j Job, answered bool) {
	j.Holder, j.Unanswered = "", !answered
	if j.State == Queued && j.UPID == "" {
		tx.fail(j, ByHangUp, "dropped, because its client went away unanswered")
		return
	}
	tx.save(j)
}

// UnansweredID returns the ID that an earlier, equal clone was given, if its
// client never heard. A repeat that names no ID then joins it.
func (v View) UnansweredID(digest string) int {
	j := v.state.unanswered[digest]
	if j == nil {
		return 0
	}
	if h := v.Hold(j.VMID); !j.Finished() || (h != nil && h.Kind == Created && h.Job == j.ID) {
		return j.VMID
	}
	return 0
}

// Cancel ends a queued job. One that has started is only kept from another attempt.
func (tx *Tx) Cancel(id, why string) *Job {
	switch j := tx.Job(id); {
	case j == nil || j.Finished():
	case j.State == Queued:
		tx.fail(*j, ByCancel, why)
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
	return j.Claims && !j.Seen && j.UPID != "" && (j.UPID == j.Spare || len(j.Tasks) > 1)
}

// MarkSeen records that a finished job's client has read the result.
func (tx *Tx) MarkSeen(id string) {
	if j := tx.Job(id); j != nil && j.Finished() && !j.Seen {
		seen := *j
		seen.Seen = true
		tx.save(seen)
	}
}

// LendCredential lets a job whose own credential has expired be watched with a poller's.
func (tx *Tx) LendCredential(id string, sealed []byte) {
	if j := tx.Job(id); j != nil && j.NeedsWatcher && !j.Finished() {
		lent := *j
		lent.NeedsWatcher, lent.Watcher = false, sealed
		tx.save(lent)
	}
}
