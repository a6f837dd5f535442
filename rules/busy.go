package rules

import (
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// judgeWrite serves every call that takes its guest's lock file, and then looks at the
// "lock" in its config, before it changes anything. Proxmox's lock_config and check_lock
// do that for nearly all writes. A kind's own judge covers what is different.
func judgeWrite(a *engine.Attempt, text string) job.Outcome {
	switch word := pve.LockWord(text); {
	case !pve.EndsByItself(word):
		return job.FailedInProxmox
	case word != "", pve.GuestTimeout(text) != 0, pve.MigrationTimeout(text):
		return engine.GuestBusy
	case pve.WrongPowerState(text):
		return engine.MaybeBusy
	case pve.WorkerNotStarted(text) && a.Reply != nil:
		// Proxmox kills a worker that it has not told to begin. But as a task's own
		// result, this text is about a second task, which it starts after its change.
		return job.Transient
	}
	return ""
}

// judgeConfigFirst is judgeWrite for a call whose first change is to write its guest's
// config. Without quorum that write is refused, so nothing has happened.
func judgeConfigFirst(a *engine.Attempt, text string) job.Outcome {
	if pve.ConfigIsReadOnly(text) && len(a.Job.Step().Lanes) == 0 {
		return engine.NoQuorum
	}
	return judgeWrite(a, text)
}
