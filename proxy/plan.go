package proxy

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// plan is a job in the making. Planning reads only what the caller may read.
type plan struct {
	*exchange
	job core.Job
	// taskType and taskID are those that Proxmox will put in its task ID.
	taskType, taskID string
	trace            engine.Trace
	// needs must all be met, each by any one of its grants.
	needs [][]grant
	// choosesID marks a clone that left its new ID to pvegate.
	choosesID bool
}

// grant is a privilege on an ACL path.
type grant struct{ path, privilege string }

func onGuest(vmid int, privilege string) grant { return grant{"/vms/" + strconv.Itoa(vmid), privilege} }

func (x *exchange) newPlan() *plan {
	job := core.Job{
		Kind: x.route.job.name, Caller: x.caller, Client: x.client.Name, Origin: x.origin(),
		Node: x.at.Node, GuestType: x.at.Type, VMID: x.at.VMID, Class: core.Bulk,
	}
	if x.client.Person {
		job.Class = core.Prompt
	}
	return &plan{exchange: x, job: job, taskType: x.route.job.task, taskID: strconv.Itoa(x.at.VMID)}
}

func (p *plan) need(anyOf ...grant) { p.needs = append(p.needs, anyOf) }

// authorize returns nil if Proxmox would let the caller make this call. If it
// would not, the call passes through, and Proxmox refuses it in its own words.
func (p *plan) authorize() error {
	if err := p.verify(); err != nil {
		return err
	}
	for _, anyOf := range p.needs {
		allowed := false
		for i := 0; i < len(anyOf) && !allowed; i++ {
			var err error
			if allowed, err = p.Access.Allowed(p.ctx(), p.proxmox, anyOf[i].path, anyOf[i].privilege); err != nil {
				return err
			}
		}
		if !allowed {
			return errPass
		}
	}
	return nil
}

// config reads the settings of the guest in the path, or nil if the caller may
// not. Proxmox is left to explain any other refusal.
func (p *plan) config(snapshot string) (pve.Params, error) {
	config, err := p.proxmox.Config(p.ctx(), p.at.Guest, snapshot)
	switch status := pve.StatusOf(err); {
	case status == http.StatusForbidden:
		return nil, nil
	case pve.IsMissing(err) && p.job.Destroys: // Passed through, it could hit the ID's next owner.
		return nil, err
	case status == http.StatusBadRequest, pve.IsMissing(err):
		return nil, errPass
	case status == http.StatusInternalServerError: // No proof that the call itself would fail.
		return nil, nil
	}
	if p.job.Name == "" && !p.job.Claims {
		p.job.Name = config.GuestName()
	}
	if p.job.Patience == 0 && !p.job.Claims { // It may wait long enough for the ID to change hands.
		p.job.Identity = config.Identity()
	}
	return config, err
}

// use adds the lane of a storage as seen from a node. Without a usable name it is the cautious lane.
func (p *plan) use(node, name string) error {
	if !pve.ValidStorage(name) {
		p.addLane(core.Lane{Node: node, Storage: core.AnyStorage})
		return nil
	}
	storage, err := p.storage(name)
	if storage.Shared {
		node = ""
	}
	p.addLane(core.Lane{Node: node, Storage: name})
	return err
}

func (p *plan) addLane(lane core.Lane) {
	if !slices.Contains(p.job.Lanes, lane) {
		p.job.Lanes = append(p.job.Lanes, lane)
		slices.SortFunc(p.job.Lanes, func(a, b core.Lane) int { return strings.Compare(a.String(), b.String()) })
	}
}

// allocate adds the lanes of new disks, which need a privilege on their storage
// unless they are cloud-init drives.
func (p *plan) allocate(disks ...pve.Disk) error {
	for _, disk := range disks {
		if disk.Storage != "" && !disk.CloudInit {
			p.need(grant{"/storage/" + disk.Storage, "Datastore.AllocateSpace"})
		}
		if err := p.use(p.at.Node, disk.Storage); err != nil {
			return err
		}
	}
	return nil
}

// useDisks adds the lanes of a guest's disks, or the cautious lane if its config is unknown.
func (p *plan) useDisks(config pve.Params, disks []pve.Disk) error {
	if config == nil {
		return p.use(p.at.Node, core.AnyStorage)
	}
	for _, disk := range disks {
		if err := p.use(p.at.Node, disk.Storage); err != nil {
			return err
		}
	}
	return nil
}

// holdOnly marks a call whose client goes on as soon as it is answered.
func (p *plan) holdOnly() { p.job.Class, p.job.Patience = core.Short, p.client.WriteWait }
