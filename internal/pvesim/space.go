package pvesim

import (
	"cmp"
	"strings"
)

const extent = 4 << 20 // LVM's unit

func (st *store) capacity() int64 { return cmp.Or(st.Capacity, storageBytes) }

// used counts every volume at its whole size, even a thin one.
func (st *store) used() (bytes int64) {
	for _, v := range st.volumes {
		bytes += v.Size
	}
	return bytes
}

func (st *store) available() int64 { return max(st.capacity()-st.used(), 0) }

// lacks reports whether the storage refuses so many more bytes. Thick LVM and ZFS
// reserve them. The others refuse only when they are quite full, or else fail in the copy.
func (st *store) lacks(bytes int64) bool {
	if st.Type != "lvm" && st.Type != "zfspool" {
		bytes = 1
	}
	return st.Capacity > 0 && st.available() < bytes
}

func (st *store) overflows() bool { return st.Capacity > 0 && st.used() > st.Capacity }

// noRoomFor is how each type of storage refuses a new volume.
func (st *store) noRoomFor(v *Volume, free int64) error {
	name := volumeKey(v.ID)
	switch st.Type {
	case "lvm":
		if free < v.Size>>10 { // Proxmox compares bytes with kibibytes
			return die("not enough free space (%d < %d)", free, v.Size>>10)
		}
		return die(`lvcreate '%s/%s' error:   Volume group "%[1]s" has insufficient free space (%[3]d extents): %d required.`,
			st.ID, name, free/extent, v.Size/extent)
	case "lvmthin":
		return die("lvcreate '%s/%s' error:   Cannot create new thin volume, free space in thin pool %[1]s/data reached threshold.", st.ID, name)
	case "zfspool":
		return die("zfs error: cannot create '%s/%s': out of space", st.ID, name)
	case "rbd":
		return die("rbd create '%s' error: rbd: create error: (28) No space left on device", name)
	}
	return die("unable to create image: qemu-img: %s: Could not create '%[1]s': No space left on device", st.file(v))
}

// checkRoomToGrow lets a thin volume grow beyond what its storage has.
func (st *store) checkRoomToGrow(v *Volume, by int64) error {
	switch {
	case !st.lacks(by):
	case st.Type == "lvm":
		return die("error resizing volume '%s':   Insufficient free space: %d extents needed, but only %d available",
			st.file(v), by/extent, st.available()/extent)
	case st.Type == "zfspool":
		return die("zfs error: cannot set property for '%s': size is greater than available space", strings.Replace(v.ID, ":", "/", 1))
	}
	return nil
}
