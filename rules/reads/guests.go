package reads

import (
	"slices"

	"github.com/pvegate/pvegate/internal/core"
	"github.com/pvegate/pvegate/internal/core/ids"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// NodeGuests is the list from which k8s-proxmox picks a free ID, and in which it later looks for the VM with that ID.
// For the first it must see every ID that is spoken for. For the second it must see no guest that is another's.
func NodeGuests(c *engine.Call) engine.Result {
	asker := ids.Asker{Caller: c.Caller, Client: c.Client, Conn: c.Conn}
	switch {
	case c.Client.PicksFromList && engine.ReadFresh(c, func(v core.View) bool { return v.IDs().Picking(asker) }):
		return withSpokenFor(c, asker)
	case c.Client.Adopts:
		return withoutOthers(c)
	}
	return engine.Pass
}

// withSpokenFor adds a nameless entry for each such ID. That tells no more than nextid would, which this caller has just been answered by.
func withSpokenFor(c *engine.Call, asker ids.Asker) engine.Result {
	spokenFor := func(v core.View) []int { return v.IDs().SpokenFor(asker, c.Origin()) }
	earlier := engine.Read(c, spokenFor) // A job may end after Proxmox has made its list, and another begin.
	return editList(c, func(in *pve.ListReader, out *pve.ListWriter) error {
		ids := slices.Compact(slices.Sorted(slices.Values(append(earlier, engine.Read(c, spokenFor)...))))
		listed := make([]bool, len(ids))
		for entry := range in.Entries() {
			if at, found := slices.BinarySearch(ids, entry.Int("vmid")); found {
				listed[at] = true
			}
			out.Put(entry)
		}
		for at, id := range ids {
			if !listed[at] {
				out.Put(asJSON(standIn{VMID: id, Status: "stopped", Lock: "create"}))
			}
		}
		return nil
	})
}

type standIn struct {
	VMID   int    `json:"vmid"`
	Status string `json:"status"`
	Lock   string `json:"lock"`
}

func withoutOthers(c *engine.Call) engine.Result {
	hidden := engine.ReadFresh(c, func(v core.View) []int { return v.IDs().KeptFrom(c.Caller, c.Client.Name, c.Origin()) })
	if len(hidden) == 0 {
		return engine.Pass
	}
	return editList(c, func(in *pve.ListReader, out *pve.ListWriter) error {
		for entry := range in.Entries() {
			if !slices.Contains(hidden, entry.Int("vmid")) {
				out.Put(entry)
			}
		}
		return nil
	})
}
