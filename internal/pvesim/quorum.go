package pvesim

import "maps"

var errNoQuorum = die("cluster not ready - no quorum?")

// SetQuorum takes the node out of the cluster's majority, or brings it back.
// Without quorum it still answers, from its last view of the other nodes, and
// cannot write a config or take a shared storage's lock. The others see it as
// offline, but still relay calls to it. A node that is alone always has quorum.
func (n *Node) SetQuorum(quorate bool) {
	s := n.sim
	s.mu.Lock()
	defer s.unlock()
	switch {
	case len(s.nodes) == 1:
		panic("pvesim: quorum needs a cluster of several nodes")
	case quorate:
		n.lastView = nil
	case n.quorate():
		n.lastView = map[int]*guest{}
		for id, g := range s.guests {
			if g.node != n.name {
				n.lastView[id] = new(*g)
			}
		}
	}
}

func (n *Node) quorate() bool { return n.lastView == nil }

func (n *Node) online() bool { return n.listener != nil && n.quorate() }

// sees reports whether a node counts another, or itself, as online.
func (n *Node) sees(other *Node) bool {
	return other.listener != nil && (other == n || n.quorate() && other.quorate())
}

// knownGuests is the cluster's list of guests, as this node has it.
func (p *proc) knownGuests() map[int]*guest {
	if p.host.quorate() {
		return p.guests
	}
	known := maps.Clone(p.host.lastView)
	for id, g := range p.guests {
		if g.node == p.host.name {
			known[id] = g
		}
	}
	return known
}

// withQuorum is for the few calls that ask for quorum before they begin.
// The others run until their first write.
func withQuorum(run handler) handler {
	return func(r *request) (any, error) {
		if !r.host.quorate() {
			return nil, errNoQuorum
		}
		return run(r)
	}
}

// write replaces a guest's config. The cluster's file system is read-only without quorum.
func (p *proc) write(g *guest, c conf) error {
	if !p.host.quorate() {
		return die("unable to open file '/etc/pve/nodes/%s/%s/%d.conf.tmp.%d' - Permission denied", g.node, g.dir, g.id, p.host.pid)
	}
	g.conf = c
	return nil
}

// save writes one option, or removes it if the value is empty.
func (p *proc) save(g *guest, key, value string) error { return p.write(g, g.conf.with(key, value)) }

// unlockConfig removes a config's lock as part of a clean-up, which only logs a failure.
func (p *proc) unlockConfig(g *guest) {
	if err := p.save(g, "lock", ""); err != nil {
		p.logf("%v", err)
	}
}

// discard removes the config of a guest that could not be made. Without quorum it stays, locked.
func (p *proc) discard(g *guest) {
	if p.host.quorate() {
		p.removeGuest(g)
	}
}
