package rules

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/job"
	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// maxLanes bounds what one call can cost in checks and locks. Beyond it, a job takes its turn on the whole node.
const maxLanes = 8

// plan is a job in the making. It reads only what the caller may read, and nothing
// before the caller's privileges so far have been confirmed.
//
// Once a step has decided the call, by passing it through or failing it, the later
// steps do nothing. So a kind's plan need check no errors.
type plan struct {
	*engine.Call
	engine.Plan
	// lanes are the storages on which the job takes a turn.
	lanes []job.Lane
	// ahead are the unfinished jobs that change the guest in the path.
	ahead []*job.Job

	// needs are still to be confirmed, each by any one of its grants.
	needs    [][]grant
	storages map[string]pve.Storage
	// configRead and statusRead are those of the guest in the path, once they have been read.
	configRead *pve.Params
	statusRead *pve.Status
	// power is the state that the call requires of its guest. unspoiltBy is taken out of what it needs.
	power, unspoiltBy job.Parts
	decided           bool
	result            engine.Result
}

// grant is a privilege on an ACL path.
type grant struct{ path, privilege string }

func onGuest(vmid int, privilege string) grant { return grant{"/vms/" + strconv.Itoa(vmid), privilege} }

// about says which guest the call is about. That is the one in its path, unless the path has none.
func (p *plan) about(g pve.Guest) {
	p.Guest, p.Asked.GuestType, p.Asked.VMID = g, g.Type, g.VMID
	if g.VMID != 0 {
		p.ahead = engine.ReadFresh(p.Call, func(v core.View) []*job.Job { return v.Locks().Writes(g.VMID) })
	}
}

// minding returns the unfinished jobs in the plan's lines that a change of these parts must wait for.
func (p *plan) minding(changes job.Parts) []*job.Job {
	return engine.ReadFresh(p.Call, func(v core.View) (jobs []*job.Job) {
		for _, need := range p.Step.Locks {
			jobs = append(jobs, v.Locks().Line(need.Lock)...)
		}
		return slices.DeleteFunc(jobs, func(j *job.Job) bool { return !j.Minds(changes) })
	})
}

// await holds a call that is to pass through, as Engine.AwaitJobs describes.
func (p *plan) await(jobs []*job.Job, goesOn func(*job.Job) bool) {
	if p.authorized() {
		p.fail(p.Engine.AwaitJobs(p.Call, jobs, goesOn))
	}
}

// changes says what the call changes, and what of other callers' calls it minds besides the guest's going.
func (p *plan) changes(parts, minds job.Parts) {
	p.Asked.Touch.Changes, p.Asked.Touch.Minds = parts, minds|job.Whole
}

// passThrough leaves the call to Proxmox, which also words any refusal better than pvegate could.
func (p *plan) passThrough() { p.decide(engine.Pass) }

func (p *plan) fail(err error) {
	if err != nil {
		p.decide(engine.Fail(err))
	}
}

func (p *plan) decide(result engine.Result) {
	if !p.decided {
		p.decided, p.result = true, result
	}
}

// need demands any one of some grants.
func (p *plan) need(anyOf ...grant) { p.needs = append(p.needs, anyOf) }

// needOnGuest demands any one of some privileges on the guest in the path. A guest
// that is still to be made has no ACL yet: its maker may queue any call for it,
// which Proxmox checks when it is sent.
func (p *plan) needOnGuest(anyOf ...string) {
	if p.ownUnmade() {
		return
	}
	var grants []grant
	for _, privilege := range anyOf {
		grants = append(grants, onGuest(p.Guest.VMID, privilege))
	}
	p.need(grants...)
}

// ownUnmade reports whether the guest in the path is one that a job of this caller has yet to make.
func (p *plan) ownUnmade() bool {
	making := p.making()
	return making != nil && making.Asked.Caller == p.Caller
}

// awaitsGuest reports whether the call is meant for a guest that a job has yet to make.
// Another caller's removal of one that is only queued is taken for a late delete of an earlier guest.
func (p *plan) awaitsGuest() bool {
	making := p.making()
	return making != nil && (making.Asked.Caller == p.Caller || making.State != job.Queued || p.Asked.Effect != job.Removes)
}

// arrives reports whether an earlier call may yet bring the guest to the node in the path.
func (p *plan) arrives() bool {
	return slices.ContainsFunc(p.ahead, func(j *job.Job) bool { return j.Asked.Node != p.Guest.Node && j.EndsOn() == p.Guest.Node })
}

func (p *plan) making() *job.Job {
	for _, j := range p.ahead {
		if j.Asked.Effect == job.Makes && j.Asked.GuestType == p.Guest.Type {
			return j
		}
	}
	return nil
}

// authorized confirms the needs so far, and reports whether planning may go on.
func (p *plan) authorized() bool {
	for ; len(p.needs) > 0 && !p.decided; p.needs = p.needs[1:] {
		if !slices.ContainsFunc(p.needs[0], p.has) {
			p.passThrough()
		}
	}
	return !p.decided
}

func (p *plan) has(g grant) bool {
	allowed, err := p.Allowed(g.path, g.privilege)
	p.fail(err)
	return allowed || p.decided
}

// claim makes the job one for a new guest, whose ID is in a parameter, and demands the right to make it.
func (p *plan) claim(param string, effect job.Effect) {
	p.Asked.Effect, p.Asked.Name, p.Asked.VMID = effect, p.Params.GuestName(), 0
	p.Asked.Touch.Changes = job.Whole | job.Stopped
	p.Asked.Touch.Minds |= job.Firewall
	if p.IDParam == "" {
		var valid bool
		if p.Asked.VMID, valid = pve.ParseVMID(p.Params[param]); !valid {
			p.passThrough()
		}
	}
	anyOf := p.onNewGuest("VM.Allocate")
	if effect == job.Replaces {
		anyOf = append(anyOf, onGuest(p.Asked.VMID, "VM.Backup"))
	}
	if p.need(anyOf...); p.authorized() && engine.Read(p.Call, func(v core.View) *limits.Span { return v.IDs().Datacenter() }) == nil {
		_ = p.ReadDatacenter() // It only serves other callers.
	}
}

// onNewGuest lists the grants of which any one gives a privilege on the guest that the call makes.
func (p *plan) onNewGuest(privilege string) (anyOf []grant) {
	if pool := p.Params["pool"]; pool != "" && len(pool) < 256 {
		anyOf = append(anyOf, grant{"/pool/" + pool, privilege})
	}
	if p.IDParam != "" {
		return append(anyOf, grant{"/vms", privilege})
	}
	return append(anyOf, onGuest(p.Asked.VMID, privilege))
}

// copies marks a job that copies data. It counts against the copy cap, and its caller's short jobs go first.
func (p *plan) copies() { p.Step.Class = p.copyClass() }

func (p *plan) copyClass() job.Class {
	if p.Client.Person {
		return job.Prompt
	}
	return job.Bulk
}

// taskless marks a call that returns no task, so that its client must be kept until it is done. A kind
// need only call it if some of its calls have a task, and others do not.
func (p *plan) taskless() {
	p.Asked.Synchronous, p.Asked.MaxStorageWait = true, p.Client.TurnWait
}

// holdUntilSent keeps a client until its call is sent, because it would not wait for a queued task.
func (p *plan) holdUntilSent() { p.Client.AnswerAfter = 0 }

// config reads the settings of the guest in the path, or of a snapshot. They are nil
// if the caller may not read them, or the guest is not yet what it will be. It also
// notes the guest's identity, which is checked again before the job is sent.
func (p *plan) config(snapshot string) pve.Params {
	if snapshot != "" {
		return p.readConfig(snapshot)
	}
	if p.configRead == nil {
		config := p.readConfig("")
		p.configRead = &config
		if config != nil && !p.Asked.Effect.Claims() {
			p.Asked.Name, p.Asked.Identity = cmp.Or(p.Asked.Name, config.GuestName()), p.identity(config)
		}
	}
	return *p.configRead
}

func (p *plan) readConfig(snapshot string) pve.Params {
	if !p.authorized() || p.awaitsGuest() {
		return nil
	}
	config, err := p.Proxmox.Config(p.Ctx, p.Guest, snapshot)
	switch status := pve.StatusOf(err); {
	case pve.IsMissing(err) && !p.arrives() && !p.goesToHA():
		if p.followSource() {
			return p.readConfig(snapshot)
		}
		p.missing(err)
	case status == http.StatusBadRequest:
		p.passThrough()
	case status != http.StatusForbidden && status != http.StatusInternalServerError: // Those are no proof that the call itself would fail.
		p.fail(err)
	}
	if config["lock"] == "clone" || config["lock"] == "create" || slices.ContainsFunc(p.ahead, (*job.Job).Claims) {
		return nil
	}
	return config
}

// missing ends a call whose guest is not on the node that it names, and will not be.
func (p *plan) missing(refusal error) {
	p.GuestMissing = true
	if p.Asked.Effect == job.Removes { // Passed through, it could hit the ID's next owner.
		p.fail(refusal)
	}
	p.passThrough()
}

// identity tells the guest from a later one with its ID. It is empty if an earlier call may change it.
func (p *plan) identity(config pve.Params) string {
	if slices.ContainsFunc(p.ahead, func(j *job.Job) bool { return p.Engine.KindOf(j).ChangesIdentity }) {
		return ""
	}
	return config.Identity()
}

// storage describes a storage. It is empty for one that the caller cannot see.
func (p *plan) storage(name string) pve.Storage {
	if p.storages == nil && p.authorized() {
		var err error
		p.storages, err = p.Storages(name)
		p.fail(err)
	}
	return p.storages[name]
}

// lanesOf returns where work on a storage queues, as seen from a node. A storage that the caller
// cannot see may be shared or not, and callers who can see it know which, so it has both lanes.
func (p *plan) lanesOf(node, name string) []job.Lane {
	local, shared := job.Lane{Node: node, Storage: name}, job.Lane{Storage: name}
	switch storage := p.storage(name); {
	case storage.Type == "":
		return []job.Lane{local, shared}
	case storage.Shared:
		return []job.Lane{shared}
	}
	return []job.Lane{local}
}

// use takes a turn on a storage as seen from a node. Without a usable name that is all which the node can reach.
func (p *plan) use(node, name string) {
	lanes := []job.Lane{{Node: node, Storage: job.AnyStorage}}
	if pve.ValidStorage(name) && len(p.lanes) < maxLanes {
		lanes = p.lanesOf(node, name)
	}
	for _, lane := range lanes {
		if !slices.Contains(p.lanes, lane) {
			p.lanes = append(p.lanes, lane)
		}
	}
}

// allocate takes the turns for new disks, which need a privilege on their storage unless they are cloud-init drives.
func (p *plan) allocate(disks ...pve.Disk) {
	for _, disk := range disks {
		if pve.ValidStorage(disk.Storage) && !disk.CloudInit && len(p.lanes) < maxLanes {
			p.need(grant{"/storage/" + disk.Storage, "Datastore.AllocateSpace"})
		}
		p.use(p.Guest.Node, disk.Storage)
	}
}

// useStorageOf takes a turn where one disk is, if the guest has it.
func (p *plan) useStorageOf(config pve.Params, key string) {
	if disk, ok := config.Disk(key); ok {
		p.use(p.Guest.Node, disk.Storage)
	}
}

// useDisks takes turns wherever some disks of the guest are, or will be once the jobs ahead are done.
func (p *plan) useDisks(config pve.Params, disks []pve.Disk) {
	for _, j := range p.ahead {
		for _, step := range j.Steps {
			for _, lane := range step.Lanes {
				if lane.Guest == 0 {
					p.use(p.Guest.Node, lane.Storage)
				}
			}
		}
	}
	for _, disk := range disks {
		p.use(p.Guest.Node, disk.Storage)
	}
	if config == nil && p.making() == nil {
		p.use(p.Guest.Node, job.AnyStorage)
	}
}
