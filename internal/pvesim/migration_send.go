package pvesim

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// send pipes one volume from "pvesm export" to "pvesm import" on the target, and returns its ID there.
// What the import says of a failure is a line of the log. The error only names the command.
func (m *migration) send(v localVolume) (string, error) {
	if err := checkTransfer(v.from.Storage, v.to.Storage, v.Format); err != nil {
		return "", err
	}
	made, err := m.onTarget().receive(v)
	if err == nil {
		m.note("successfully imported '%s'", made.ID)
		return made.ID, nil
	}
	if errors.Is(err, errInterrupted) {
		err = asSignal(err)
	} else {
		m.note("%v", err)
		err = die("exit code 255")
	}
	if v.from.Type == "zfspool" {
		m.logf("send/receive failed, cleaning up snapshot(s)..")
	}
	return "", die("command '%s' failed: %v", m.pipeline(v), err)
}

// keepsName is true of the volumes that Proxmox recognises by their names.
func (v localVolume) keepsName() bool { return v.use.cloudInit || v.use.vmState }

func (m *migration) ssh() string {
	return fmt.Sprintf("/usr/bin/ssh -e none -o 'BatchMode=yes' -o 'HostKeyAlias=%s' -o 'UserKnownHostsFile=/etc/pve/nodes/%[1]s/ssh_known_hosts' "+
		"-o 'GlobalKnownHostsFile=none' root@%s", m.target.name, m.target.ip())
}

func (m *migration) pipeline(v localVolume) string {
	stream, snapshots := v.Format+"+size", v.Format == "qcow2" || v.Format == "vmdk" || len(v.use.snapshots) > 0 && !v.keepsName()
	var sendOptions, receiveOptions string
	if v.from.Type == "zfspool" {
		stream, sendOptions = "zfs", " -snapshot __migration__"
		receiveOptions = sendOptions + " -delete-snapshot __migration__"
	}
	stream += fmt.Sprint(" - -with-snapshots ", flag(snapshots))
	name := volumeKey(v.ID)
	if v.to.files() {
		name = fmt.Sprintf("%d/%s.%s", v.VMID, name, v.Format)
	}
	return fmt.Sprintf("set -o pipefail && pvesm export %s %s%s | %s -- pvesm import %s:%s %s%s -allow-rename %d",
		v.ID, stream, sendOptions, m.ssh(), v.to.ID, name, stream, receiveOptions, flag(!v.keepsName()))
}

// receive is volume_import in Proxmox's storage plugins. Only LVM and LVM-thin take the storage's
// lock: to allocate, and again to free the volume after a failure. The copy runs outside it.
func (p *proc) receive(v localVolume) (*Volume, error) {
	st, name := v.to, volumeKey(v.ID)
	want := disk{owner: v.VMID, content: v.Content, size: v.Size, format: v.Format, name: name}
	if st.Type == "lvm" && v.isBase() {
		return nil, die("unable to parse lvm volume name '%s'", name)
	}
	if existing := st.volumes[name]; existing != nil {
		if v.keepsName() {
			return nil, die("%s already exists", st.describe(existing))
		}
		p.logf("%s already exists - importing with a different name", st.describe(existing))
		want.name = ""
	}
	made, err := p.allocateToReceive(st, want)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if st.files() || st.lvm() {
		p.logCopied(min(v.Size, ddBlock), began)
	} else if st.Type == "zfspool" {
		p.logZFSSend(v.Volume)
	}
	if !v.use.cloudInit {
		err = p.transfer(st, func(float64) {})
	}
	switch {
	case errors.Is(err, errInterrupted) && st.Type != "zfspool":
		return nil, err // The import takes the end of its input for the end of the disk, and keeps it.
	case err != nil:
		return nil, p.abandonImport(st, made, err)
	case st.Type == "lvmthin" && v.isBase():
		st.makeBase(made)
	}
	if st.files() || st.lvm() {
		p.logDD(v.Size, began) // One dd reads and another writes.
		p.logDD(v.Size, began)
	}
	return made, nil
}

func (p *proc) allocateToReceive(st *store, want disk) (*Volume, error) {
	want.unformatted = true
	if st.lvm() {
		return p.allocate(st, want)
	}
	return p.create(st, want)
}

func (p *proc) abandonImport(st *store, made *Volume, cause error) error {
	if st.lvm() {
		p.cleanUp([]*Volume{made})
	} else {
		delete(st.volumes, volumeKey(made.ID))
	}
	if errors.Is(cause, errInterrupted) {
		return cause
	}
	why := "Input/output error"
	if errors.Is(cause, errFull) {
		why = "No space left on device"
	}
	switch st.Type {
	case "zfspool":
		return die("command 'zfs recv -F -x encryption -- %s' failed: exit code 1", strings.Replace(made.ID, ":", "/", 1))
	case "rbd":
		return die("could not import image: rbd: import failed: %s", why)
	}
	p.logf("dd: error writing '%s': %s", st.file(made), why)
	if st.Type == "lvm" {
		return die("command 'dd 'of=%s' 'bs=64k'' failed: exit code 1", st.file(made))
	}
	return die("command 'dd 'of=%s' 'conv=sparse' 'bs=64k'' failed: exit code 1", st.file(made))
}

// describe names a volume as each type's import does when it is in the way.
func (st *store) describe(v *Volume) string {
	switch name := volumeKey(v.ID); {
	case st.files():
		return "file '" + st.file(v) + "'"
	case st.lvm():
		return "volume " + st.ID + "/" + name
	case st.Type == "zfspool":
		return "volume '" + st.ID + "/" + name + "'"
	default:
		return "volume " + name
	}
}
