package pve

import (
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Storage is a storage's entry in the cluster's settings.
type Storage struct {
	Type   string
	Shared bool
	// Files means that its volumes are files, and Chains that each of its snapshots is a volume.
	Files, Chains bool
	// Nodes and Content are lists with commas. With no Nodes, it is on all.
	Nodes, Content string
	Disabled       bool
}

// On reports whether a node has the storage.
func (s Storage) On(node string) bool {
	return !s.Disabled && (s.Nodes == "" || slices.Contains(strings.Split(s.Nodes, ","), node))
}

// Holds reports whether the storage takes the disks of a type of guest.
func (s Storage) Holds(guestType string) bool {
	return slices.Contains(strings.Split(s.Content, ","), map[string]string{QEMU: "images", LXC: "rootdir"}[guestType])
}

// HoldsImageFiles reports whether the storage keeps a disk as a file of any format.
func (s Storage) HoldsImageFiles() bool { return s.Files && s.Type != "btrfs" }

// TakesQcow2 reports whether a disk there can have another format than raw.
func (s Storage) TakesQcow2() bool { return s.HoldsImageFiles() || s.Chains }

// MayHoldSubvolumes reports whether a container's volume there can be a directory, and not an image.
func (s Storage) MayHoldSubvolumes() bool { return s.Files || s.Type == "zfspool" }

// LocksToImport reports whether a migration takes the storage's lock to allocate a disk there, or may.
func (s Storage) LocksToImport() bool { return s.Type == "" || strings.HasPrefix(s.Type, "lvm") }

// Storages lists those that the caller may see, by name.
func (c Client) Storages(ctx context.Context) (map[string]Storage, error) {
	listed, err := Get[[]Params](ctx, c, nil, "storage")
	storages := make(map[string]Storage, len(listed))
	for _, s := range listed {
		storages[s["storage"]] = Storage{
			Type: s["type"], Shared: s.Bool("shared"), Files: s.Has("path"), Chains: s.Bool("snapshot-as-volume-chain"),
			Nodes: s["nodes"], Content: s["content"], Disabled: s.Bool("disable"),
		}
	}
	return storages, err
}

// Room returns the bytes that are free on a storage.
func (c Client) Room(ctx context.Context, node, storage string) (int64, error) {
	status, err := Get[struct{ Avail int64 }](ctx, c, nil, "nodes", node, "storage", storage, "status")
	return status.Avail, err
}

// Used returns the bytes that a volume takes up.
func (c Client) Used(ctx context.Context, node, volume string) (int64, error) {
	storage, _, _ := strings.Cut(volume, ":")
	info, err := Get[struct{ Used int64 }](ctx, c, nil, "nodes", node, "storage", storage, "content", volume)
	return info.Used, err
}

// Volumes lists the IDs of the volumes that a guest's ID owns on a storage.
func (c Client) Volumes(ctx context.Context, node, storage string, vmid int) ([]string, error) {
	volumes, err := Get[[]struct{ VolID string }](ctx, c, url.Values{"vmid": {strconv.Itoa(vmid)}}, "nodes", node, "storage", storage, "content")
	ids := make([]string, len(volumes))
	for i, volume := range volumes {
		ids[i] = volume.VolID
	}
	return ids, err
}
