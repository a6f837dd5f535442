package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Storage is one entry of the cluster's storage configuration.
type Storage struct {
	ID string
	// Type is dir (the default), nfs, lvm, lvmthin, zfspool or rbd.
	Type string
	// Shared gives the cluster one set of volumes and one lock. nfs and rbd always are.
	Shared bool
	// Content is a list such as "images,iso". The default is all that the type can hold.
	Content string
	// Nodes limits the storage to these nodes.
	Nodes []string

	// Capacity is in bytes, on each node unless shared. Zero never fills up.
	Capacity int64
	// VolumeChains gives thick LVM snapshots, which take the storage's lock.
	VolumeChains bool

	// Allocate and Copy replace the cluster's Timings here, unless zero.
	Allocate, Copy time.Duration
	// Saturates is how many copies use up the bandwidth, which any more then share. Zero means that none do.
	Saturates int
	// CopySlowdown is what each running copy adds to an allocation: 0.5 is half as long again.
	CopySlowdown float64
	// NoProgress makes a copy log only 0% and 100%.
	NoProgress bool
}

// DefaultStorages is a stock installation's local and local-lvm, and a Ceph pool named shared.
func DefaultStorages() []Storage {
	return []Storage{{ID: "local"}, {ID: "local-lvm", Type: "lvmthin"}, {ID: "shared", Type: "rbd"}}
}

func (st *Storage) files() bool { return st.Type == "dir" || st.Type == "nfs" }

func (st *Storage) lvm() bool { return st.Type == "lvm" || st.Type == "lvmthin" }

func (st *Storage) holds(content string) bool {
	return slices.Contains(strings.Split(st.Content, ","), content)
}

func (st *Storage) on(node string) bool { return len(st.Nodes) == 0 || slices.Contains(st.Nodes, node) }

func (st *Storage) path() string {
	if st.ID == "local" {
		return "/var/lib/vz"
	}
	return "/mnt/pve/" + st.ID
}

func (s *Sim) addStorage(st Storage) error {
	st.Type = cmp.Or(st.Type, "dir")
	if !slices.Contains([]string{"dir", "nfs", "lvm", "lvmthin", "zfspool", "rbd"}, st.Type) {
		return fmt.Errorf("storage %q has unknown type %q", st.ID, st.Type)
	}
	if st.ID == "" || s.storage(st.ID) != nil {
		return fmt.Errorf("storage ID %q is empty or repeated", st.ID)
	}
	st.Shared = st.Shared || st.Type == "nfs" || st.Type == "rbd"
	if st.files() {
		st.Content = cmp.Or(st.Content, "images,rootdir,iso,vztmpl,backup,snippets,import")
	}
	st.Content = cmp.Or(st.Content, "images,rootdir")
	s.storages = append(s.storages, &st)
	return nil
}

func (s *Sim) storage(id string) *Storage {
	for _, st := range s.storages {
		if st.ID == id {
			return st
		}
	}
	return nil
}

// Storages returns the storage configuration, with defaults filled in.
func (s *Sim) Storages() []Storage {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := make([]Storage, len(s.storages))
	for i, st := range s.storages {
		out[i] = *st
	}
	return out
}

// UpdateStorage changes a storage's speed or capacity. Leave its ID, Type and Shared as they are.
func (s *Sim) UpdateStorage(id string, change func(*Storage)) {
	s.mu.Lock()
	defer s.unlock()
	st := s.storage(id)
	if st == nil {
		panic("pvesim: no storage " + id)
	}
	change(st)
}

type storeKey struct{ node, storage string }

// store is a storage as one lock covers it: on one node, or everywhere if shared.
type store struct {
	*Storage
	node    string // empty if shared
	lock    flock
	load    signal             // the number of copies changed
	volumes map[string]*Volume // by volumeKey
	stats   StorageStats
}

func (s *Sim) store(node, id string) (*store, error) {
	cfg := s.storage(id)
	if cfg == nil {
		return nil, die("storage '%s' does not exist", id)
	}
	if !cfg.on(node) {
		return nil, die("storage '%s' is not available on node '%s'", id, node)
	}
	if cfg.Shared {
		node = ""
	}
	st := s.stores[storeKey{node, id}]
	if st == nil {
		st = &store{Storage: cfg, node: node, volumes: map[string]*Volume{}}
		s.stores[storeKey{node, id}] = st
	}
	return st, nil
}

func (s *Sim) mustStore(node, id string) *store {
	st, err := s.store(s.Node(cmp.Or(node, s.nodes[0].name)).name, id)
	must(err)
	return st
}

func storageOf(volid string) string {
	id, _, _ := strings.Cut(volid, ":")
	return id
}

// volumeKey drops the directories and base image from a disk's name.
func volumeKey(volid string) string {
	_, name, _ := strings.Cut(volid, ":")
	if dir, _, _ := strings.Cut(name, "/"); slices.Contains([]string{"iso", "vztmpl", "backup", "snippets", "import"}, dir) {
		return name
	}
	name, _, _ = strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ".")
	return name
}

func (p *proc) volume(volid string) (*store, *Volume, error) {
	if !strings.Contains(volid, ":") {
		return nil, nil, die("unable to parse volume ID '%s'", volid)
	}
	st, err := p.store(p.host.name, storageOf(volid))
	if err != nil {
		return nil, nil, err
	}
	v := st.volumes[volumeKey(volid)]
	if v == nil {
		return nil, nil, die("volume '%s' does not exist", volid)
	}
	return st, v, nil
}
