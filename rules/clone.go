package rules

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
	"github.com/pvegate/pvegate/rules/tasklog"
)

// A clone, from request to result:
//
//  1. planClone checks the caller, and names the ID to claim, the source and the storages.
//  2. plan.submit makes locks of those. engine.Submit stores the job, and keeps the client until there is a task ID.
//  3. When the job has its locks, confirmSource looks at the source, and the call is sent.
//  4. tasklog.Clone follows the task, and frees the storage for the next job while this one copies.
//  5. It is repeated after a timeout on a storage's lock, as any Repeatable step is, and after the errors that
//     judgeClone knows. If its reply is lost, findClone looks for it.
//
// A clone that Proxmox would not make on another node gets further steps from travel.go.
var clone = &kind{plan: planClone, newID: "newid", forms: cloneForms, Kind: engine.Kind{
	Tasks:  map[string]string{"qemu-clone": "qmclone", "lxc-clone": "vzclone"},
	Before: beforeClone,
	NewLog: tasklog.Clone,
	Judge:  judgeClone,
	After:  noteCloneLocks,
	Find:   findClone,

	IsCopying:    fillsSubvolume,
	NewGuestLock: map[string]string{pve.QEMU: "clone"},
}}

func planClone(p *plan) {
	source := p.Guest.VMID
	p.needOnGuest("VM.Clone")
	if !p.Params.Has("newid") { // Proxmox would refuse that, so pvegate can take it to mean "pick an ID".
		p.IDParam = "newid"
	}
	p.claim("newid", job.Makes)
	p.Asked.Home = cloneTarget(p.Params)
	// A clone that fails frees its disks and removes its config.
	p.Asked.Source, p.Step.Repeatable = source, true
	// Clones share their source, and a later write to it waits until they have ended.
	p.Step.Take(job.GuestLock(source), job.Shared)

	// The clone fails if a later start of its source goes first, since a copy of a running guest is like one of a crashed guest.
	p.Asked.Touch.Needs |= job.Started
	if p.Params.Has("snapname") {
		p.Asked.Touch.Needs |= job.Snapshots
	}

	config := p.config(p.Params["snapname"])
	p.Asked.Lasting = config.Bool("protection")               // The new guest inherits that, so its removal would be refused.
	if config == nil && len(p.ahead) == 0 && p.authorized() { // A token that may not read the source gets 403 for a missing one too.
		exists, err := p.Proxmox.Exists(p.Ctx, source)
		if p.fail(err); !exists {
			p.passThrough()
		}
	}
	if !p.Params.Has("snapname") {
		p.Notes.SourceIdentity = p.identity(config)
	}
	linked := pve.IsLinkedClone(p.Params, config)
	noSuchStorage := p.Params.Has("storage") && !pve.ValidStorage(strings.TrimSuffix(p.Params["storage"], "\n"))
	if noSuchStorage || (linked && (p.Params.Has("storage") || p.Params.Has("format"))) {
		return // It takes no turn, so that its client gets Proxmox's refusal at once.
	}
	storage, possible := p.travel(config)
	if !possible {
		return
	}
	if !linked || p.Instead.Get("full") == "1" { // A linked clone copies nothing, and so waits for no copy to end.
		p.copies()
	}
	if len(p.Then) > 0 { // A batch ends soonest if those with the longest way go first.
		p.Step.Class = min(p.Step.Class, job.Prompt)
	}
	if locksItsSource(p, config) {
		p.Step.Take(job.SourceLock(source), job.Exclusive)
	}
	// Each disk lands on the storage that is named, or else on that of its original.
	if config == nil {
		p.use(p.Guest.Node, storage)
	}
	for _, disk := range config.Disks() {
		if disk.Storage = cmp.Or(storage, disk.Storage); !disk.Unused {
			p.allocate(disk)
			p.Notes.NewDisks++
		}
	}
}

// cloneTarget returns the node that a clone names for its new guest, or "".
func cloneTarget(params pve.Params) string {
	if target := params["target"]; target != "localhost" && pve.ValidNode(target) {
		return target
	}
	return ""
}

var cloneForms = forms{
	"newid": anyText, // The claim has checked it.
	"full":  flag, "bwlimit": number, "description": anyText,
	"qemu name": dnsName, "lxc hostname": dnsName, "target": regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`),
	"storage":     regexp.MustCompile(`^[a-zA-Z][\w.-]*[a-zA-Z0-9]$`),
	"qemu format": regexp.MustCompile(`^(raw|qcow2|vmdk)$`),
	"pool":        regexp.MustCompile(`^[a-zA-Z][\w.-]*$`),
}

// locksItsSource reports whether Proxmox lets only one clone at a time copy the source: a container, or a running VM.
func locksItsSource(p *plan, config pve.Params) bool {
	if p.Guest.Type == pve.LXC || config == nil || config.Bool("template") || !p.authorized() {
		return p.Guest.Type == pve.LXC
	}
	return p.status().Status != "stopped"
}

func beforeClone(ctx context.Context, a *engine.Attempt) *core.Result {
	noteSubvolumes(ctx, a)
	return confirmSource(ctx, a)
}

// confirmSource fails a clone whose source was replaced, behind pvegate's back, while it waited.
func confirmSource(ctx context.Context, a *engine.Attempt) *core.Result {
	if a.Job.Waiting.Before == 0 {
		return nil
	}
	return a.ConfirmGuest(ctx, a.Job.Asked.Source, a.Payload.Notes.SourceIdentity)
}

var poolLocked = regexp.MustCompile(`^clone failed: can't add VM \d+ to pool '[^']+': ` + usersTimeout)

// sizeUnread means that LVM was too busy to give a disk's size within 10 s. The clone has cleaned up.
var sizeUnread = regexp.MustCompile(`^clone failed: command '/sbin/lvs .*' failed: got timeout$`)

// stateChanged means that the source was started or stopped just as the clone began.
const stateChanged = "unexpected state change"

// judgeClone repeats what fails before the clone has begun. It takes the locks of its
// source and its new ID first, and a VM's writes nothing until its task runs. But a
// container's has written two configs before it starts its task.
func judgeClone(a *engine.Attempt, text string) job.Outcome {
	switch {
	case pve.IDInUse(text):
		return job.IDTaken
	case leavesBothLocked(a, text):
		return job.FailedInProxmox
	case pve.GuestTimeout(text) == a.Job.Asked.VMID, text == stateChanged, sizeUnread.MatchString(text):
		return job.Transient
	case poolLocked.MatchString(text) && a.Job.MadeOn() == a.Job.Node(): // It has cleaned up, unless its config had gone to another node.
		return job.Transient
	case pve.ConfigIsReadOnly(text) && a.Job.Asked.GuestType == pve.QEMU: // Once it has written a config, the text begins "clone failed".
		return engine.NoQuorum
	}
	return judgeWrite(a, text)
}

// leavesBothLocked reports whether a container's clone has failed after it locked both configs, and before it could clean up.
func leavesBothLocked(a *engine.Attempt, text string) bool {
	return a.Job.Asked.GuestType == pve.LXC && (pve.WorkerNotStarted(text) || text == stateChanged)
}

func noteCloneLocks(_ context.Context, a *engine.Attempt, o *core.Result) {
	if leavesBothLocked(a, o.Exit) {
		o.LocksLeft = map[int]string{a.Job.Asked.Source: "disk", a.Job.Asked.VMID: "create"}
	}
}

// findClone reads the candidates' logs, because a clone's task bears the ID of its source.
func findClone(ctx context.Context, a *engine.Attempt) (engine.Found, error) {
	tasks, err := a.Candidates(ctx)
	if err != nil {
		return engine.Found{}, err
	}
	var mute []pve.Task
	for _, task := range tasks {
		upid, _ := pve.ParseUPID(task.UPID)
		lines, err := a.Proxmox.TaskLog(ctx, upid, 0)
		if err != nil {
			return engine.Found{}, err
		}
		if target, says := tasklog.CloneTarget(lines); !says {
			mute = append(mute, task)
		} else if target == a.Job.Asked.VMID {
			return engine.Found{Task: task.UPID}, nil
		}
	}
	return findClonedGuest(ctx, a, mute)
}

// findClonedGuest serves where no log names the new ID. The guest counts as the
// job's only if it has the name asked for, and one of the mute tasks succeeded.
func findClonedGuest(ctx context.Context, a *engine.Attempt, mute []pve.Task) (engine.Found, error) {
	exists, err := a.Proxmox.Exists(ctx, a.Job.Asked.VMID)
	if err != nil || !exists {
		return engine.NoTrace, err
	}
	taken := engine.Found{Fallback: &core.Result{Outcome: job.IDTaken}}
	if slices.ContainsFunc(mute, func(t pve.Task) bool { return t.EndTime == 0 }) {
		taken.Fallback = nil
	}
	if !slices.ContainsFunc(mute, func(t pve.Task) bool { return pve.Succeeded(t.Status) }) {
		return taken, nil
	}
	guest := a.Guest(a.Job.Asked.VMID)
	guest.Node = a.Job.MadeOn()
	config, err := a.Proxmox.Config(ctx, guest, "")
	if pve.IsMissing(err) || pve.StatusOf(err) == http.StatusForbidden {
		return taken, nil
	}
	if err == nil && !config.Has("lock") && (a.Job.Asked.Name == "" || a.Job.Asked.Name == config.GuestName()) {
		return engine.Found{Outcome: &core.Result{Outcome: job.Succeeded, Exit: "OK"}}, nil
	}
	return taken, err
}
