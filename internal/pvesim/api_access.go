package pvesim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// names lists the privileges held, with 1 for those that propagate.
func (g grant) names() map[string]int {
	out := map[string]int{}
	for i, name := range privilegeNames {
		if g.here&(1<<i) != 0 {
			out[name] = flag(g.below&(1<<i) != 0)
		}
	}
	return out
}

func (s *Sim) aclPaths() []string {
	paths := []string{"/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"}
	for path := range s.access.acl {
		for ; len(path) > 1; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
			paths = append(paths, path)
		}
	}
	for id, g := range s.guests {
		if g.pool != "" {
			paths = append(paths, vmPath(id))
		}
	}
	return paths
}

func listPermissions(r *request) (any, error) {
	who := cmp.Or(r.Params["userid"], r.user)
	if who != r.user && !strings.HasPrefix(who, r.user+"!") {
		if err := r.require("/access", "Sys.Audit"); err != nil {
			return nil, err
		}
	}
	if path := r.Params["path"]; path != "" {
		return object{path: r.effective(who, path).names()}, nil
	}
	out := object{}
	for _, path := range r.aclPaths() {
		if g := r.effective(who, path); g.here != 0 {
			out[path] = g.names()
		}
	}
	return out, nil
}

// capabilities is the summary that a login returns for the web UI.
func (s *Sim) capabilities(user string) object {
	var held privileges
	for _, path := range s.aclPaths() {
		held |= s.effective(user, path).here
	}
	out := object{}
	for area, patterns := range map[string]string{
		"vms": "VM.* Permissions.*", "storage": "Datastore.* Permissions.*", "nodes": "Sys.* Permissions.*",
		"sdn": "SDN.* Permissions.*", "mapping": "Mapping.* Permissions.*", "access": "User.* Group.* Permissions.*",
		"dc": "Sys.Audit Sys.Modify SDN.*",
	} {
		set := held & matching(patterns)
		out[area] = grant{here: set, below: set}.names()
	}
	return out
}

// listUsers shows the caller's own user, and the others to an auditor.
func listUsers(r *request) (any, error) {
	self, _, _ := strings.Cut(r.user, "!")
	out := []object{}
	for _, id := range slices.Sorted(maps.Keys(r.access.passwords)) {
		if id == self || r.may("/access/groups", "User.Modify", "Sys.Audit") {
			_, realm, _ := strings.Cut(id, "@")
			user := object{"userid": id, "enable": 1, "expire": 0, "realm-type": realm}
			if r.Params["full"] == "1" {
				user["groups"], user["tokens"] = "", r.tokensOf(id)
			}
			out = append(out, user)
		}
	}
	return out, nil
}

func (s *Sim) tokensOf(user string) (out []object) {
	for _, id := range slices.Sorted(maps.Keys(s.access.tokens)) {
		if name, ok := strings.CutPrefix(id, user+"!"); ok {
			out = append(out, object{"tokenid": name, "privsep": flag(s.access.tokens[id].privsep), "expire": 0})
		}
	}
	return out
}
