package migrate

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/pve"
)

// Today a job says what it changes and relies on, and where it leaves its guest. The releases of format 1
// stored none of that, so it is worked out here as package rules would, but without asking Proxmox.

// complete fills in the requests of all unfinished jobs.
func complete(jobs []*job.Job, unseal Unseal) {
	slices.SortFunc(jobs, job.ByArrival)
	ahead := map[int][]*job.Job{}
	for _, j := range jobs {
		asked := &j.Asked
		call := strings.TrimPrefix(asked.Kind, asked.GuestType+"-")
		params, home := openCall(j, unseal)
		if call == "migrate" {
			home = params["target"]
		}
		asked.Home = cmp.Or(asked.Home, home)
		if asked.Touch == (job.Touch{}) {
			asked.Touch = touchOf(call, params)
			notThereYet := func(earlier *job.Job) bool { return makes(earlier) || movesTo(earlier, asked.Node) }
			asked.Emergency = (call == "stop" || call == "reset") && (params.Bool("skiplock") || !slices.ContainsFunc(ahead[asked.VMID], notThereYet))
		}
		ahead[asked.VMID] = append(ahead[asked.VMID], j)
	}
}

func makes(j *job.Job) bool {
	return !j.Control.Parked && (j.Asked.Effect == job.Makes || (j.Asked.Effect == job.Replaces && j.State != job.Queued))
}

func movesTo(j *job.Job, node string) bool { return j.Asked.Node != node && j.Asked.Home == node }

// openCall returns a job's parameters, and the node for its new guest. A call that does not open has
// neither. Its job fails for that reason when its turn comes, and stops no other.
func openCall(j *job.Job, unseal Unseal) (params pve.Params, home string) {
	var payload struct {
		Request pve.Request `json:"request"`
		Trace   struct {
			Home string `json:"home"`
		} `json:"trace"`
	}
	plain, err := unseal(core.JobKey(j.ID), j.Step().Sealed)
	if err != nil || json.Unmarshal(plain, &payload) != nil {
		return nil, ""
	}
	_, query, _ := strings.Cut(payload.Request.Target, "?")
	params, _ = pve.ParseParams(query, payload.Request.ContentType, payload.Request.Body)
	return params, payload.Trace.Home
}

// touchOf takes a call's name without its type of guest. Where rules would go by
// the guest's state, it takes the reading that rules has for a caller who may not see that.
func touchOf(call string, params pve.Params) job.Touch {
	t := job.Touch{Changes: job.Everything, Minds: job.Whole | job.Started | job.Paused | job.Options | job.Disks | job.Snapshots, Needs: job.Whole}
	changes := func(parts, minds job.Parts) { t.Changes, t.Minds = parts, minds|job.Whole }
	dependsOnPower := func() { t.Minds, t.Needs = t.Minds|job.Started, t.Needs|job.Stopped }
	leavesRunning := func() { t.Changes, t.Needs = t.Changes|job.Started, t.Needs|job.Stopped }

	switch call {
	case "clone":
		changes(job.Whole|job.Stopped, t.Minds|job.Firewall)
		t.Needs |= job.Started
		if params.Has("snapname") {
			t.Needs |= job.Snapshots
		}
	case "create":
		changes(job.Whole|job.Stopped, t.Minds|job.Firewall)
		if params.Bool("start") || params.Bool("live-restore") {
			t.Changes = job.Whole
			leavesRunning()
		}
	case "destroy":
		changes(job.Whole, t.Minds|job.Firewall)
	case "template", "remote-migrate":
		t.Changes = job.Whole
	case "migrate":
		t.Changes = job.Whole
		if !params.Bool("online") && !params.Bool("restart") {
			dependsOnPower()
		}
	case "start", "resume":
		changes(job.Paused, job.Paused|job.Options|job.Disks|job.Started)
		leavesRunning()
	case "stop":
		t.Changes = job.Stopped
	case "reset":
		t.Changes = job.Paused
	case "shutdown":
		changes(job.Stopped, job.Paused|job.Started)
	case "reboot":
		changes(job.Started, job.Paused)
		dependsOnPower()
	case "pause":
		t.Changes = job.Paused
		dependsOnPower()
	case "suspend":
		t.Changes = job.Paused
		if params.Bool("todisk") {
			t.Changes = job.Stopped | job.Disks
		}
		dependsOnPower()
	case "snapshot":
		t.Changes = job.Snapshots
		if params.Bool("vmstate") {
			dependsOnPower()
		}
	case "delete-snapshot", "snapshot-config":
		changes(job.Snapshots, job.Snapshots)
		t.Needs |= job.Snapshots
	case "rollback": // The snapshot may or may not have the guest's memory.
		t.Changes, t.Needs = job.Whole|job.Stopped, t.Needs|job.Snapshots
		leavesRunning()
	case "backup":
		changes(job.Nothing, job.Options|job.Disks)
	case "config":
		changes(job.Options|job.Disks, job.Options|job.Disks|job.Started)
	case "cloudinit":
		changes(job.Options, job.Options|job.Started)
	case "move-disk", "move-volume", "resize":
		changes(job.Disks, job.Disks|job.Snapshots|job.Started)
	case "volume-allocate", "volume-delete":
		changes(job.Whole, job.Disks)
	}
	return t
}
