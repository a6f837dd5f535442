package notify

import (
	"cmp"
	"fmt"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/event"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/observe/finding"
)

var cures = map[job.Outcome]string{
	job.FailedInProxmox:   "Put right what Proxmox names, and repeat the call. The task's log in Proxmox has the details.",
	job.IDTaken:           "Point the other tool at pvegate, or keep its IDs apart with `--id-range` or `--id-exclude`. Then repeat the call with another ID.",
	job.Dropped:           "Nothing was changed, so repeat the call. If the client gave up waiting, raise its timeout.",
	job.WaitedTooLong:     "See with `pvegate status` what holds the queue up, or raise `--queue-wait`. Then repeat the call.",
	job.NodeDown:          "Bring the node back, or choose another. Then repeat the call.",
	job.CredentialRefused: "Give the client a ticket or token that Proxmox accepts, and repeat the call.",
	job.GuestChanged:      "Nothing was changed. The ID has come to name another guest, so check the client's state before it repeats the call.",
	job.GuestGone:         "The guest was already gone. If nobody meant that, look in Proxmox's tasks for who removed it.",
	job.OutcomeUnknown:    "See in Proxmox whether the call took effect, and repeat it only if it did not.",
}

const generalCure = "Put right what the cause names, and repeat the call."

// noticeOf words an event, and reports whether anyone should hear of it.
func noticeOf(v core.View, e event.Event) (n Notice, worth bool) {
	switch e.Decision {
	case event.JobFailed:
		// An event can outlive the job's place in memory, and then tells less.
		j := cmp.Or(e.Job, &job.Job{Asked: job.Request{Kind: "job"}, End: job.End{Outcome: e.Outcome}})
		if j.End.Outcome == job.Cancelled || j.Control.Cancelled || j.Uneventful() { // Whoever called it off knows, and so does a client that has Proxmox's own answer.
			return n, false
		}
		n = Notice{Title: failureTitle(j, e.VMID), Cause: e.Detail, Cure: cmp.Or(cures[j.End.Outcome], generalCure)}
	case finding.Raised:
		f := finding.Get(v, e.Detail)
		if f == nil || f.Suspected { // It is already cured.
			return n, false
		}
		n = Notice{Finding: true, Title: f.Title, Cause: f.Cause + " " + f.Background, Cure: f.Cure}
	default:
		return n, false
	}
	n.VMID, n.Caller = e.VMID, e.Caller
	return n, true
}

func failureTitle(j *job.Job, vmid int) string {
	title := "The " + j.Asked.Kind
	if vmid != 0 {
		title += fmt.Sprint(" of guest ", vmid)
	}
	if j.Asked.Name != "" {
		title += " " + finding.Quoted(j.Asked.Name)
	}
	if node := j.ShownOn(); node != "" {
		title += " on node " + node
	}
	if !j.End.At.IsZero() {
		return title + " failed at " + j.End.At.UTC().Format("2006-01-02 15:04 UTC")
	}
	return title + " failed"
}
