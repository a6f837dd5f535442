package locks

import (
	"github.com/pvegate/pvegate/internal/core/job"
)

// HasTurn reports whether a started job may be holding or awaiting Proxmox's storage lock, or is about to.
// Some copies never show in the log, so a job that copies is presumed to have begun after a while,
// unless its watcher keeps extending the turn.
func (v View) HasTurn(j *job.Job) bool {
	return v.Now.Before(j.Attempt.TurnUntil) || (j.Attempt.Phase == job.Allocating && !j.Attempt.AsksHA && (!j.Copies() || v.Now.Sub(j.Attempt.PhaseSince) < v.Policy.Turn))
}
