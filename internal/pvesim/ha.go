package pvesim

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
)

// haResource is one entry of HA's configuration, with what the manager knows of it.
type haResource struct {
	kind    *kind
	vmid    int
	options conf // nil once it has been deleted
	service haService

	commands   []haCommand // filed, and not yet read by the manager
	managerDue bool        // the manager has a round to come
	nodeBusy   bool        // the guest's node has a round to come, or is at work
}

// haCommand is a request to stop, with a timeout, or to migrate. A start is not a command:
// it only sets the state that the configuration asks for.
type haCommand struct {
	target  *Node // nil for a stop
	timeout string
}

func (k *kind) sid(vmid int) string { return strings.ToLower(k.noun) + ":" + strconv.Itoa(vmid) }

// wanted is the state that the configuration asks for.
func (h *haResource) wanted() string {
	return strings.Replace(cmp.Or(h.options["state"], "started"), "enabled", "started", 1)
}

// configured returns a guest's resource, even one that HA is told to ignore.
func (s *Sim) configured(k *kind, vmid int) *haResource {
	if len(s.ha) == 0 { // spares a list of thousands of guests as many strings
		return nil
	}
	return s.ha[k.sid(vmid)]
}

// managed returns a guest's resource, unless HA is told to ignore it.
func (s *Sim) managed(k *kind, vmid int) *haResource {
	if h := s.configured(k, vmid); h != nil && h.wanted() != "ignored" {
		return h
	}
	return nil
}

func (s *Sim) addResource(k *kind, vmid int, options conf) *haResource {
	h := &haResource{kind: k, vmid: vmid, options: options}
	s.ha[k.sid(vmid)] = h
	return h
}

func (s *Sim) removeResource(h *haResource) {
	delete(s.ha, h.kind.sid(h.vmid))
	h.options = nil
}

// haStatus is the ha object of status/current. Its state is null until the manager has seen the resource.
func (s *Sim) haStatus(g *guest) object {
	h := s.managed(g.kind, g.id)
	switch {
	case h == nil:
		return object{"managed": 0}
	case h.service.state == "":
		return object{"managed": 1, "state": nil}
	}
	return object{"managed": 1, "state": h.service.state}
}

// shownState is the hastate of /cluster/resources.
func (h *haResource) shownState() string { return cmp.Or(h.service.state, h.wanted()) }

// Manage puts a guest under HA at once, settled as started if it runs and as stopped if not.
func (s *Sim) Manage(vmid int) {
	s.mu.Lock()
	defer s.unlock()
	g, state := s.mustGuest(vmid), "stopped"
	if g.running() {
		state = "started"
	}
	s.addResource(g.kind, vmid, conf{"state": state}).service.enter(state)
}

// FailHA puts a managed guest's resource in the state error. As in Proxmox, HA then does
// nothing and refuses every request, until the resource is set to disabled.
func (s *Sim) FailHA(vmid int) {
	s.mu.Lock()
	defer s.unlock()
	h := s.managed(s.mustGuest(vmid).kind, vmid)
	if h == nil {
		panic("pvesim: HA does not manage guest " + strconv.Itoa(vmid))
	}
	h.service.enter("error")
}

// HAState is a guest's hastate, such as started or request_stop. It is empty without a resource.
func (s *Sim) HAState(vmid int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := cmp.Or(s.configured(qemu, vmid), s.configured(lxc, vmid)); h != nil {
		return h.shownState()
	}
	return ""
}

// HoldHA stalls HA's manager until release: requests are filed, and no state changes.
func (s *Sim) HoldHA() (release func()) { return s.closeGate(gate{"ha", "manager"}) }

// HoldHAWork stalls HA on the nodes until release: the manager takes requests and shows
// request_stop, started or migrate, but no task begins.
func (s *Sim) HoldHAWork() (release func()) { return s.closeGate(gate{"ha", "node"}) }

// WaitHA returns once no task is running, and neither HA nor a reboot has one to come. WaitIdle does not wait for those.
func (s *Sim) WaitHA(ctx context.Context) error {
	return s.WaitFor(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.daemons == 0 && s.stats.RunningTasks == 0
	})
}

// refuseInError lets a resource in error be disabled, and nothing else.
func (h *haResource) refuseInError(state string) error {
	if h.service.state == "error" && h.wanted() != "ignored" && state != "disabled" {
		return die("service '%s' in error state, must be disabled and fixed first", h.kind.sid(h.vmid))
	}
	return nil
}

// underHA reports whether a call is to be handed to HA. HA's own calls are not.
func (r *request) underHA(k *kind) bool { return !r.byHA && r.managed(k, r.VMID) != nil }

// askHA starts a task that runs ha-manager, which only files a request.
func (p *proc) askHA(k *kind, vmid int, taskType, logLine string, args []string, file func(*haResource)) (string, error) {
	return p.fork(taskType, strconv.Itoa(vmid), vmid, func(p *proc) error {
		p.logf("%s", logLine)
		if err := cmp.Or(p.injectedFailure(), p.mainStep(0)); err != nil {
			return err
		}
		err := p.lockCluster(haLock, func() error {
			h := p.managed(k, vmid)
			if h == nil {
				return die("resource '%s' is not HA managed", k.sid(vmid))
			}
			if err := h.refuseInError(""); err != nil {
				return err
			}
			file(h)
			p.wakeManager(h)
			return nil
		})
		if err != nil {
			p.logf("%v", err)
			return die("command '%s' failed: exit code 255", strings.Join(slices.Concat([]string{"ha-manager"}, args), " "))
		}
		return nil
	})
}

func (p *proc) haStart(k *kind, vmid int) (string, error) {
	return p.askHA(k, vmid, "hastart", "Requesting HA start for "+k.noun+" "+strconv.Itoa(vmid),
		[]string{"set", k.sid(vmid), "--state", "started"},
		func(h *haResource) { h.options = h.options.with("state", "started") })
}

// haStop serves a shutdown too. A timeout of zero makes it a stop.
func (p *proc) haStop(k *kind, vmid int, timeout string) (string, error) {
	return p.askHA(k, vmid, "hastop", "Requesting HA stop for "+k.noun+" "+strconv.Itoa(vmid),
		[]string{"crm-command", "stop", k.sid(vmid), timeout},
		func(h *haResource) { h.commands = append(h.commands, haCommand{timeout: timeout}) })
}

// haMigrate passes on the target alone: every other parameter of the call is lost.
func (p *proc) haMigrate(k *kind, vmid int, target *Node) (string, error) {
	return p.askHA(k, vmid, "hamigrate", "Requesting HA migration for "+k.noun+" "+strconv.Itoa(vmid)+" to node "+target.name,
		[]string{"migrate", k.sid(vmid), target.name},
		func(h *haResource) { h.commands = append(h.commands, haCommand{target: target}) })
}
