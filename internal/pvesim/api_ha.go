package pvesim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const haOptions = "state:started|stopped|enabled|disabled|ignored comment max_restart:uint max_relocate:uint failback:bool "

var haSchema = newSchema(haOptions)

func addHARoutes(t *router) {
	const all, one = " /cluster/ha/resources", " /cluster/ha/resources/{sid}"
	audit, change := needsGlobally("Sys.Audit"), needsGlobally("Sys.Console")
	t.add("GET"+all, inProxy, audit, "type:ct|vm", listHAResources)
	t.add("POST"+all, inDaemon, change, haOptions+"sid! type:ct|vm group", withQuorum(withService(createHAResource)))
	t.add("GET"+one, inProxy, audit, "", withService(readHAResource))
	t.add("PUT"+one, inDaemon, change, haOptions+"group delete digest", withService(updateHAResource))
	t.add("DELETE"+one, inDaemon, change, "purge:bool", withService(deleteHAResource))
}

// withService gives a handler the guest that the sid parameter names, as vm:100, ct:100 or 100.
func withService(run func(r *request, k *kind, vmid int) (any, error)) handler {
	return func(r *request) (any, error) {
		prefix, number, typed := strings.Cut(r.Params["sid"], ":")
		if id := parseVMID(prefix); !typed && id != 0 {
			if r.guests[id] == nil {
				return nil, die("unable to detect SID from VMID - VM/CT %d does not exist", id)
			}
			return run(r, r.guests[id].kind, id)
		}
		k := map[string]*kind{"vm": qemu, "ct": lxc}[prefix]
		id, err := strconv.Atoi(number)
		if k == nil || err != nil {
			return nil, badParam("sid", "invalid format - value does not look like a valid ha resource id\n")
		}
		return run(r, k, id)
	}
}

func (s *Sim) haDigest() string {
	all := conf{}
	for sid, h := range s.ha {
		all[sid] = h.options.digest()
	}
	return all.digest()
}

func (h *haResource) entry(digest string) object {
	out := object{"sid": h.kind.sid(h.vmid), "type": strings.ToLower(h.kind.noun), "digest": digest}
	for key, value := range h.options {
		out[key] = value
		if kind := haSchema.typeOf(key); kind == "uint" || kind == "bool" {
			out[key] = h.options.number(key, 0)
		}
	}
	return out
}

func listHAResources(r *request) (any, error) {
	out, digest := []object{}, r.haDigest()
	for _, sid := range slices.Sorted(maps.Keys(r.ha)) {
		if strings.HasPrefix(sid, r.Params["type"]) {
			out = append(out, r.ha[sid].entry(digest))
		}
	}
	return out, nil
}

func noResource(k *kind, vmid int) error { return die("no such resource '%s'", k.sid(vmid)) }

func readHAResource(r *request, k *kind, vmid int) (any, error) {
	h := r.configured(k, vmid)
	if h == nil {
		return nil, noResource(k, vmid)
	}
	return h.entry(r.haDigest()), nil
}

// withHAOptions returns the options with the call's own added.
func (r *request) withHAOptions(options conf) conf {
	for key, value := range r.Params {
		if haSchema.typeOf(key) != "" {
			options = options.with(key, value)
		}
	}
	return options
}

var errHAGroup = die("invalid parameter 'group': ha groups have been migrated to rules")

func createHAResource(r *request, k *kind, vmid int) (any, error) {
	switch g, sid := r.guests[vmid], k.sid(vmid); {
	case !strings.HasPrefix(sid, r.Params["type"]):
		return nil, die("types does not match")
	case r.has("group"):
		return nil, errHAGroup
	case g == nil:
		return nil, die("resource '%s' does not exist in cluster", sid)
	case g.kind != k:
		return nil, die("resource '%s' - guest with ID %d is not a %s", sid, vmid, strings.Replace(k.noun, "CT", "container", 1))
	}
	return nil, r.createResource(k, vmid, r.withHAOptions(conf{}))
}

func (p *proc) createResource(k *kind, vmid int, options conf) error {
	return failedTo("create resource failed", p.lockCluster(haLock, func() error {
		if p.configured(k, vmid) != nil {
			return die("resource ID '%s' already defined", k.sid(vmid))
		}
		p.wakeManager(p.addResource(k, vmid, options))
		return nil
	}))
}

func updateHAResource(r *request, k *kind, vmid int) (any, error) {
	if r.Params["group"] != "" {
		return nil, errHAGroup
	}
	if h := r.configured(k, vmid); h != nil {
		if err := h.refuseInError(r.Params["state"]); err != nil {
			return nil, err
		}
	}
	return nil, failedTo("update resources config failed", r.lockCluster(haLock, func() error {
		h := r.configured(k, vmid)
		if digest := r.haDigest(); cmp.Or(r.Params["digest"], digest) != digest {
			return errModified
		}
		if h == nil {
			return noResource(k, vmid)
		}
		options := r.withHAOptions(h.options)
		for _, key := range splitList(r.Params["delete"]) {
			if haSchema.typeOf(key) == "" && key != "group" {
				return die("no such option '%s'", key)
			}
			options = options.with(key, "")
		}
		h.options = options
		r.wakeManager(h)
		return nil
	}))
}

func deleteHAResource(r *request, k *kind, vmid int) (any, error) {
	h := r.configured(k, vmid)
	if h == nil {
		return nil, die("cannot delete service '%s', not HA managed!", k.sid(vmid))
	}
	return nil, r.deleteResource(h)
}

func (p *proc) deleteResource(h *haResource) error {
	return failedTo("delete resource failed", p.lockCluster(haLock, func() error {
		p.removeResource(h)
		return nil
	}))
}
