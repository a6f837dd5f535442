package findings

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
)

func (w *Watcher) hearStart(j *core.Job) {
	if j.Claims() && !j.Finished() { // Heard again after its end, it would undo what has happened since.
		w.over(j.VMID, core.NeverStarted, core.Unclaimed) // They are about the ID's last guest.
		w.suspectUnconfigured(j)
	}
}

func (w *Watcher) hearEnd(j *core.Job) {
	done := j.State == core.Done
	switch {
	case j.Claims() && done:
		w.over(j.VMID, core.IDBypassed)
		w.startClock(j)
		w.suspectUnclaimed(j)
		for _, lane := range j.Lanes {
			w.clear(core.FindingID(core.FullStorage, lane.String()))
		}
	case j.Claims():
		w.over(j.VMID, core.Unconfigured)
	case j.Effect == core.Removes && done:
		w.over(j.VMID, core.AgentSilent, core.ExecFailing, core.Unconfigured, core.NeverStarted, core.Unclaimed, core.SharedGuest, core.IDLost)
	}
	if j.Cause == core.ByBypass {
		w.raise(bypassed(j), eventFor)
	}
}

// suspectUnclaimed is for a guest whose client seems not to know of it. Any call of that client about the guest shows that it does.
func (w *Watcher) suspectUnclaimed(j *core.Job) {
	policy := w.Ledger.Policy()
	// A client that is kept waiting gets a task ID of pvegate's only when something breaks in, such as a restart.
	held := policy.Client(j.Client).With(policy.TeamOf(j.Caller)).AnswerAfter == 0
	unaware := func(j *core.Job) bool {
		return j != nil && (j.Unanswered || (held && j.TaskID == j.IDToIssue && !j.Seen))
	}
	if !unaware(j) {
		return
	}
	f := aboutGuest(core.Unclaimed, j.VMID, j.Caller)
	f.Title = "Guest " + label(j.VMID, j.Name) + " was made, but its client seems not to know"
	f.Cause = fmt.Sprintf("The %s of %s succeeded at %s, but the client had hung up or pvegate had stopped before it was told. "+
		"It has not asked about the guest since, and may have made another.", j.Kind, j.Caller, stamp(j.Ended))
	f.Cure = "If no client has the guest in its state, destroy it, or import it there. pvegate never destroys a guest by itself."
	w.Ledger.Later(func(tx *core.Tx) {
		if unaware(tx.Job(j.ID)) {
			suspect(tx, f, w.After)
		}
	})
}

func bypassed(j *core.Job) core.Finding {
	f := aboutGuest(core.IDBypassed, j.VMID, j.Caller)
	f.Title = fmt.Sprintf("ID %d was taken by someone who bypassed pvegate", j.VMID)
	f.Cause = fmt.Sprintf("%s had asked for guest %s, but before its job ran, another guest got that ID straight from Proxmox. "+
		"The job failed, and the guest that is there is not this caller's.", j.Caller, label(j.VMID, j.Name))
	f.Cure = fmt.Sprintf("Point the other tool at pvegate, or keep its IDs apart with `--id-range` or `--id-exclude`. "+
		"Once the client no longer takes the guest for its own, run `pvegate release %d`.", j.VMID)
	return f
}

func orphanID(vmid int, disk string) string {
	return core.FindingID(core.OrphanedDisk, orphanSubject(vmid, disk))
}

func orphanSubject(vmid int, disk string) string { return strconv.Itoa(vmid) + "/" + disk }

func orphaned(j *core.Job, disk string) core.Finding {
	f := aboutGuest(core.OrphanedDisk, j.VMID, j.Caller)
	f.Subject = orphanSubject(j.VMID, disk)
	f.Title = fmt.Sprintf("Guest %s has left %s behind", label(j.VMID, j.Name), disk)
	f.Cause = fmt.Sprintf("The %s of %s could not free it, most likely because something else held the storage's lock. "+
		"It takes up space, and pvegate never deletes a disk.", j.Kind, j.Caller)
	// The log's reader has held the disk's name to characters that mean nothing to a shell.
	remove := "run `pvesm free " + disk + "`"
	if storage, unnamed := strings.CutPrefix(disk, core.UnnamedDisk); unnamed {
		remove = fmt.Sprintf("find it with `pvesm list %s --vmid %d` and give the ID in its first column to pvesm's free command", storage, j.VMID)
	}
	f.Cure = fmt.Sprintf("Check that no guest uses it. Then, on node %s, %s, and dismiss this finding.", j.Node, remove)
	return f
}
