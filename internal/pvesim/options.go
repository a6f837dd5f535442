package pvesim

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const qemuOptions = `acpi:bool affinity agent allow-ksm:bool amd-sev arch args audio# autostart:bool balloon:int bios boot
	bootdisk cdrom cicustom cipassword citype ciupgrade:bool ciuser cores:int cpu cpulimit:number cpuunits:int description
	efidisk# freeze:bool hookscript hostpci# hotplug hugepages ide# intel-tdx ipconfig# ivshmem keephugepages:bool keyboard
	kvm:bool localtime:bool lock machine memory migrate_downtime:number migrate_speed:int name:dns nameserver net# numa:bool
	numa# onboot:bool ostype parallel# protection:bool reboot:bool rng# sata# scsi# scsihw searchdomain serial# shares:int
	smbios1 smp:int sockets:int spice_enhancements sshkeys startdate startup tablet:bool tags tdf:bool template:bool
	tpmstate# unused# usb# vcpus:int vga virtio# virtiofs# vmgenid vmstatestorage watchdog `

const lxcOptions = `arch cmode console:bool cores:int cpulimit:number cpuunits:int debug:bool description dev# entrypoint env
	features hookscript hostname:dns lock memory:int mp# nameserver net# onboot:bool ostype protection:bool rootfs
	searchdomain startup swap:int tags template:bool timezone tty:int unprivileged:bool unused# `

// optionPrivileges names what an option needs, where that is not VM.Config.Options. Drives have their own rules.
var optionPrivileges = func() map[string][]string {
	out := map[string][]string{}
	for names, keys := range map[string]string{
		"VM.Config.CPU":                         "cores cpu cpulimit cpuunits numa numa# smp sockets vcpus",
		"VM.Config.Memory":                      "memory balloon shares swap allow-ksm",
		"VM.Config.HWType":                      "acpi hotplug kvm machine scsihw smbios1 tablet vga watchdog audio# serial# usb# hostpci# rng#",
		"VM.Config.Disk":                        "boot bootdisk vmstatestorage unused#",
		"VM.Config.Network":                     "net# hostname",
		"VM.Config.Cloudinit VM.Config.Network": "cicustom cipassword citype ciupgrade ciuser ipconfig# nameserver searchdomain sshkeys",
	} {
		for key := range strings.FieldsSeq(keys) {
			out[key] = strings.Fields(names)
		}
	}
	return out
}()

func isDrive(key string) bool {
	return slices.Contains([]string{"ide#", "sata#", "scsi#", "virtio#", "efidisk#", "tpmstate#", "rootfs", "mp#"}, family(key))
}

// props is a property string such as local:100/disk.raw,size=8G, split at its commas.
type props []string

func (p props) String() string { return strings.Join(p, ",") }

func (p props) get(key string) string {
	for _, item := range p {
		if value, ok := strings.CutPrefix(item, key+"="); ok {
			return value
		}
	}
	return ""
}

// with sets a property, or removes it if the value is empty. Like Proxmox, it
// sorts all but the first.
func (p props) with(key, value string) props {
	out := slices.DeleteFunc(slices.Clone(p), func(item string) bool { return item == "" || strings.HasPrefix(item, key+"=") })
	if value != "" {
		out = append(out, key+"="+value)
	}
	slices.Sort(out[min(1, len(out)):])
	return out
}

// drive is a disk's property string, with the volume first.
type drive struct{ props }

func parseDrive(value string) drive {
	p := props(strings.Split(value, ","))
	volid := cmp.Or(p.get("file"), p.get("volume"))
	rest := props{}
	for _, item := range p {
		if !strings.Contains(item, "=") {
			volid = cmp.Or(item, volid)
		} else if !strings.HasPrefix(item, "file=") && !strings.HasPrefix(item, "volume=") {
			rest = append(rest, item)
		}
	}
	slices.Sort(rest)
	return drive{append(props{volid}, rest...)}
}

func (d drive) volid() string { return d.props[0] }

func (d drive) cloudInit() bool {
	return strings.HasSuffix(d.volid(), ":cloudinit") || strings.HasSuffix(volumeKey(d.volid()), "-cloudinit")
}

// hasDisk is false for CD-ROMs and host paths, and true for a cloud-init drive.
func (d drive) hasDisk() bool {
	return strings.Contains(d.volid(), ":") && d.volid()[0] != '/' && (d.get("media") != "cdrom" || d.cloudInit())
}

// at returns the drive's value once it is backed by the volume.
func (d drive) at(v *Volume) string {
	p := append(props{v.ID}, d.props[1:]...)
	return p.with("format", "").with("import-from", "").with("size", formatSize(v.Size)).String()
}

// disks lists the options that hold a volume of the guest's own, in Proxmox's order.
func (c conf) disks(unusedToo bool) []string {
	return slices.DeleteFunc(c.keys(), func(key string) bool {
		wanted := isDrive(key) || unusedToo && family(key) == "unused#"
		return !wanted || !parseDrive(c[key]).hasDisk()
	})
}

// volids lists the volumes that a config names, a saved memory among them.
func (c conf) volids() (ids []string) {
	for _, key := range c.disks(true) {
		ids = append(ids, parseDrive(c[key]).volid())
	}
	if state := c["vmstate"]; state != "" {
		ids = append(ids, state)
	}
	return ids
}

func formatSize(size int64) string {
	unit := ""
	for _, next := range []string{"K", "M", "G", "T"} {
		if size == 0 || size%1024 != 0 {
			break
		}
		size, unit = size/1024, next
	}
	return strconv.FormatInt(size, 10) + unit
}

// parseSize reads 8G and the like. A bare number counts in units of bare bytes.
func parseSize(text string, bare int64) (int64, bool) {
	number := strings.TrimRight(text, "KMGT")
	if unit := text[len(number):]; len(unit) == 1 {
		bare = 1 << (10 * (1 + strings.Index("KMGT", unit)))
	}
	value, err := strconv.ParseFloat(number, 64)
	ok := err == nil && strings.Trim(number, "0123456789.") == "" && len(text) <= len(number)+1 && value*float64(bare) < 1<<62
	return int64(value * float64(bare)), ok
}

// withMAC gives a network device an address if it has none, or if fresh is set.
func (k *kind) withMAC(value string, fresh bool) string {
	var b [3]byte
	_, _ = rand.Read(b[:])
	mac := fmt.Sprintf("BC:24:11:%02X:%02X:%02X", b[0], b[1], b[2])
	p := props(strings.Split(value, ","))
	if k == lxc {
		if !fresh {
			mac = cmp.Or(p.get("hwaddr"), mac)
		}
		return p.with("hwaddr", mac).String()
	}
	model, given := cmp.Or(p.get("model"), "virtio"), p.get("macaddr")
	rest := props{""}
	for _, item := range p {
		switch key, address, _ := strings.Cut(item, "="); key {
		case "virtio", "e1000", "e1000e", "rtl8139", "vmxnet3":
			model, given = key, cmp.Or(address, given)
		case "model", "macaddr", "":
		default:
			rest = append(rest, item)
		}
	}
	if !fresh {
		mac = cmp.Or(given, mac)
	}
	rest[0] = model + "=" + mac
	slices.Sort(rest[1:])
	return rest.String()
}

func (p *proc) checkBridges(c conf) error {
	for _, key := range c.keys() {
		if net := props(strings.Split(c[key], ",")); family(key) == "net#" && net.get("bridge") != "" {
			path := strings.TrimSuffix("/sdn/zones/localnetwork/"+net.get("bridge")+"/"+net.get("tag"), "/")
			if err := p.require(path, "SDN.Use"); err != nil {
				return err
			}
		}
	}
	return nil
}
