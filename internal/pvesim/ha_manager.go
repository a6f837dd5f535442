package pvesim

import "slices"

// haService is the manager's record of a resource. See HA/Manager.pm in Proxmox.
type haService struct {
	state string // empty until the manager has seen the resource
	turn  int    // counts changes of state, so that the result of work for an earlier state is dropped

	// A change of state clears these.
	order  haCommand  // what request_stop, migrate or relocate is to do
	next   *haCommand // the last command that was read
	result haResult

	failedOn []string // the nodes on which starts have failed
	restarts int64    // the starts that have been repeated on this node
}

type haResult int

const (
	haPending haResult = iota
	haSucceeded
	haFailed
)

func (s *haService) enter(state string) {
	*s = haService{state: state, turn: s.turn + 1, failedOn: s.failedOn}
}

// wakeManager gives a resource a round of the cluster's manager, after half of Timings.HA.
// The real one has a round every ten seconds, whether or not anything has changed.
func (s *Sim) wakeManager(h *haResource) {
	if h.managerDue {
		return
	}
	h.managerDue = true
	s.daemon(nil, func(p *proc) {
		if p.sleep(s.timings.Load().HA/2) != nil || p.passGate(gate{"ha", "manager"}) != nil {
			return
		}
		h.managerDue = false
		s.manage(h)
	})
}

func (s *Sim) manage(h *haResource) {
	g, commands := s.guests[h.vmid], h.commands
	h.commands = nil
	switch {
	case g == nil || h.options == nil || h.wanted() == "ignored":
		h.service = haService{turn: h.service.turn + 1}
		return
	case h.service.state != "":
	case h.wanted() == "started":
		h.service.enter("started")
	default:
		h.service.enter("request_stop")
	}
	for _, c := range commands { // the last one wins
		if c.target == nil || c.target.name != g.node && c.target.online() {
			h.service.next = &c
		}
	}
	for turn := -1; turn != h.service.turn; {
		turn = h.service.turn
		s.advance(h, g)
	}
	if h.hasWork(g) {
		s.wakeNode(h)
	}
}

// advance makes at most one change of state. A command is obeyed only in the states started
// and stopped. One that was read in another state is lost when that state ends.
func (s *Sim) advance(h *haResource, g *guest) {
	sv := &h.service
	switch sv.state {
	case "started":
		s.advanceStarted(h, g)
	case "stopped":
		command := sv.next
		sv.next = nil // a stop is dropped here, even if a start is about to follow
		if command != nil && command.target != nil {
			sv.enter("migrate")
			sv.order = *command
		} else if h.wanted() == "started" {
			sv.enter("started") // Proxmox passes through request_start within one round.
		}
	case "request_stop":
		switch sv.result {
		case haSucceeded:
			sv.enter("stopped")
		case haFailed:
			sv.enter("error")
		}
	case "migrate", "relocate": // A failure leads to the same states as a success.
		if sv.result != haPending && h.wanted() == "started" {
			sv.enter("started")
		} else if sv.result != haPending {
			sv.enter("request_stop")
		}
	case "error":
		if h.wanted() == "disabled" {
			sv.failedOn = nil
			sv.enter("stopped")
		}
	}
}

func (s *Sim) advanceStarted(h *haResource, g *guest) {
	sv := &h.service
	command, result := sv.next, sv.result
	sv.result = haPending
	switch {
	case h.wanted() != "started":
		sv.enter("request_stop")
	case command != nil && command.target != nil:
		sv.enter("migrate")
		sv.order = *command
	case command != nil:
		sv.enter("request_stop")
		sv.order = *command
		h.options = h.options.with("state", "stopped") // This undoes a start that was filed after the stop.
	case result == haSucceeded:
		sv.failedOn = nil
	case result == haFailed:
		s.tryElsewhere(h, g)
	}
}

// tryElsewhere moves a guest that would not start to another node, as often as max_relocate allows.
func (s *Sim) tryElsewhere(h *haResource, g *guest) {
	sv := &h.service
	sv.failedOn = append(sv.failedOn, g.node)
	if int64(len(sv.failedOn)) > h.options.number("max_relocate", 1) {
		sv.enter("error")
		return
	}
	i := slices.IndexFunc(s.nodes, func(n *Node) bool { return n.online() && !slices.Contains(sv.failedOn, n.name) })
	switch {
	case i < 0:
		return
	case h.kind == qemu:
		sv.enter("migrate")
	default:
		sv.enter("relocate")
	}
	sv.order = haCommand{target: s.nodes[i]}
}
