package proxy

import (
	"strings"

	"github.com/pvegate/pvegate/internal/core/limits"
	"github.com/pvegate/pvegate/internal/engine"
	"github.com/pvegate/pvegate/internal/pve"
)

// place is what a route's path names, as in engine.Call.
type place struct {
	pve.Guest
	item, rest string
}

func findRoute(routes []engine.Route, method string, path []string) (*engine.Route, place) {
	for i := range routes {
		if routes[i].Method != method {
			continue
		}
		if at, ok := match(routes[i].Path, path); ok {
			return &routes[i], at
		}
	}
	return nil, place{}
}

// findClient knows a program by its User-Agent, and the web UI by the format that it asks for.
func findClient(clients []limits.Client, userAgent string, format pve.Format) limits.Client {
	for _, client := range clients {
		if client.Person == (format == pve.ExtJS) && strings.HasPrefix(userAgent, client.Agent) {
			return client
		}
	}
	return limits.Client{}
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
			at.Node = strings.Clone(got) // Otherwise the job would keep the whole request line in memory.
		case want == "{vmid}":
			vmid = got
		case strings.HasSuffix(want, "...}"):
			at.rest, path = strings.Join(path, "/"), path[:1]
		case want[0] == '{':
			at.item = got
		case want != got:
			return at, false
		case want == pve.QEMU || want == pve.LXC:
			at.Type = want
		}
		path = path[1:]
	}
	ok = len(path) == 0 && (at.Node == "" || pve.ValidNode(at.Node))
	if ok && vmid != "" {
		at.VMID, ok = pve.ParseVMID(vmid)
	}
	return at, ok
}
