package core

// hasTurn reports whether a started job may be holding or awaiting Proxmox's storage
// lock. Some copies never show in the log, so a job that copies is presumed to
// have begun after a while.
func (v View) hasTurn(j *Job) bool {
	return j.Phase == Allocating && (!j.Copies() || v.Now.Sub(j.PhaseSince) < v.Policy.Turn)
}
