package pvesim

import (
	"cmp"
	"strconv"
)

// hasWork reports whether the guest's node has something to do or to report.
func (h *haResource) hasWork(g *guest) bool {
	switch h.service.state {
	case "started":
		return !g.running()
	case "stopped":
		return g.running()
	case "request_stop", "migrate", "relocate":
		return h.service.result == haPending
	}
	return false
}

// wakeNode gives a resource a round on its guest's node, after half of Timings.HA. The node acts
// on the state that it finds then, through the ordinary calls, as root. See HA/LRM.pm in Proxmox.
func (s *Sim) wakeNode(h *haResource) {
	if h.nodeBusy {
		return
	}
	h.nodeBusy = true
	s.daemon(nil, func(p *proc) {
		if p.sleep(s.timings.Load().HA/2) != nil || p.passGate(gate{"ha", "node"}) != nil {
			return
		}
		if g := s.guests[h.vmid]; g != nil && h.options != nil && h.hasWork(g) {
			p.host, p.byHA = s.node(g.node), true
			turn := h.service.turn
			if done := p.obey(h, g); turn == h.service.turn {
				h.record(done)
			}
		}
		h.nodeBusy = false
		s.wakeManager(h)
	})
}

// record keeps a failed start from the manager until max_restart more have failed.
func (h *haResource) record(done bool) {
	sv := &h.service
	switch {
	case done:
		sv.result, sv.restarts = haSucceeded, 0
	case sv.state == "started" && sv.restarts < h.options.number("max_restart", 1):
		sv.restarts++
	default:
		sv.result, sv.restarts = haFailed, 0
	}
}

// obey judges its work by the guest's state afterwards, and not by how the task ended.
func (p *proc) obey(h *haResource, g *guest) (done bool) {
	call := func(run handler, params map[string]string) {
		_ = p.runTask(func() (string, error) { return p.callInside(run, g.id, params) })
	}
	turnOff := func(timeout string) {
		if seconds, _ := strconv.Atoi(cmp.Or(timeout, "60")); g.running() && seconds == 0 {
			call(g.stop, nil)
		} else if g.running() {
			call(g.shutdown, map[string]string{"forceStop": "1"})
		}
	}
	switch order := h.service.order; {
	case h.service.state == "started":
		call(g.start, nil)
		return g.running()
	case order.target == nil:
		turnOff(order.timeout)
		return !g.running()
	case g.kind == lxc:
		turnOff("")
		call(lxc.migrate, map[string]string{"target": order.target.name})
	default:
		call(qemu.migrate, map[string]string{"target": order.target.name, "online": "1", "force": "1", "with-local-disks": "1"})
	}
	return g.node != p.host.name
}
