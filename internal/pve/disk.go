package pve

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Disk is a setting that names a volume, or asks for a new one.
type Disk struct {
	Key string
	// Storage is empty for a new disk that leaves it to the call's default.
	Storage string
	// New means that the setting asks Proxmox to allocate the volume.
	New       bool
	CloudInit bool
	// Unused means a detached volume, or saved memory.
	Unused bool
}

var (
	diskKey   = regexp.MustCompile(`^((ide|sata|scsi|virtio|mp|unused|efidisk|tpmstate)\d+|rootfs|vmstate)$`)
	newVolume = regexp.MustCompile(`^(\d+(\.\d+)?|cloudinit)$`)
)

// IsDiskKey reports whether a setting of this name can hold a volume.
func IsDiskKey(key string) bool { return diskKey.MatchString(key) }

// Disks lists the volumes among a guest's settings or a call's parameters. ISO
// images, host devices and bind mounts are not among them.
func (p Params) Disks() []Disk {
	var disks []Disk
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if disk, ok := p.Disk(key); ok {
			disks = append(disks, disk)
		}
	}
	return disks
}

// NewDisks lists the volumes that a call's parameters ask Proxmox to allocate.
func (p Params) NewDisks() []Disk {
	return slices.DeleteFunc(p.Disks(), func(d Disk) bool { return !d.New })
}

// Imports reports whether a call's parameters ask Proxmox to copy a disk from elsewhere.
func (p Params) Imports() bool {
	return slices.ContainsFunc(p.NewDisks(), func(d Disk) bool { return property(p[d.Key], "import-from") != "" })
}

// AttachesISO reports whether a call's parameters put an image into a CD drive.
func (p Params) AttachesISO() bool {
	for key, value := range p {
		if IsDiskKey(key) && strings.Contains(value, ":iso/") {
			return true
		}
	}
	return false
}

// Disk reads one setting as Disks does.
func (p Params) Disk(key string) (Disk, bool) {
	if !IsDiskKey(key) {
		return Disk{}, false
	}
	value := strings.TrimSpace(p[key])
	file := property(value, "file") + property(value, "volume")
	for part := range strings.SplitSeq(value, ",") {
		if file == "" && !strings.Contains(part, "=") {
			file = part
		}
	}
	storage, volume, named := strings.Cut(file, ":")
	if !named {
		storage, volume = "", file
	}
	disk := Disk{
		Key: key, Storage: storage, New: newVolume.MatchString(volume),
		CloudInit: IsCloudInit(volume), Unused: strings.HasPrefix(key, "unused") || key == "vmstate",
	}
	image := property(value, "media") == "cdrom" && !disk.CloudInit
	return disk, disk.New || (named && !image && !strings.HasPrefix(file, "/"))
}

var cloudInitVolume = regexp.MustCompile(`(^|[:/])(vm-\d+-)?cloudinit(\.\w+)?$`)

// IsCloudInit reports whether a volume is a cloud-init drive.
func IsCloudInit(volume string) bool { return cloudInitVolume.MatchString(volume) }

// maxName bounds the name of a storage, and that of a volume on it. A bound within a pattern would cost memory for each character.
const maxName = 255

// The last part of a volume's name has its owner: a linked clone's begins with the
// name of its base. LINSTOR puts the owner at the end.
var guestVolume = regexp.MustCompile(`^[a-zA-Z][\w.-]*:(?:\S+/)?` +
	`(?:(\d+)/[^\s/]+|(?:vm|base|subvol|basevol)-(\d+)-[^\s/]+|pm-[0-9a-f]{8}_(\d+))$`)

// VolumeOwner returns the ID that owns a volume. It reports false for an ISO image,
// a template or a backup.
func VolumeOwner(volume string) (int, bool) {
	if len(volume) > 2*maxName {
		return 0, false
	}
	return ParseVMID(firstGroup(guestVolume, volume))
}

var storageName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_.-]*[a-zA-Z0-9]$`)

// ValidStorage reports whether name has the form of a storage's name.
func ValidStorage(name string) bool { return len(name) <= maxName && storageName.MatchString(name) }
