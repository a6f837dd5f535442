package findings

import (
	"fmt"
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/explain"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

// lockChanges returns the findings to raise and to clear about storages whose lock is held from outside.
func lockChanges(v core.View) (raise []finding.Finding, cleared []string) {
	for _, lane := range explain.LockedFromOutside(v) {
		f := finding.Finding{Kind: finding.LockedStorage, Subject: lane.String()}
		f.Title = "The lock of storage " + f.Subject + " is held from outside pvegate"
		f.Cause = fmt.Sprintf("A job gave up on the lock after %s, and the next attempt cannot get it either. No job of pvegate's has it, "+
			"so something else does: a tool that goes straight to Proxmox, a command at a node's shell, or one that hangs.", v.Policy.LockTimeout)
		f.Cure = fmt.Sprintf("Look for a running task in Proxmox's task list, or for a pvesm, qm or pct process on the node. "+
			"Jobs go on by themselves once the lock is free, but each fails after %d attempts.", v.Policy.Attempts)
		if finding.Get(v, f.ID()) == nil {
			raise = append(raise, f)
		}
	}
	for f := range finding.All(v) {
		if f.Kind == finding.LockedStorage && !stillLocked(v, f) {
			cleared = append(cleared, f.ID())
		}
	}
	return raise, cleared
}

// stillLocked reports whether jobs still want the storage, and none has had its lock since the finding.
func stillLocked(v core.View, f *finding.Finding) (wanted bool) {
	for j := range v.Jobs() {
		at := slices.IndexFunc(j.Step().Lanes, func(l job.Lane) bool { return l.String() == f.Subject })
		if at < 0 {
			continue
		}
		if v.Pace().Of(j.Step().Lanes[at]).LastTurn.After(f.Since) || (j.State == job.Done && j.Attempt.Sent.After(f.Since)) {
			return false
		}
		wanted = wanted || !j.Finished()
	}
	return wanted
}
