package pvesim

import (
	"fmt"
	"strings"
)

func (m *migration) checkGuest() error {
	g := m.guest
	switch devices := g.conf.localDevices(); {
	case g.checkLock() != nil:
		return g.checkLock()
	case g.running() && m.kind == qemu && !m.online:
		return die("can't migrate running VM without --online")
	case g.running() && m.kind == lxc && m.online:
		return die("lxc live migration is currently not implemented")
	case g.running() && m.kind == lxc && !m.restart:
		return die("running container can only be migrated in restart mode")
	case len(devices) > 0 && !m.force:
		return die("can't migrate VM which uses local devices: %s", strings.Join(devices, ", "))
	}
	return nil
}

// prepare makes the checks that come before the config is locked. It shuts a container down for a restart.
func (m *migration) prepare() error {
	if err := m.checkGuest(); err != nil {
		return err
	}
	g := m.guest
	for _, use := range g.volumeUses() {
		if err := m.checkStorages(use); err != nil {
			return err
		}
	}
	if m.target.listener == nil {
		return die("Can't connect to destination address using public key")
	}
	if m.kind == lxc && g.running() {
		m.note("shutdown CT %d", g.id)
		m.stopped = true
		return m.switchPower(g, false, m.timings.Load().Shutdown)
	}
	return nil
}

func (m *migration) checkStorages(use *volumeUse) error {
	switch {
	case m.kind == lxc && !isVolumeID(use.volid) && !use.shared:
		mount := "bind"
		if strings.HasPrefix(use.volid, "/dev/") {
			mount = "device"
		}
		return die("cannot migrate local %s mount point '%s'", mount, use.drive)
	case !isVolumeID(use.volid):
		return nil
	}
	return m.checkTarget(use.volid)
}

// checkTarget leaves a volume on shared storage where it is, whatever the storage map says.
func (m *migration) checkTarget(volid string) error {
	from, err := m.store(m.host.name, storageOf(volid))
	if err != nil {
		return err
	}
	to := from.ID
	if !from.Shared {
		to = m.storages.targetOf(from.ID)
	}
	return m.checkTakes(m.target, to, volid, contentOf(m.kind, volid))
}

// localVolume is a volume that has to be copied.
type localVolume struct {
	*Volume
	use      *volumeUse
	from, to *store
}

func (v localVolume) generated() bool { return v.use.cloudInit || v.use.drive == "tpmstate0" }

// found is the volume's line in the log.
func (v localVolume) found(k *kind) string {
	inConfig, why := v.use.attached || v.use.unused, "referenced by snapshot(s)"
	switch {
	case k == lxc && inConfig:
		return fmt.Sprintf("found local volume '%s' (in current VM config)", v.use.volid)
	case k == lxc:
		return fmt.Sprintf("found local volume '%s' (%s)", v.use.volid, why)
	case v.generated():
		return fmt.Sprintf("found generated disk '%s' (in current VM config)", v.use.volid)
	case v.use.attached:
		why = "attached"
	case v.use.unused:
		why = "unused"
	}
	return fmt.Sprintf("found local disk '%s' (%s)", v.use.volid, why)
}

// scan lists the volumes to copy. It logs each, and then each reason why one cannot go.
func (m *migration) scan() ([]localVolume, error) {
	var volumes []localVolume
	var refusals []string
	noun, prefix := "disk", "Problem found while scanning volumes - "
	if m.kind == lxc {
		noun, prefix = "volume", ""
	}
	for _, use := range m.guest.volumeUses() {
		v, err := m.inspect(use)
		if v.use != nil {
			m.note("%s", v.found(m.kind))
			volumes = append(volumes, v)
		}
		if use.volid == "cdrom" {
			refusals = append(refusals, "can't migrate local cdrom drive")
		} else if err != nil {
			refusals = append(refusals, fmt.Sprintf("can't migrate local %s '%s': %v", noun, use.volid, err))
		}
	}
	for _, line := range refusals {
		m.note("%s", line)
	}
	if len(refusals) > 0 {
		return nil, die("%scan't migrate %s - check log", prefix, m.kind.noun)
	}
	for _, v := range volumes {
		if v.base != nil {
			return nil, die("%scan't migrate '%s' as it's a clone of '%s'", prefix, v.ID, v.base.fileName())
		}
	}
	return volumes, nil
}

// inspect returns the zero value for a volume that stays where it is.
func (m *migration) inspect(use *volumeUse) (localVolume, error) {
	if !isVolumeID(use.volid) {
		if use.shared {
			return localVolume{}, nil
		}
		return localVolume{}, die("local file/device")
	}
	if err := m.checkTarget(use.volid); err != nil {
		return localVolume{}, err
	}
	if id := storageOf(use.volid); m.storage(id).Shared {
		if m.kind == lxc {
			m.note("volume '%s' is on shared storage '%s'", use.volid, id)
		}
		return localVolume{}, nil
	}
	from, source, err := m.volume(use.volid)
	if err != nil {
		return localVolume{use: use}, err
	}
	v := localVolume{source, use, from, m.mustStore(m.target.name, m.storages.targetOf(from.ID))}
	if m.kind == lxc {
		return v, m.checkMount(v)
	}
	if m.live() && use.attached && !v.generated() && !m.withLocalDisks {
		return v, die("can't live migrate attached local disks without with-local-disks option")
	}
	return v, m.checkDisk(v)
}

var errSnapshotStays = die("non-migratable snapshot exists")

func (m *migration) checkDisk(v localVolume) error {
	switch snapshots := len(v.use.snapshots) > 0; {
	case v.use.cloudInit:
	case v.use.cdrom:
		return die("local cdrom image")
	case v.VMID != m.vmid:
		return die("owned by other VM (owner = VM %d)", v.VMID)
	case v.use.vmState:
	case snapshots && m.live():
		return die("online storage migration not possible if non-replicated snapshot exists")
	case snapshots && v.from.Type != "zfspool" && v.Format != "qcow2":
		return errSnapshotStays
	case v.from.inUseAsBase(v.Volume):
		return die("referenced by linked clone(s)")
	}
	return nil
}

func (m *migration) checkMount(v localVolume) error {
	switch {
	case v.VMID != m.vmid:
		return die("owned by other guest (owner = %d)", v.VMID)
	case len(v.use.snapshots) > 0 && v.from.Type != "zfspool":
		return errSnapshotStays
	case v.base != nil:
		return die("clone of '%s'", v.base.fileName())
	}
	return nil
}
