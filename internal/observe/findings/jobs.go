package findings

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
)

func (w *Watcher) hearEnd(j *core.Job) {
	done := j.State == core.Done
	switch {
	case j.Claims() && done:
		w.over(j.VMID, core.IDBypassed)
		w.startClock(j.VMID)
		for _, lane := range j.Lanes {
			w.clear(core.FindingID(core.FullStorage, lane.String()))
		}
	case j.Claims():
		w.over(j.VMID, core.Unconfigured)
	case j.Effect == core.Removes && done:
		w.over(j.VMID, core.AgentSilent, core.ExecFailing, core.Unconfigured)
	}
	if j.Cause == core.ByBypass {
		w.raise(bypassed(j), eventFor)
	}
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
		remove = fmt.Sprintf("find it with `pvesm list %s --vmid %d` and remove it with `pvesm free`", storage, j.VMID)
	}
	f.Cure = fmt.Sprintf("Check that no guest uses it. Then, on node %s, %s, and dismiss this finding.", j.Node, remove)
	return f
}
