package pve

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Disk is a setting that names a volume, or asks for a new one.
type Disk struct {
	Key string
	// Storage is empty for a new disk that leaves it to the call's default.
	Storage string
	// Volume is the whole ID, such as "local-lvm:vm-100-disk-0".
	Volume string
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
	file := volumeIn(value)
	storage, volume, named := strings.Cut(file, ":")
	if !named {
		storage, volume = "", file
	}
	disk := Disk{
		Key: key, Storage: storage, Volume: file, New: newVolume.MatchString(volume),
		CloudInit: IsCloudInit(volume), Unused: strings.HasPrefix(key, "unused") || key == "vmstate",
	}
	image := property(value, "media") == "cdrom" && !disk.CloudInit
	return disk, disk.New || (named && !image && !strings.HasPrefix(file, "/"))
}

// IsCopiedWhole reports whether even a linked clone gets a copy of the disk, which is small.
func (d Disk) IsCopiedWhole() bool { return d.CloudInit || d.Key == "tpmstate0" }

var baseVolume = regexp.MustCompile(`[:/]base(vol)?-[^/]+$`)

// IsBase reports whether linked clones can be made of the disk.
func (d Disk) IsBase() bool { return baseVolume.MatchString(d.Volume) }

// Format returns the disk's format, which its name shows unless that is raw.
func (d Disk) Format() string {
	if format := strings.TrimPrefix(path.Ext(d.Volume), "."); format == "qcow2" || format == "vmdk" {
		return format
	}
	return "raw"
}

// IsLinkedClone reports whether a clone's parameters ask for a linked one, given its source's settings.
func IsLinkedClone(params, source Params) bool {
	return params["full"] == "0" || (!params.Has("full") && source.Bool("template"))
}

// ImageStorage returns the storage of the ISO image that a setting puts into a CD drive, or "".
func (p Params) ImageStorage(key string) string {
	if disk, isDisk := p.Disk(key); !isDisk && !strings.HasPrefix(disk.Volume, "/") {
		return disk.Storage
	}
	return ""
}

// IsHostDevice reports whether a VM's setting names hardware of its node, and not a mapping that other nodes have too.
func (p Params) IsHostDevice(key string) bool {
	switch value := p[key]; strings.TrimRight(key, "0123456789") {
	case "hostpci", "usb":
		return property(value, "mapping") == "" && !strings.Contains(value, "spice")
	case "serial":
		return value != "socket"
	case "parallel", "ivshmem":
		return true
	}
	volume := volumeIn(p[key])
	return IsDiskKey(key) && (volume == "cdrom" || (strings.HasPrefix(volume, "/") && property(p[key], "shared") != "1"))
}

// volumeIn returns the volume that a drive's setting names.
func volumeIn(value string) string {
	value = strings.TrimSpace(value)
	file := property(value, "file") + property(value, "volume")
	for part := range strings.SplitSeq(value, ",") {
		if file == "" && !strings.Contains(part, "=") {
			file = part
		}
	}
	return file
}

var deviceKey = regexp.MustCompile(`^(net|usb|hostpci|serial|parallel|virtiofs|dev)\d+$`)

// IsSlot reports whether a setting of this name holds one of a guest's numbered disks or devices.
func IsSlot(key string) bool { return IsDiskKey(key) || deviceKey.MatchString(key) }

// Occupant tells what is in a slot from anything else that could be. It is empty for a free
// slot, and for a CD drive, since nothing is lost when its image is swapped.
func (p Params) Occupant(key string) string {
	if !IsDiskKey(key) {
		return p[key]
	}
	if disk, _ := p.Disk(key); property(p[key], "media") == "cdrom" && !disk.CloudInit {
		return ""
	}
	return volumeIn(p[key])
}

var diskSize = regexp.MustCompile(`^(\d+(?:\.\d+)?)([KMGT]?)$`)

// ParseSize reads a size such as "1.5G" as bytes, and returns 0 for anything else.
func ParseSize(text string) int64 {
	m := diskSize.FindStringSubmatch(strings.TrimSpace(text))
	if m == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64) // The pattern has checked it.
	unit := map[string]float64{"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}[m[2]]
	return int64(n * unit)
}

// SizeOf returns the size that a config gives a disk.
func (p Params) SizeOf(key string) int64 { return ParseSize(property(p[key], "size")) }

var cloudInitVolume = regexp.MustCompile(`(^|[:/])(vm-\d+-)?cloudinit(\.\w+)?$`)

// IsCloudInit reports whether a volume is a cloud-init drive.
func IsCloudInit(volume string) bool { return cloudInitVolume.MatchString(volume) }

var subvolume = regexp.MustCompile(`[:/]subvol-[^/]+$`)

// IsSubvolume reports whether a container's volume is a directory, and not an image.
func IsSubvolume(volume string) bool { return subvolume.MatchString(volume) }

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
