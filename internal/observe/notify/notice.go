package notify

import (
	"cmp"
	"fmt"

	"github.com/pvegate/pvegate/internal/core"
)

var cures = map[core.Cause]string{
	core.ByProxmox:    "Put right what Proxmox names, and repeat the call. The task's log in Proxmox has the details.",
	core.ByBypass:     "Point the other tool at pvegate, or keep its IDs apart with `--id-range` or `--id-exclude`. Then repeat the call with another ID.",
	core.ByHangUp:     "Nothing was changed, so repeat the call. If the client gave up waiting, raise its timeout.",
	core.ByWait:       "See with `pvegate status` what holds the queue up, or raise `--queue-wait`. Then repeat the call.",
	core.ByNode:       "Bring the node back, or choose another. Then repeat the call.",
	core.ByCredential: "Give the client a ticket or token that Proxmox accepts, and repeat the call.",
	core.ByGuest:      "Nothing was changed. The ID has come to name another guest, so check the client's state before it repeats the call.",
	core.ByAbsence:    "The guest was already gone. If nobody meant that, look in Proxmox's tasks for who removed it.",
	core.ByUnknown:    "See in Proxmox whether the call took effect, and repeat it only if it did not.",
}

const generalCure = "Put right what the cause names, and repeat the call."

// noticeOf words an event, and reports whether anyone should hear of it.
func noticeOf(v core.View, e core.Event) (n core.Notice, worth bool) {
	switch e.Decision {
	case core.JobFailed:
		// An event can outlive the job's place in memory, and then tells less.
		j := cmp.Or(e.Job, &core.Job{Request: core.Request{Kind: "job"}, Attempts: core.Attempts{Cause: e.Cause}})
		if j.Cause == core.ByCancel || j.Stop || j.Uneventful() { // Whoever called it off knows, and so does a client that has Proxmox's own answer.
			return n, false
		}
		n = core.Notice{Title: failureTitle(j, e.VMID), Cause: e.Detail, Cure: cmp.Or(cures[j.Cause], generalCure)}
	case core.FindingRaised:
		f := v.Finding(e.Detail)
		if f == nil || f.Suspected { // It is already cured.
			return n, false
		}
		n = core.Notice{Finding: true, Title: f.Title, Cause: f.Cause + " " + f.Background, Cure: f.Cure}
	default:
		return n, false
	}
	n.VMID, n.Caller = e.VMID, e.Caller
	return n, true
}

func failureTitle(j *core.Job, vmid int) string {
	title := "The " + j.Kind
	if vmid != 0 {
		title += fmt.Sprint(" of guest ", vmid)
	}
	if j.Name != "" {
		title += " " + core.Quoted(j.Name)
	}
	if j.Node != "" {
		title += " on node " + j.Node
	}
	if !j.Ended.IsZero() {
		return title + " failed at " + j.Ended.UTC().Format("2006-01-02 15:04 UTC")
	}
	return title + " failed"
}
