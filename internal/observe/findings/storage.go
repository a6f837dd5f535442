package findings

import (
	"fmt"
	"time"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

// A storage is slow after slowTurns slow allocations in a row, since one or two may only show that a machine was
// busy for a moment. It is well again once they take less than wellBelow percent of the lock timeout.
const slowTurns, wellBelow = 3, 50

// storageChanges returns the findings to raise and to clear.
func storageChanges(v core.View) (raise []finding.Finding, cleared []string) {
	stillSlow := map[string]bool{}
	for pace := range v.Pace().All() {
		f, percent := finding.Finding{Kind: finding.SlowStorage, Subject: pace.Lane.String()}, 100*pace.Allocation/v.Policy.LockTimeout
		stillSlow[f.ID()] = percent >= wellBelow
		if pace.SlowTurns < slowTurns || finding.Get(v, f.ID()) != nil {
			continue
		}
		f.Title = "Allocations on " + f.Subject + " are close to the lock timeout"
		f.Cause = fmt.Sprintf("One disk holds the storage's lock for about %s, and Proxmox gives up on that lock after %s. "+
			"Calls through pvegate take turns, but any other that needs the lock may fail.", pace.Allocation.Round(10*time.Millisecond), v.Policy.LockTimeout)
		f.Cure = fmt.Sprintf("See what loads the storage, such as a backup or a scrub. If copies slow it down, use linked clones, "+
			"or let fewer run at once with `--copies %s=1`.", pace.Lane.Storage)
		raise = append(raise, f)
	}
	for f := range finding.All(v) {
		if f.Kind == finding.SlowStorage && !stillSlow[f.ID()] {
			cleared = append(cleared, f.ID())
		}
	}
	return raise, cleared
}

func storageFull(j *job.Job, lane string) finding.Finding {
	return finding.Finding{
		Kind: finding.FullStorage, Subject: lane, Caller: j.Asked.Caller, Title: "Storage " + lane + " is full",
		Cause: fmt.Sprintf("The %s of guest %s found no room there. Its client would give the guest up for good if it failed, so it waits.", j.Asked.Kind, label(j.Asked.VMID, j.Asked.Name)),
		Cure:  "Free some space on the storage. The job then goes on by itself, unless it has waited for longer than `--queue-wait`.",
	}
}
