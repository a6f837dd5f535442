package pvesim

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (r *request) seesStorage(st *Storage) bool {
	return r.may("/storage/"+st.ID, "Datastore.Audit", "Datastore.AllocateSpace")
}

func (st *Storage) definition() object {
	out := object{"storage": st.ID, "type": st.Type, "content": st.Content, "digest": conf{st.ID: st.Type}.digest()}
	if st.Shared {
		out["shared"] = 1
	}
	switch st.Type {
	case "dir":
		out["path"] = st.path()
	case "nfs":
		out["path"], out["server"], out["export"] = st.path(), "nas.invalid", "/"+st.ID
	case "lvm":
		out["vgname"] = st.ID
	case "lvmthin":
		out["vgname"], out["thinpool"] = st.ID, "data"
	default:
		out["pool"] = st.ID
	}
	if len(st.Nodes) > 0 {
		out["nodes"] = strings.Join(st.Nodes, ",")
	}
	return out
}

func listStorageConfig(r *request) (any, error) {
	out := []object{}
	for _, st := range r.storages {
		if r.seesStorage(st) && cmp.Or(r.Params["type"], st.Type) == st.Type {
			out = append(out, st.definition())
		}
	}
	return out, nil
}

func readStorageConfig(r *request) (any, error) {
	st := r.storage(r.Params["storage"])
	if st == nil {
		return nil, die("storage '%s' does not exist", r.Params["storage"])
	}
	return st.definition(), nil
}

// storageInfo shows a storage that this node lacks too, as neither enabled nor active.
func (p *proc) storageInfo(cfg *Storage) object {
	out := object{"type": cfg.Type, "content": cfg.Content, "shared": flag(cfg.Shared), "active": 0, "enabled": 0, "total": 0, "used": 0, "avail": 0}
	if st, err := p.store(p.host.name, cfg.ID); err == nil {
		out["active"], out["enabled"] = 1, 1
		out["total"], out["used"], out["avail"] = st.capacity(), st.capacity()-st.available(), st.available()
	}
	return out
}

var errNoStorage = badParam("storage", "No such storage.")

// listNodeStorage leaves out the storages that the node lacks only if content or target is given.
// The enabled parameter does not: it looks at the storage's disable option alone.
func listNodeStorage(r *request) (any, error) {
	node, target := r.host.name, r.Params["target"]
	wanted := func(cfg *Storage) bool {
		return !r.has("content") || cfg.on(node) && slices.ContainsFunc(splitList(r.Params["content"]), cfg.holds)
	}
	if cfg := r.storage(r.Params["storage"]); r.has("storage") && (cfg == nil || !wanted(cfg)) {
		return nil, errNoStorage
	}
	out := []object{}
	for _, cfg := range r.storages {
		if !wanted(cfg) || !r.seesStorage(cfg) || cmp.Or(r.Params["storage"], cfg.ID) != cfg.ID {
			continue
		}
		onBoth := cfg.Shared && cfg.on(node) && cfg.on(target)
		if target != "" && target != node && target != "localhost" && !onBoth {
			continue
		}
		entry := r.storageInfo(cfg)
		entry["storage"] = cfg.ID
		if st, err := r.store(node, cfg.ID); err == nil {
			entry["used_fraction"] = 1 - float64(st.available())/float64(st.capacity())
			if r.on("format") {
				valid := object{}
				for _, format := range cfg.formats() {
					valid[format] = 1
				}
				entry["format"], entry["formats"] = []any{valid, "raw"}, object{"supported": cfg.formats(), "default": "raw"}
			}
		}
		out = append(out, entry)
	}
	return out, nil
}

// onStore gives a handler the storage in its path.
func onStore(run func(*request, *store) (any, error)) handler {
	return func(r *request) (any, error) {
		st, err := r.store(r.host.name, r.Params["storage"])
		if err != nil {
			return nil, err
		}
		return run(r, st)
	}
}

func storageStatus(r *request) (any, error) {
	cfg := r.storage(r.Params["storage"])
	if cfg == nil {
		return nil, errNoStorage
	}
	return r.storageInfo(cfg), nil
}

// listContent keeps its worker busy on file storage, where it runs qemu-img for each image.
func listContent(r *request, st *store) (any, error) {
	out, cost := []object{}, time.Duration(0)
	for _, key := range slices.Sorted(maps.Keys(st.volumes)) {
		v := st.volumes[key]
		if cmp.Or(r.Params["content"], v.Content) != v.Content || cmp.Or(r.VMID, v.VMID) != v.VMID {
			continue
		}
		if st.files() && (v.Content == "images" || v.Content == "rootdir") {
			cost += r.timings.Load().ListImage
		}
		if r.checkVolumeAccess(v.ID, -1) != nil {
			continue
		}
		entry := object{"volid": v.ID, "content": v.Content, "format": v.Format, "size": v.Size, "ctime": r.host.booted.Unix()}
		if v.VMID != 0 {
			entry["vmid"] = v.VMID
		}
		out = append(out, entry)
	}
	return out, r.sleep(cost)
}

func allocateContent(r *request, st *store) (any, error) {
	size, ok := parseSize(r.Params["size"], 1<<10)
	if !ok {
		return nil, badParam("size", "value does not match the regex pattern")
	}
	name, extension, _ := strings.Cut(r.Params["filename"], ".")
	if prefix := "vm-" + strconv.Itoa(r.VMID) + "-"; !strings.HasPrefix(name, prefix) || strings.Contains(name, "/") {
		return nil, die("illegal name '%s' - should be '%s*'", r.Params["filename"], prefix)
	}
	v, err := r.allocate(st, disk{owner: r.VMID, content: "images", size: size, name: name, format: cmp.Or(r.Params["format"], extension)})
	if err != nil {
		return nil, err
	}
	return v.ID, nil
}

// volid accepts a volume's name with or without its storage.
func (r *request) volid(st *store) (string, error) {
	name := r.Params["volume"]
	if id, _, whole := strings.Cut(name, ":"); !whole {
		return st.ID + ":" + name, nil
	} else if id != st.ID {
		return "", badParam("volume", "storage ID mismatch (%s != %s)\n", id, st.ID)
	}
	return name, nil
}

func readContent(r *request, st *store) (any, error) {
	volid, err := r.volid(st)
	if err != nil {
		return nil, err
	}
	if err := r.checkVolumeAccess(volid, -1); err != nil {
		return nil, err
	}
	v := st.volumes[volumeKey(volid)]
	if v == nil {
		return nil, die("volume_size_info on '%s' failed", volid)
	}
	path := st.file(v)
	if key := volumeKey(volid); strings.Contains(key, "/") {
		path = st.path() + "/" + strings.Replace(key, "iso/", "template/iso/", 1)
	}
	return object{"path": path, "size": v.Size, "used": v.Size, "format": v.Format}, nil
}

// deleteContent takes the storage's lock for any volume, an ISO too.
func deleteContent(r *request, st *store) (any, error) {
	volid, err := r.volid(st)
	if err != nil {
		return nil, err
	}
	if err := r.require("/storage/"+st.ID, "Datastore.Allocate"); err != nil {
		return nil, err
	}
	id, owner := st.ID, 0
	if v := st.volumes[volumeKey(volid)]; v != nil && v.VMID != 0 {
		id, owner = strconv.Itoa(v.VMID)+"@"+id, v.VMID
	}
	task, err := r.fork("imgdel", id, owner, func(p *proc) error {
		err := p.free(volid)
		if err == nil {
			p.logf("Removed volume '%s'", volid)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r.linger(task, r.number("delay", 0), "")
}
