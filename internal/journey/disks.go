package journey

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pvegate/pvegate/internal/pve"
)

// Disks lists the source's disks that a clone copies.
func (c Clone) Disks() []pve.Disk {
	return slices.DeleteFunc(c.Config.Disks(), func(d pve.Disk) bool { return d.Unused })
}

// origins lists the storages of the source's disks and ISO images.
func (c Clone) origins() []string {
	storages := c.landing("")
	for _, key := range slices.Sorted(maps.Keys(c.Config)) {
		if name := c.Config.ImageStorage(key); name != "" {
			storages = append(storages, name)
		}
	}
	return storages
}

// FirstStorages lists the storages that a route's clone writes to.
func (c Clone) FirstStorages(r Route) []string { return c.landing(r.Storage) }

// Destinations lists the storages that the new guest's disks are to end on.
func (c Clone) Destinations() []string { return c.landing(c.Params["storage"]) }

// landing lists where a clone puts the disks: on the storage that is named, or else each on that of its original.
func (c Clone) landing(named string) (storages []string) {
	for _, disk := range c.Disks() {
		if name := cmp.Or(named, disk.Storage); !slices.Contains(storages, name) {
			storages = append(storages, name)
		}
	}
	return storages
}

// LeastRoom returns the bytes that the new guest surely takes on one of its Destinations. Only thick LVM takes a
// disk's whole size. Elsewhere a disk takes the bytes that its original uses, which used returns, or 0 if it cannot tell.
func (c Clone) LeastRoom(storage string, used func(volume string) int64) (bytes int64) {
	to := c.Storages[storage]
	for _, disk := range c.Disks() {
		switch {
		case cmp.Or(c.Params["storage"], disk.Storage) != storage, to.Shared && c.Params["storage"] == "":
		case to.Type == "lvm":
			bytes += c.Config.SizeOf(disk.Key)
		case to.Type != "zfspool" && to.Type != "btrfs": // Those may compress it to any size.
			bytes += min(used(disk.Volume), c.Config.SizeOf(disk.Key))
		}
	}
	return bytes
}
