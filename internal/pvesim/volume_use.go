package pvesim

import (
	"maps"
	"slices"
	"strings"
)

// volumeUse is how a guest's config and snapshots refer to one volume or host path.
// See foreach_volid in Proxmox's QemuServer.pm.
type volumeUse struct {
	volid, drive                       string
	size                               int64
	attached, unused, cdrom, cloudInit bool
	vmState, shared                    bool
	snapshots                          []string
}

func isVolumeID(text string) bool { return strings.Contains(text, ":") && text[0] != '/' }

func namesVolume(key string) bool {
	return isDrive(key) || family(key) == "unused#" || key == "vmstate"
}

// contentOf is the content type that a storage needs in order to hold the volume.
func contentOf(k *kind, volid string) string {
	if dir, _, isFile := strings.Cut(volumeKey(volid), "/"); isFile {
		return dir
	}
	return k.content
}

// driveVolumes lists the volumes of the attached drives, ISOs among them.
func (c conf) driveVolumes() (ids []string) {
	for _, key := range c.keys() {
		if volid := parseDrive(c[key]).volid(); isDrive(key) && isVolumeID(volid) {
			ids = append(ids, volid)
		}
	}
	return ids
}

// volumeUses is sorted by volume ID.
func (g *guest) volumeUses() []*volumeUse {
	uses := map[string]*volumeUse{}
	add := func(c conf, snapshot string) {
		for _, key := range c.keys() {
			d := parseDrive(c[key])
			if !namesVolume(key) || d.volid() == "" || d.volid() == "none" {
				continue
			}
			use := uses[d.volid()]
			if use == nil {
				use = &volumeUse{volid: d.volid(), cdrom: d.get("media") == "cdrom", cloudInit: d.cloudInit(), shared: d.get("shared") == "1"}
				use.size, _ = parseSize(d.get("size"), 1)
				uses[d.volid()] = use
			}
			use.unused = use.unused || family(key) == "unused#"
			use.vmState = use.vmState || key == "vmstate"
			if isDrive(key) {
				use.drive = key
			}
			if snapshot != "" {
				use.snapshots = append(use.snapshots, snapshot)
			} else if !use.unused {
				use.attached = true
			}
		}
	}
	add(g.conf, "")
	for _, name := range slices.Sorted(maps.Keys(g.snapshots)) {
		add(g.snapshots[name], name)
	}
	return slices.SortedFunc(maps.Values(uses), func(a, b *volumeUse) int { return strings.Compare(a.volid, b.volid) })
}

func (g *guest) inSnapshot(volid string) bool {
	return slices.ContainsFunc(g.volumeUses(), func(use *volumeUse) bool { return use.volid == volid && len(use.snapshots) > 0 })
}

func (u *volumeUse) entry() object {
	out := object{
		"volid": u.volid, "cdrom": flag(u.cdrom), "is_cloudinit": flag(u.cloudInit), "is_attached": flag(u.attached),
		"is_unused": flag(u.unused), "is_vmstate": flag(u.vmState), "is_tpmstate": flag(u.drive == "tpmstate0"), "shared": 0, "replicate": 1,
	}
	if u.drive != "" {
		out["drivename"] = u.drive
	}
	if u.size > 0 {
		out["size"] = u.size
	}
	snapshots := object{}
	for _, name := range u.snapshots {
		snapshots[name], out["referenced_in_snapshot"] = 1, snapshots
	}
	return out
}

// renamed returns the config with each volume ID in the map replaced.
func (c conf) renamed(volids map[string]string) conf {
	out := maps.Clone(c)
	for key, value := range c {
		if d := parseDrive(value); namesVolume(key) && volids[d.volid()] != "" {
			d.props[0] = volids[d.volid()]
			out[key] = d.String()
		}
	}
	return out
}

// localDevices lists the options that tie a VM to its node's hardware.
func (c conf) localDevices() []string {
	keys := []string{}
	for _, key := range c.keys() {
		switch value := c[key]; family(key) {
		case "usb#", "serial#", "hostpci#", "parallel#", "ivshmem":
			if value != "socket" && !strings.Contains(value, "spice") && !strings.Contains(value, "mapping=") {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
