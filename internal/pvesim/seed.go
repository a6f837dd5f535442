package pvesim

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
)

const defaultDiskSize = 1 << 30

// AgentState is how a running VM's guest agent behaves, once the agent option enables it.
type AgentState int

// The agent's states. A clone inherits its source's.
const (
	AgentWorking     AgentState = iota
	AgentNotRunning             // nothing answers in the guest
	AgentExecFailing            // it answers, but cannot run programs
)

// Guest describes a VM or container, to AddGuest or as it stood when it was asked for.
type Guest struct {
	VMID      int
	Node      string // defaults to the first node
	Name      string
	Container bool
	Template  bool
	Running   bool
	Pool      string
	Agent     AgentState
	// Config holds the options. For AddGuest, disks are written as in a create
	// call: "scsi0": "local-lvm:8", "ide2": "local-lvm:cloudinit".
	Config map[string]string
	// MadeBy is the UPID of the task that made the guest. It is empty for a seeded one.
	MadeBy string
	// Snapshots has their names, sorted. AddGuest ignores it.
	Snapshots []string
}

// AddGuest puts a guest and its disks in place at once, without locks or tasks.
func (s *Sim) AddGuest(spec Guest) {
	s.mu.Lock()
	defer s.unlock()
	k := qemu
	if spec.Container {
		k = lxc
	}
	c := conf(spec.Config).with(k.nameKey, cmp.Or(spec.Name, spec.Config[k.nameKey]))
	if spec.Template {
		c["template"] = "1"
	}
	g := s.seed(k, spec.Node, spec.VMID, c)
	g.pool, g.agent = spec.Pool, spec.Agent
	if spec.Pool != "" {
		s.access.pools[spec.Pool] += ""
	}
	if spec.Running {
		g.started = time.Now()
	}
	for _, key := range c.keys() {
		if family(key) == "net#" {
			c[key] = k.withMAC(c[key], false)
		} else if isDrive(key) {
			c[key] = s.seedDisk(g, key, parseDrive(c[key]))
		}
	}
	s.reported[g.id] = g.report()
}

func (s *Sim) seed(k *kind, node string, id int, c conf) *guest {
	if s.guests[id] != nil || parseVMID(strconv.Itoa(id)) == 0 {
		panic(fmt.Sprintf("pvesim: VMID %d is taken or invalid", id))
	}
	g := (&proc{Sim: s, host: s.Node(cmp.Or(node, s.nodes[0].name))}).newGuest(k, id, c)
	s.reported[id] = g.report()
	return g
}

func (s *Sim) seedDisk(g *guest, key string, d drive) string {
	size, isNew := d.newDiskSize()
	want := disk{owner: g.id, content: g.content, size: size, format: cmp.Or(d.get("format"), "qcow2")}
	switch {
	case d.cloudInit():
		want.name, want.size, d = cloudInitName(g.id), cloudInitSize, drive{d.with("media", "cdrom")}
	case !isNew:
		return d.String()
	case key == "tpmstate0":
		want.size, want.format = tpmSize, "raw"
	case key == "efidisk0":
		want.size = efiSize
	}
	st := s.mustStore(g.node, storageOf(d.volid()))
	v, err := st.put(want)
	must(err)
	if g.conf.template() && !d.cloudInit() {
		st.makeBase(v)
	}
	return d.at(v)
}

// AddTemplate adds a VM template in TemplatePool, named template-VMID, with the
// guest agent enabled, one network device and one 1 GiB disk on the storage.
func (s *Sim) AddTemplate(node string, vmid int, storage string) {
	s.AddGuest(Guest{
		VMID: vmid, Node: node, Name: "template-" + strconv.Itoa(vmid), Template: true, Pool: TemplatePool,
		Config: map[string]string{
			"scsi0": storage + ":1", "scsihw": "virtio-scsi-pci", "boot": "order=scsi0", "net0": "virtio,bridge=vmbr0",
			"memory": "512", "cores": "1", "ostype": "l26", "agent": "1", "smbios1": "uuid=" + newUUID(), "vmgenid": newUUID(),
		},
	})
}

// SeedGuests adds count stopped VMs without disks, from the VMID first upwards. They share one config.
func (s *Sim) SeedGuests(node string, first, count int) {
	s.mu.Lock()
	defer s.unlock()
	c := conf{"name": "seeded", "memory": "16"}
	for id := first; id < first+count; id++ {
		s.seed(qemu, node, id, c)
	}
}

// RemoveGuest deletes a guest and its disks at once, as someone at the node's shell might.
func (s *Sim) RemoveGuest(vmid int) {
	s.mu.Lock()
	defer s.unlock()
	g := s.mustGuest(vmid)
	for _, st := range s.stores {
		if st.node == "" || st.node == g.node {
			maps.DeleteFunc(st.volumes, func(_ string, v *Volume) bool { return v.VMID == vmid && v.Content == g.content })
		}
	}
	s.removeGuest(g)
}

// SetAgent changes how a guest's agent behaves.
func (s *Sim) SetAgent(vmid int, state AgentState) {
	s.mu.Lock()
	defer s.unlock()
	s.mustGuest(vmid).agent = state
}

// SetOption writes one option into a guest's config as it is, or removes it if the value is empty.
func (s *Sim) SetOption(vmid int, key, value string) {
	s.mu.Lock()
	defer s.unlock()
	s.mustGuest(vmid).set(key, value)
}

func (s *Sim) mustGuest(vmid int) *guest {
	g := s.guests[vmid]
	if g == nil {
		panic(fmt.Sprintf("pvesim: no guest %d", vmid))
	}
	return g
}

// AddFile puts a file such as local:iso/a.iso, local:import/b.qcow2 or local:vztmpl/c.tar.zst on a storage.
func (s *Sim) AddFile(node, volid string, size int64) {
	s.mu.Lock()
	defer s.unlock()
	content, name, ok := strings.Cut(volumeKey(volid), "/")
	if !ok {
		panic("pvesim: not a file's volume ID: " + volid)
	}
	s.mustStore(node, storageOf(volid)).putFile(content, name, size)
}

// AddBackup backs a guest up to a storage at once, and returns the archive's volume ID.
func (s *Sim) AddBackup(vmid int, storage string) string {
	s.mu.Lock()
	defer s.unlock()
	g := s.mustGuest(vmid)
	return s.mustStore(g.node, storage).putBackup(g).ID
}
