package rules

import (
	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// judgeWrite serves the calls that change nothing before their task runs.
func judgeWrite(a *engine.Attempt, text string) core.Result {
	// As a task's own result, this comes from a second task that it started after its change.
	if pve.WorkerNotStarted(text) && a.Reply != nil {
		return core.Passing
	}
	return core.Errored
}
