package rules

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// A call is judged on arrival, by what is ahead of it. If Proxmox would refuse it even after the earlier
// calls have run, it is refused now: later, something else might have made it acceptable. What it
// relies on is noted too, for engine.Premises.

// checkOnArrival runs for every call that is about to become a job.
func (p *plan) checkOnArrival(known forms) {
	if !p.authorized() {
		return
	}
	waits := engine.Read(p.Call, func(v core.View) bool { return v.Table().WouldWait(*p.Draft()) })
	if waits && !p.Asked.Emergency {
		p.judgeParams(known)
	}
	if making := p.making(); making != nil && making.EndsOn() != p.Guest.Node && !p.arrives() {
		if making.MadeOn() == p.Guest.Node { // The guest only passes through this node, where Proxmox would let the call touch it.
			p.fail(pve.Failure(http.StatusInternalServerError, p.Guest.Locked("clone")))
		}
		p.missing(p.Guest.Missing())
	}
	if p.Asked.Emergency || p.Guest.VMID == 0 {
		return
	}
	if !p.Asked.Effect.Claims() {
		p.config("") // It refuses a call on the wrong node, and notes the guest's identity.
	}
	if p.power != 0 {
		p.judgePower()
	}
}

// forms has the shapes of the parameters that Proxmox is known to accept for a call. They only spare
// it a question: about any other parameter or value, Proxmox is asked. A name such as "lxc hostname" holds for that type of guest only.
type forms map[string]*regexp.Regexp

var (
	flag    = regexp.MustCompile(`^[01]$`)
	number  = regexp.MustCompile(`^\d{1,9}$`)
	anyText = regexp.MustCompile(``)
	dnsName = regexp.MustCompile(`^([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?$`)
)

// check reports whether all the parameters have known forms, and whether one is known and lacks its form.
func (f forms) check(guestType string, params pve.Params) (sure, malformed bool) {
	sure = true
	for name, value := range params {
		switch form := cmp.Or(f[name], f[guestType+" "+name]); {
		case form == nil:
			sure = false
		case !form.MatchString(value) || pve.IsList(value):
			sure, malformed = false, true
		}
	}
	return sure && f != nil, malformed
}

// judgeParams refuses a call that Proxmox would, in Proxmox's words.
func (p *plan) judgeParams(known forms) {
	sure, malformed := known.check(p.Guest.Type, p.Params)
	if sure {
		return
	}
	target := p.Target
	if p.IDParam != "" {
		target = target.With(p.IDParam, strconv.Itoa(pve.MaxID))
	}
	switch reply, err := p.Proxmox.Check(p.Ctx, target, p.Request()); {
	case reply == nil && err == nil:
	case err == nil && (reply.OK() || reply.Status == http.StatusBadRequest): // If it has run after all, it must not run again.
		p.decide(engine.Answer(reply, nil))
	case err == nil && reply.Status == http.StatusForbidden && malformed:
		p.fail(reply)
	default: // The guest may have no ACL yet, or its node may be down.
		p.Asked.Doubtful = true
	}
}

// requires says that Proxmox refuses the call unless its guest is core.Started, or core.Stopped.
func (p *plan) requires(state job.Parts) {
	p.power = state
	p.Asked.Touch.Minds |= job.Started
	p.Asked.Touch.Needs |= job.Stopped
}

// dependsOnPower says that the call does one thing to a guest that runs, and another to one that does not.
func (p *plan) dependsOnPower() { p.requires(job.Power) }

// leavesRunning says that the call starts its guest, and so would undo a stop that overtook it.
func (p *plan) leavesRunning() {
	p.Asked.Touch.Changes |= job.Started
	p.Asked.Touch.Needs |= job.Stopped
}

// judgePower works out whether the guest will run when the call's turn comes. Where the caller may not
// see that, the call keeps the dangerous reading: it fails if a stop overtakes it.
func (p *plan) judgePower() {
	earlier := slices.DeleteFunc(slices.Clone(p.ahead), func(j *job.Job) bool { return !j.Asked.Touch.Changes.Has(job.Power) })
	status := p.status()
	now := map[string]job.Parts{"running": job.Started, "stopped": job.Stopped}[status.Status]
	after, mayRun := now, now != job.Stopped && p.making() == nil
	for _, j := range earlier {
		after, mayRun = j.Asked.Touch.Changes&job.Power, mayRun || j.Asked.Touch.Changes.Has(job.Started)
	}
	switch settled := len(earlier) == 0 && now != 0; {
	case settled && p.power == job.Power:
		p.Notes.Premises.Power = status.Status
	case settled && now != p.power && !p.goesToHA() && !p.powerTaskAtWork():
		p.passThrough()
	case after != p.power && p.power != job.Power:
		p.Asked.Doubtful = true
	}
	if touch := &p.Asked.Touch; !mayRun && touch.Changes&job.Started == 0 { // Then a stop changes nothing, but a start would.
		touch.Needs = touch.Needs&^job.Stopped | job.Started
	}
	p.Asked.Touch.Needs &^= p.unspoiltBy
}

// status reads the state of the guest in the path, once. It is empty if the caller may not read it.
func (p *plan) status() pve.Status {
	if p.statusRead == nil && p.authorized() && !p.awaitsGuest() {
		status, _ := p.Proxmox.Status(p.Ctx, p.Guest)
		p.statusRead = &status
	}
	if p.statusRead == nil {
		return pve.Status{}
	}
	return *p.statusRead
}

// powerTaskAtWork reports whether a task that bypassed pvegate is starting or stopping the guest.
func (p *plan) powerTaskAtWork() bool {
	tasks, _ := p.Proxmox.ActiveTasks(p.Ctx, p.Guest.Node) // Without the list no task is known.
	return slices.ContainsFunc(tasks, func(t pve.UPID) bool { return t.ID == strconv.Itoa(p.Guest.VMID) && pve.ChangesPower(t.Type) })
}

// relyOnSlots notes what is in the slots that a call names, such as scsi1 or net0, so that it can never
// hit a disk or device that came after it. A slot that earlier calls may change is noted only if
// the call means to fill it, and finds it free.
func (p *plan) relyOnSlots(config pve.Params, keys ...string) {
	unsettled := slices.ContainsFunc(p.ahead, func(j *job.Job) bool { return j.Asked.Touch.Changes.Has(job.Whole | job.Disks) })
	for _, key := range keys {
		occupant := config.Occupant(key)
		fills := occupant == "" && strings.TrimSpace(p.Params[key]) != ""
		relies := (fills && pve.IsSlot(key)) || (!unsettled && pve.IsDiskKey(key))
		if config == nil {
			// A guest that is still to be made reads as empty, so the client may take any slot for free. A cloud-init drive holds no data.
			disk, _ := p.Params.Disk(key)
			relies = fills && pve.IsDiskKey(key) && p.making() != nil && !disk.CloudInit
		}
		if !relies {
			continue
		}
		if p.Notes.Premises.Slots == nil {
			p.Notes.Premises.Slots = map[string][]string{}
		}
		p.Notes.Premises.Slots[key] = []string{occupant, p.Params.Occupant(key)}
	}
	if config.Has("lock") {
		p.Notes.Premises.Lock = p.Guest.Locked(config["lock"])
	}
}
