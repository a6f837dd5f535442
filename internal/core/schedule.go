package core

import "slices"

// Schedule starts every job whose turn has come, and takes over those without an
// owner. A replica that is leaving starts only what it cannot hand over.
func (tx *Tx) Schedule(leaving bool) {
	if !leaving {
		tx.adopt()
	}
	if len(tx.state.queues) > 0 {
		loads := tx.Loads()
		for j := tx.next(loads, leaving); j != nil; j = tx.next(loads, leaving) {
			tx.addLoad(loads, tx.start(*j))
		}
	}
	tx.renewLease()
}

// next returns the first job that may start now on this replica. A job takes all
// its lanes at once, and while it waits for one it keeps its place in all.
func (tx *Tx) next(loads map[Lane]Load, leaving bool) *Job {
	var firsts []*Job
	for _, queue := range tx.state.queues {
		if j := tx.firstReady(queue, loads); j != nil {
			firsts = append(firsts, j)
		}
	}
	slices.SortFunc(firsts, startOrder)
	var kept []Lane
	for _, j := range firsts {
		blocked := slices.ContainsFunc(j.Lanes, func(l Lane) bool { return slices.ContainsFunc(kept, l.overlaps) || !tx.hasRoom(l, loads, j) })
		if j.Patience > 0 && (leaving || tx.Now.Sub(j.QueuedAt) >= j.Patience) {
			blocked = false
		}
		// Until it is promised, only the replica that holds the client can relay a reply.
		mine := j.Holder == tx.Replica || j.UPID != ""
		if !blocked && mine && (!leaving || (j.Patience > 0 && j.UPID == "")) {
			return j
		}
		for _, lane := range j.Lanes {
			if !slices.Contains(kept, lane) {
				kept = append(kept, lane)
			}
		}
	}
	return nil
}

// firstReady skips the jobs that wait for something other than storage, so that
// they hold nobody up.
func (v View) firstReady(queue []*Job, loads map[Lane]Load) *Job {
	sourceBusy := slices.ContainsFunc(queue[0].Lanes, func(l Lane) bool { return l.Guest != 0 && loads[l].Jobs > 0 })
	if sourceBusy || (v.nodeDown(queue[0].Node) && queue[0].Patience == 0) {
		return nil
	}
	for _, j := range queue {
		if !v.Now.Before(j.NotBefore) && !v.overdue(j) && !v.behind(j) {
			return j
		}
	}
	return nil
}

// behind keeps the calls on one guest in the order in which Proxmox would have
// got them, whatever their class. A destroy also lets earlier work make or clone it.
func (v View) behind(j *Job) bool {
	if j.Patience > 0 || j.GuestType == "" {
		return false
	}
	earlier := func(other *Job) bool { return other.Created.Before(j.Created) }
	inTheWay := func(other *Job) bool {
		return earlier(other) && (other.State != Running || (j.Destroys && other.Claims))
	}
	return slices.ContainsFunc(v.state.byGuest[j.VMID], inTheWay) || (j.Destroys && slices.ContainsFunc(v.state.bySource[j.VMID], earlier))
}

func (v View) overdue(j *Job) bool { return v.Now.Sub(j.QueuedAt) > v.Policy.QueueWait }

func (tx *Tx) start(j Job) *Job {
	j.Waited = j.Wait(tx.Now)
	j.State, j.Owner, j.Inherited = Sending, tx.Replica, false
	j.Sent, j.Turn = tx.Now, tx.Now
	j.Read, j.Disks, j.Percent = 0, 0, 0
	j.Epoch++
	j.Attempts++
	started := tx.save(j)
	tx.reportJob(JobStarted, started, "")
	return started
}

func (tx *Tx) adopt() {
	for _, j := range slices.Collect(tx.Started()) {
		if j.Owner == "" && !j.NeedsWatcher {
			adopted := *j
			adopted.Owner, adopted.Inherited = tx.Replica, true
			adopted.Epoch++
			tx.reportJob(JobTakenOver, tx.save(adopted), "")
		}
	}
}
