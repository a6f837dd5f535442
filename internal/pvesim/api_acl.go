package pvesim

import (
	"maps"
	"slices"
	"strings"
)

// aclPrivileges lists the privileges of which any allows a change to a path's ACL.
func aclPrivileges(path string) []string {
	for prefix, substitute := range map[string]string{"/storage/": "Datastore.Allocate", "/vms/": "VM.Allocate", "/pool/": "Pool.Allocate"} {
		if strings.HasPrefix(path, prefix) {
			return []string{"Permissions.Modify", substitute}
		}
	}
	return []string{"Permissions.Modify"}
}

func mayChangeACL(r *request) error {
	path := normalisePath(r.args["path"].text)
	return r.require(path, aclPrivileges(path)...)
}

func listACL(r *request) (any, error) {
	out := []object{}
	for _, path := range slices.Sorted(maps.Keys(r.access.acl)) {
		if !r.may("/access", "Sys.Audit") && !r.may(path, aclPrivileges(path)...) {
			continue
		}
		for _, who := range slices.Sorted(maps.Keys(r.access.acl[path])) {
			held, whoType := r.access.acl[path][who].roles, "user"
			if strings.Contains(who, "!") {
				whoType = "token"
			}
			for _, role := range slices.Sorted(maps.Keys(held)) {
				out = append(out, object{"path": path, "type": whoType, "ugid": who, "roleid": role, "propagate": flag(held[role])})
			}
		}
	}
	return out, nil
}

func updateACL(r *request) (any, error) {
	if r.Params["users"]+r.Params["groups"]+r.Params["tokens"] == "" {
		const problem = "either 'users', 'groups' or 'tokens' is required."
		return nil, badParams(map[string]string{"users": problem, "groups": problem, "tokens": problem})
	}
	path, propagate := normalisePath(r.Params["path"]), r.Params["propagate"] != "0"
	if path == "" {
		return nil, badParam("path", "invalid ACL path '%s'", r.Params["path"])
	}
	return nil, failedTo("ACL update failed", r.lockCluster(userConfigLock, func() error {
		if err := r.checkACLChange(path, propagate); err != nil {
			return err
		}
		for _, who := range splitList(r.Params["users"] + "," + r.Params["tokens"]) {
			r.access.changeRoles(who, path, func(held map[string]bool) {
				for _, role := range splitList(r.Params["roles"]) {
					held[role] = propagate
					if r.on("delete") {
						delete(held, role)
					}
				}
			})
		}
		return nil
	}))
}

// checkACLChange lets a caller without Permissions.Modify pass on only what it holds itself.
func (r *request) checkACLChange(path string, propagate bool) error {
	own, verb := r.effective(r.user, path), "add"
	if r.on("delete") {
		verb = "remove"
	}
	for _, role := range splitList(r.Params["roles"]) {
		switch set, exists := roles[role]; {
		case !exists:
			return die("role '%s' does not exist", role)
		case r.may(path, "Permissions.Modify"):
		case set&^own.here != 0:
			return badParam("role", "Cannot %s role '%s' - requires 'Permissions.Modify' or superset of privileges.", verb, role)
		case set&^own.below != 0 && propagate && !r.on("delete"):
			return badParam("role", "Cannot add role '%s' with propagation - requires 'Permissions.Modify' or propagated superset of privileges.", role)
		case set == 0:
			return badParam("role", "Cannot %s role '%s' - requires 'Permissions.Modify'", verb, role)
		}
	}
	if groups := splitList(r.Params["groups"]); len(groups) > 0 {
		return die("group '%s' does not exist", groups[0])
	}
	for _, who := range splitList(r.Params["users"] + "," + r.Params["tokens"]) {
		user, token, isToken := strings.Cut(who, "!")
		if _, exists := r.access.tokens[who]; isToken && !exists {
			return die("no such token '%s' for user '%s'", token, user)
		}
		if _, exists := r.access.passwords[user]; !exists {
			return die("user '%s' does not exist", user)
		}
	}
	return nil
}
