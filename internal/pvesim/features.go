package pvesim

import "slices"

// formats lists the disk formats of a type of storage. The default is always raw.
func (st *Storage) formats() []string {
	switch st.Type {
	case "dir":
		return []string{"qcow2", "raw", "subvol", "vmdk"}
	case "nfs":
		return []string{"qcow2", "raw", "vmdk"}
	case "zfspool":
		return []string{"raw", "subvol"}
	}
	return []string{"raw"}
}

func (st *Storage) supports(format string) bool { return slices.Contains(st.formats(), format) }

// canLink reports whether a volume, or a snapshot of it, can have a linked clone. On file
// storage that clone is a qcow2 file, which a container cannot use.
func (st *Storage) canLink(k *kind, volid string, snapshot bool) bool {
	if snapshot {
		return st.Type == "lvmthin" || st.Type == "rbd"
	}
	return isBaseName(volid) && (k == qemu || !st.files())
}

// checkTransfer refuses a volume that "pvesm export" and "pvesm import" have no common stream
// format for. See storage_migrate in Proxmox's Storage.pm.
func checkTransfer(from, to *Storage, format string) error {
	if from.Type != to.Type && !to.supports(format) {
		return die("unsupported format '%s' for storage type %s", format, to.Type)
	}
	if (from.Type == "zfspool") != (to.Type == "zfspool") {
		return die("cannot migrate from storage type '%s' to '%s'", from.Type, to.Type)
	}
	return nil
}
