package core

// hasTurn reports whether a started job may be holding or awaiting Proxmox's storage lock, or is about to.
// Some copies never show in the log, so a job that copies is presumed to have begun after a while,
// unless its watcher keeps extending the turn.
func (v View) hasTurn(j *Job) bool {
	return v.Now.Before(j.TurnUntil) || (j.Phase == Allocating && (!j.Copies() || v.Now.Sub(j.PhaseSince) < v.Policy.Turn))
}
