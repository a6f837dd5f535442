package pvesim

import (
	"maps"
	"slices"
)

// Firewall is a guest's firewall file. It belongs to a VMID, and can exist while no guest has that ID.
// Every entry has the fields that the API gives it, such as action, cidr or comment.
type Firewall struct {
	Options map[string]string
	Rules   []map[string]string // in their order, which puts the newest first
	Aliases []map[string]string // by name
	IPSets  []map[string]string // by name
	// Members has the addresses of each IP set that has any, the newest first.
	Members map[string][]map[string]string
}

func cloneEntries(entries []map[string]string) (out []map[string]string) {
	for _, entry := range entries {
		out = append(out, maps.Clone(entry))
	}
	return out
}

// clone shares nothing with the original, and none of its maps is nil.
func (f Firewall) clone() Firewall {
	out := Firewall{
		Options: map[string]string{}, Members: map[string][]map[string]string{},
		Rules: cloneEntries(f.Rules), Aliases: cloneEntries(f.Aliases), IPSets: cloneEntries(f.IPSets),
	}
	maps.Copy(out.Options, f.Options)
	for name, members := range f.Members {
		if len(members) > 0 {
			out.Members[name] = cloneEntries(members)
		}
	}
	return out
}

// saveFirewall removes the file if nothing is left in it, as Proxmox does.
func (s *Sim) saveFirewall(vmid int, f Firewall) {
	if len(f.Options)+len(f.Rules)+len(f.Aliases)+len(f.IPSets) == 0 {
		delete(s.firewalls, vmid)
		return
	}
	s.firewalls[vmid] = f.clone()
}

// cloneFirewall replaces the new ID's file with the source's. If the source has none, the new ID loses its own.
func (s *Sim) cloneFirewall(source, newID int) { s.saveFirewall(newID, s.firewalls[source]) }

// Firewall returns a VMID's firewall file, which is empty if there is none.
func (s *Sim) Firewall(vmid int) Firewall {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.firewalls[vmid].clone()
}

// FirewallIDs lists the VMIDs that have a firewall file, in order.
func (s *Sim) FirewallIDs() []int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.firewalls))
}

// SetFirewall replaces a VMID's firewall file.
func (s *Sim) SetFirewall(vmid int, f Firewall) {
	s.mu.Lock()
	defer s.unlock()
	s.saveFirewall(vmid, f)
}
