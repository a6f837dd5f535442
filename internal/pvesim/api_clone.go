package pvesim

import (
	"cmp"
	"strconv"
	"strings"
)

const (
	cloudInitSize = 4 << 20
	tpmSize       = 4 << 20
	efiSize       = 528 << 10
)

// cloning is a clone request, of a VM or a container.
type cloning struct {
	*request
	target string // empty for the source's node
}

func newCloning(r *request) cloning {
	c := cloning{r, r.Params["target"]}
	if c.target == r.host.name || c.target == "localhost" {
		c.target = ""
	}
	return c
}

func (c cloning) full(source conf) bool { return c.on("full") || !c.has("full") && !source.template() }

// checkDestination ends with the check for quorum, which Proxmox makes only then.
func (c cloning) checkDestination(k *kind) error {
	if err := c.checkTarget(k); err != nil {
		return err
	}
	if !c.host.quorate() {
		return errNoQuorum
	}
	return nil
}

func (c cloning) checkTarget(k *kind) error {
	if err := c.checkPool(); err != nil {
		return err
	}
	if c.target != "" && c.node(c.target) == nil {
		return die("no such cluster node '%s'", c.target)
	}
	id := c.Params["storage"]
	if id == "" {
		return nil
	}
	st, err := c.store(c.host.name, id)
	if err != nil {
		return err
	}
	if k == qemu && !st.holds("images") {
		return badParam("storage", "storage '%s' does not support vm images", id)
	}
	if c.target != "" {
		if _, err := c.store(c.target, id); err != nil {
			return err
		}
		if !st.Shared {
			return die("can't clone to non-shared storage '%s'", id)
		}
	}
	return nil
}

// origin is the config that is cloned: the source's own, or that of one of its snapshots.
func (c cloning) origin(g *guest) (conf, error) {
	if name := c.Params["snapname"]; name != "" {
		return g.snapshot(name)
	}
	return g.conf, nil
}

func (c cloning) checkLinkedParams(source conf) error {
	for _, key := range []string{"storage", "format"} {
		if c.has(key) && !c.full(source) {
			return die("parameter '%s' not allowed for linked clones", key)
		}
	}
	return nil
}

// checkSource counts an ISO and a cloud-init drive as local volumes, but asks no privilege for them.
func (c cloning) checkSource(source conf) error {
	if err := c.checkLinkedParams(source); err != nil {
		return err
	}
	shared := true
	for _, key := range source.keys() {
		d := parseDrive(source[key])
		st := c.storage(storageOf(d.volid()))
		if !isDrive(key) || st == nil {
			continue
		}
		shared = shared && st.Shared
		if d.get("media") != "cdrom" {
			if err := c.require("/storage/"+cmp.Or(c.Params["storage"], st.ID), "Datastore.AllocateSpace"); err != nil {
				return err
			}
		}
	}
	if err := c.checkBridges(source); err != nil {
		return err
	}
	if c.target != "" && !shared {
		return die("can't clone VM to node '%s' (VM uses local storage)", c.target)
	}
	return nil
}

func (c cloning) canLink(k *kind, volid string) bool {
	st := c.storage(storageOf(volid))
	return st != nil && st.canLink(k, volid, c.has("snapname"))
}

// copied reports whether a disk gets a volume of its own: cloud-init and TPM state always do.
func (c cloning) copied(source conf, key string) bool {
	return c.full(source) || key == "tpmstate0" || parseDrive(source[key]).cloudInit()
}

// checkVM runs in the handler and again in the task. It sees only this node's VMs.
func (c cloning) checkVM() (conf, error) {
	if err := c.checkDestination(qemu); err != nil {
		return nil, err
	}
	g, err := c.loadUnlocked(qemu, c.VMID)
	if err != nil {
		return nil, err
	}
	source, err := c.origin(g)
	if err := cmp.Or(err, c.checkSource(source)); err != nil {
		return nil, err
	}
	if c.local(qemu, c.NewID) != nil && !c.strayNewline() {
		return nil, die("unable to create VM %d: config file already exists", c.NewID)
	}
	for _, key := range source.disks(false) {
		volid := parseDrive(source[key]).volid()
		if key == "tpmstate0" && g.running() && c.full(source) && !c.has("snapname") {
			return nil, die("cannot clone TPM state while VM is running")
		}
		what := "'" + volid + "' (" + key + ")"
		if c.has("snapname") {
			what = "a snapshot of " + what
		}
		if !c.copied(source, key) && !c.canLink(qemu, volid) {
			return nil, die("Linked clone feature is not supported for %s", what)
		}
		if st := c.storage(storageOf(volid)); c.has("snapname") && st != nil && st.Type == "zfspool" {
			return nil, die("Full clone feature is not supported for %s", what)
		}
	}
	return source, nil
}

// strayNewline marks a newid that passes validation but names no real guest.
func (c cloning) strayNewline() bool { return strings.HasSuffix(c.Params["newid"], "\n") }

// inherit returns the new guest's config, before it has disks.
func (c cloning) inherit(k *kind, source conf) conf {
	out := source.withoutSnapshotOptions()
	for _, key := range source.disks(true) {
		delete(out, key)
	}
	for key, value := range out {
		if family(key) == "net#" {
			out[key] = k.withMAC(value, true)
		}
	}
	delete(out, "template")
	if k == qemu {
		out["name"] = "Copy-of-VM-" + cmp.Or(source["name"], strconv.Itoa(c.VMID))
		out["smbios1"] = props(strings.Split(source["smbios1"], ",")).with("uuid", newUUID()).String()
		if out["vmgenid"] != "" {
			out["vmgenid"] = newUUID()
		}
	}
	for _, key := range []string{k.nameKey, "description"} {
		if value := c.Params[key]; value != "" {
			out[key] = value
		}
	}
	return out
}

func cloneVM(r *request) (any, error) {
	source, err := r.loadVM(r.VMID)
	if err != nil {
		return nil, err
	}
	c, running := newCloning(r), source.running()
	if _, err := c.checkVM(); err != nil {
		return nil, err
	}
	return r.fork("qmclone", strconv.Itoa(r.VMID), r.NewID, func(p *proc) error {
		timeout := p.timings.Load().CloneLockTimeout
		return p.lockGuestFor(qemu, r.VMID, !running, timeout, func() error {
			return p.lockGuestFor(qemu, r.NewID, false, timeout, func() error { return c.runVM(p, running) })
		})
	})
}

func (c cloning) runVM(p *proc, running bool) error {
	source, err := c.checkVM()
	if err != nil {
		return err
	}
	if p.guests[c.VMID].running() != running {
		return die("unexpected state change")
	}
	p.logNew("creating a clone of VM %d with ID %d", c.VMID, c.NewID)
	if c.strayNewline() {
		return die("clone failed: unable to parse directory volume name '%d\n/vm-%[1]d\n-disk-0.qcow2'", c.NewID)
	}
	if p.guests[c.NewID] != nil {
		return die("close (rename) atomic file '/etc/pve/nodes/%s/qemu-server/%d.conf' failed: File exists", p.host.name, c.NewID)
	}
	g := p.newGuest(qemu, c.NewID, conf{"lock": "clone", "description": " qmclone temporary file"})
	g.madeBy, g.agent = p.task.text, p.guests[c.VMID].agent
	p.cloneFirewall(c.VMID, c.NewID)
	next := c.inherit(qemu, source).with("lock", "clone")
	mirror := running && !c.has("snapname")
	var made []*Volume
	for _, key := range source.disks(false) {
		d := parseDrive(source[key])
		job := diskClone{key: key, from: d, owner: g.id, storage: c.Params["storage"], format: c.Params["format"], mirror: mirror}
		job.linked = !c.copied(source, key)
		job.mirror = job.mirror && c.full(source)
		v, err := p.cloneDisk(job, &made)
		if err == nil {
			next = next.with(key, d.at(v))
			err = p.write(g, next)
		}
		if err != nil {
			return p.abandonClone(g, made, err)
		}
	}
	g.conf = next
	c.complete(g)
	if err := p.addToPool(g, c.Params["pool"]); err != nil {
		return p.abandonClone(g, made, err)
	}
	return nil
}

func (c cloning) complete(g *guest) {
	g.set("lock", "")
	g.node = cmp.Or(c.target, g.node)
}

// abandonClone removes the config from this node only. One that has reached the target stays, without its disks.
func (p *proc) abandonClone(g *guest, made []*Volume, cause error) error {
	_ = p.sleep(p.timings.Load().CleanUp) // a second stop only cuts the pause short
	p.cleanUp(made)
	delete(p.firewalls, g.id)
	if g.node == p.host.name {
		p.discard(g)
	}
	return die("clone failed: %v", asSignal(cause))
}
