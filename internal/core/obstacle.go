package core

// Obstacle is a holder that only Proxmox can show to be gone, with a job that
// waits for it. pvegate has no credential of its own, so it asks with that job's.
type Obstacle struct {
	Holder *Holder
	Waiter *Job
}

// Obstacles returns the holders that queued jobs wait for.
func (v View) Obstacles() []Obstacle {
	var obstacles []Obstacle
	met := map[*Holder]bool{}
	for _, queue := range v.state.queues {
		for _, need := range queue[0].Locks {
			for h := range v.HoldersOf(need.Lock) {
				if !met[h] {
					met[h], obstacles = true, append(obstacles, Obstacle{h, queue[0]})
				}
			}
		}
	}
	return obstacles
}

// Lender returns a queued job that waits for the guest of a job which is locked
// out, or nil. Its credential may be able to find out how that job ended.
func (v View) Lender(lockedOut *Job) *Job {
	if lockedOut.Phase != LockedOut {
		return nil
	}
	for _, need := range lockedOut.Locks {
		for _, j := range v.state.lines[Need{need.Lock, true}] {
			if j.State == Queued && j.Login != lockedOut.Login {
				return j
			}
		}
	}
	return nil
}
