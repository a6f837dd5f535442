package findings

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

func (w *Watcher) hearStart(j *job.Job) {
	if j.Claims() && !j.Finished() { // Heard again after its end, it would undo what has happened since.
		w.over(j.Asked.VMID, finding.NeverStarted, finding.Unclaimed) // They are about the ID's last guest.
		w.suspectUnconfigured(j)
	}
}

func (w *Watcher) hearEnd(j *job.Job) {
	done := j.State == job.Done
	switch {
	case j.Claims() && done:
		w.over(j.Asked.VMID, finding.IDBypassed)
		w.startClock(j)
		w.suspectUnclaimed(j)
		for _, lane := range j.Step().Lanes {
			w.clear(finding.ID(finding.FullStorage, lane.String()))
		}
	case j.Claims():
		w.over(j.Asked.VMID, finding.Unconfigured)
	case j.Asked.Effect == job.Removes && done:
		w.over(j.Asked.VMID, finding.AgentSilent, finding.ExecFailing, finding.Unconfigured, finding.NeverStarted, finding.Unclaimed, finding.SharedGuest, finding.IDLost)
	}
	w.hearOfCluster(j)
	if j.End.Outcome == job.IDTaken {
		w.raise(bypassed(j), eventFor)
	}
}

// suspectUnclaimed is for a guest whose client seems not to know of it. Any call of that client about the guest shows that it does.
func (w *Watcher) suspectUnclaimed(j *job.Job) {
	policy := w.Ledger.Policy()
	// A client that is kept waiting gets a task ID of pvegate's only when something breaks in, such as a restart.
	held := policy.Client(j.Asked.Client).With(policy.TeamOf(j.Asked.Caller)).AnswerAfter == 0
	unaware := func(j *job.Job) bool {
		return j != nil && (j.Reply.Unanswered || (held && j.Reply.TaskID == j.Reply.IDToIssue && !j.Reply.Seen))
	}
	if !unaware(j) {
		return
	}
	f := aboutGuest(finding.Unclaimed, j.Asked.VMID, j.Asked.Caller)
	f.Title = "Guest " + label(j.Asked.VMID, j.Asked.Name) + " was made, but its client seems not to know"
	f.Cause = fmt.Sprintf("The %s of %s succeeded at %s, but the client had hung up or pvegate had stopped before it was told. "+
		"It has not asked about the guest since, and may have made another.", j.Asked.Kind, j.Asked.Caller, stamp(j.End.At))
	f.Cure = "If no client has the guest in its state, destroy it, or import it there. pvegate never destroys a guest by itself."
	w.Ledger.Later(func(tx *core.Tx) {
		if unaware(tx.Job(j.ID)) {
			suspect(tx, f, w.After)
		}
	})
}

func bypassed(j *job.Job) finding.Finding {
	f := aboutGuest(finding.IDBypassed, j.Asked.VMID, j.Asked.Caller)
	f.Title = fmt.Sprintf("ID %d was taken by someone who bypassed pvegate", j.Asked.VMID)
	f.Cause = fmt.Sprintf("%s had asked for guest %s, but before its job ran, another guest got that ID straight from Proxmox. "+
		"The job failed, and the guest that is there is not this caller's.", j.Asked.Caller, label(j.Asked.VMID, j.Asked.Name))
	f.Cure = fmt.Sprintf("Point the other tool at pvegate, or keep its IDs apart with `--id-range` or `--id-exclude`. "+
		"Once the client no longer takes the guest for its own, run `pvegate release %d`.", j.Asked.VMID)
	return f
}

func orphanID(vmid int, disk string) string {
	return finding.ID(finding.OrphanedDisk, orphanSubject(vmid, disk))
}

func orphanSubject(vmid int, disk string) string { return strconv.Itoa(vmid) + "/" + disk }

func orphaned(j *job.Job, disk, node string) finding.Finding {
	f := aboutGuest(finding.OrphanedDisk, j.Asked.VMID, j.Asked.Caller)
	f.Subject = orphanSubject(j.Asked.VMID, disk)
	f.Title = fmt.Sprintf("Guest %s has left %s behind", label(j.Asked.VMID, j.Asked.Name), disk)
	f.Cause = fmt.Sprintf("The %s of %s could not free it, most likely because something else held the storage's lock, or a migration was cut short. "+
		"It takes up space, and pvegate never deletes a disk.", j.Asked.Kind, j.Asked.Caller)
	// The log's reader has held the disk's name to characters that mean nothing to a shell.
	remove := "run `pvesm free " + disk + "`"
	if storage, unnamed := strings.CutPrefix(disk, core.UnnamedDisk); unnamed {
		remove = fmt.Sprintf("find it with `pvesm list %s --vmid %d` and give the ID in its first column to pvesm's free command", storage, j.Asked.VMID)
	}
	f.Cure = fmt.Sprintf("Check that no guest uses it. Then, on node %s, %s, and dismiss this finding.", node, remove)
	return f
}
