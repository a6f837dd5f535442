package engine

import (
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// StandsAside reports whether a call is to pass through untouched, because of a drain or watch mode. What concerns
// the jobs that were taken before is still governed: their task IDs must answer, and no call may overtake them.
// route may be nil.
func (e *Engine) StandsAside(c *Call, route *Route) bool {
	if !Read(c, core.View.StandsAside) {
		return false
	}
	if route == nil {
		return true
	}
	if task, polls := pve.ParseUPID(c.Item); polls {
		j := Read(c, func(v core.View) *job.Job { return v.JobByTask(c.Item) })
		return !task.Issued() && (j == nil || j.AsProxmoxHasIt())
	}
	if Read(c, core.View.Unfinished) > 0 {
		_ = e.Ledger.Fresh(c.Ctx) // A stale copy is better than failing the call.
	}
	changes := route.Describe != nil && route.Describe(c).Effect != job.Makes // A clone only reads the guest in its path.
	return Read(c, func(v core.View) bool {
		switch {
		case route.Corrects:
			work := v.Outstanding()
			return len(work.Jobs)+len(work.Results) == 0
		case changes && c.Guest.VMID == 0: // Only its plan can tell which guests and files it touches.
			return len(v.Outstanding().Jobs) == 0
		}
		need := job.Need{Lock: job.GuestLock(c.Guest.VMID), Alone: changes}
		return v.LeavesAlone(need) && v.IDs().CheckGuard(c.Guest.VMID, c.Caller, c.Client.Name, c.Origin()) == nil
	})
}
