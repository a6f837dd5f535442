package proxy

import (
	"strings"

	"github.com/pvegate/pvegate/internal/pve"
)

// place is what a route's path names.
type place struct {
	pve.Guest
	// name is the storage or the task, and rest the volume or the part of a guest.
	name, rest string
}

func findRoute(method string, path []string) (*route, place) {
	for _, table := range [][]route{otherRoutes, jobRoutes} {
		for i := range table {
			if table[i].method != method {
				continue
			}
			if at, ok := match(table[i].path, path); ok {
				return &table[i], at
			}
		}
	}
	return nil, place{}
}

// match accepts only the nodes and IDs that Proxmox does.
func match(pattern string, path []string) (at place, ok bool) {
	var vmid string
	for want := range strings.SplitSeq(pattern, "/") {
		if len(path) == 0 {
			return at, false
		}
		got := path[0]
		switch {
		case want == "{node}":
			at.Node = got
		case want == "{vmid}":
			vmid = got
		case strings.HasSuffix(want, "...}"):
			at.rest, path = strings.Join(path, "/"), path[:1]
		case want[0] == '{':
			at.name = got
		case want != got:
			return at, false
		case want == pve.QEMU || want == pve.LXC:
			at.Type = want
		}
		path = path[1:]
	}
	if ok = len(path) == 0 && (at.Node == "" || pve.ValidNode(at.Node)); ok && vmid != "" {
		at.VMID, ok = pve.ParseVMID(vmid)
	}
	return at, ok
}
