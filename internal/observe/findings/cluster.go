package findings

import (
	"fmt"
	"strings"

	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
	"github.com/pvegate/pvegate/internal/pve"
)

// hearOfCluster ends the findings that a job's success has disproved, and names a guest that its failure has left.
func (w *Watcher) hearOfCluster(j *job.Job) {
	switch {
	case j.LeftHalfDone():
		w.raise(halfMade(j), eventFor)
	case j.State != job.Done:
	case j.Asked.Source != 0:
		w.clear(finding.ID(finding.CloneStuck, finding.StuckClone(j.Asked.Caller, j.Asked.Source, j.EndsOn())))
		w.over(j.Asked.Source, finding.StaleLock)
	case j.Asked.Effect == job.Removes:
		w.over(j.Asked.VMID, finding.StaleLock, finding.NeedsPurge, finding.HalfMade)
	default:
		w.over(j.Asked.VMID, finding.StaleLock)
	}
}

func halfMade(j *job.Job) finding.Finding {
	f := aboutGuest(finding.HalfMade, j.Asked.VMID, j.Asked.Caller)
	f.Title = "Guest " + label(j.Asked.VMID, j.Asked.Name) + " may be left over from a clone that failed"
	f.Cause = fmt.Sprintf("The clone of %s to node %s failed with %s after the guest had been made, and pvegate could not or might not remove it again. "+
		"The log of job %s says why.", j.Asked.Caller, j.EndsOn(), finding.Quoted(j.End.Exit), j.ID)
	f.Cure = fmt.Sprintf("Look for it on %s and %s. If nobody uses it, destroy it, and dismiss this finding.", j.Asked.Node, j.EndsOn())
	return f
}

func staleLock(e event.Event) finding.Finding {
	guestType, word, _ := strings.Cut(e.Detail, " ")
	f := aboutGuest(finding.StaleLock, e.VMID, e.Caller)
	f.Title = fmt.Sprintf("Guest %d seems to have a lock (%s) that a dead task has left", e.VMID, word)
	f.Cause = "A job's task has failed in a way that leaves it, or a write waited for it in vain and its caller could see no task behind it. " +
		"Later writes now get Proxmox's refusal at once."
	f.Cure = fmt.Sprintf("Check that no task is at work on the guest. Then run `%s unlock %d` on its node.", map[string]string{pve.QEMU: "qm", pve.LXC: "pct"}[guestType], e.VMID)
	return f
}

// elsewhere is for a write that named the wrong node.
func elsewhere(j *job.Job, node string) finding.Finding {
	f := aboutGuest(finding.GuestMissing, j.Asked.VMID, j.Asked.Caller)
	f.Title = fmt.Sprintf("Guest %s is on node %s, where its client does not look", label(j.Asked.VMID, j.Asked.Name), node)
	f.Cause = fmt.Sprintf("%s sent a %s for it to node %s, and Proxmox looks only on the node that a call names.", j.Asked.Caller, j.Asked.Kind, finding.Quoted(j.Node()))
	f.Cure = movedCure
	return f
}
