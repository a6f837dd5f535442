package findings

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
)

// unnamedDisk begins the description of an orphan whose log gave only its storage.
const unnamedDisk = "a disk on "

func (w *Watcher) hearEnd(j *core.Job) {
	done := j.State == core.Done
	switch {
	case j.Claims && done:
		w.over(j.VMID, core.IDBypassed)
		w.startClock(j.VMID)
	case j.Claims:
		w.over(j.VMID, core.Unconfigured)
	case j.Destroys && done:
		w.over(j.VMID, core.AgentSilent, core.ExecFailing, core.Unconfigured)
	case done:
		w.clearRemoved(j)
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
	remove := "run `pvesm free " + disk + "`"
	if storage, unnamed := strings.CutPrefix(disk, unnamedDisk); unnamed {
		remove = fmt.Sprintf("find it with `pvesm list %s --vmid %d` and remove it with `pvesm free`", storage, j.VMID)
	}
	f.Cure = fmt.Sprintf("Check that no guest uses it. Then, on node %s, %s, and dismiss this finding.", j.Node, remove)
	return f
}

// clearRemoved ends the finding about an orphan that has been deleted through pvegate.
func (w *Watcher) clearRemoved(j *core.Job) {
	for _, line := range j.Log {
		if quoted, ok := strings.CutPrefix(line, "Removed volume "); ok {
			volume := strings.Trim(quoted, "'")
			storage, _, _ := strings.Cut(volume, ":")
			w.clear(orphanID(j.VMID, volume))
			w.clear(orphanID(j.VMID, unnamedDisk+storage))
		}
	}
}
