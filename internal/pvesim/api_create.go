package pvesim

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// creation is a create or restore. Either takes its ID before it replies.
type creation struct {
	*request
	kind    *kind
	set     conf
	archive string // what a restore reads
	guest   *guest
	existed bool
}

func (k *kind) create(r *request) (any, error) {
	c := &creation{request: r, kind: k, set: r.options(k), archive: r.Params["archive"]}
	if r.on("restore") {
		c.archive = r.Params["ostemplate"]
	}
	if k == lxc && c.archive == "" && c.set["rootfs"] == "" {
		c.set["rootfs"] = cmp.Or(r.Params["storage"], "local") + ":4"
	}
	if err := c.check(); err != nil {
		return nil, err
	}
	verb := "create"
	if c.archive != "" {
		verb = "restore"
	}
	failure := fmt.Sprintf("unable to %s %s %d -", verb, k.noun, r.VMID)
	var err error
	if c.guest, c.existed, err = r.claim(k, r.VMID, r.on("force")); err != nil {
		return nil, die("%s %v", failure, err)
	}
	id, err := r.fork(k.taskPrefix+verb, strconv.Itoa(r.VMID), r.VMID, func(p *proc) error { return c.run(p, failure) })
	if !c.existed {
		c.guest.madeBy = id
	}
	return id, err
}

func (c *creation) check() error {
	pool, path := c.Params["pool"], vmPath(c.VMID)
	if c.on("force") && c.archive == "" && c.kind == qemu {
		return badParam("force", "missing property - 'force' requires this property")
	}
	if err := c.checkPool(); err != nil {
		return err
	}
	if c.has("storage") {
		if err := c.require("/storage/"+c.Params["storage"], "Datastore.AllocateSpace"); err != nil {
			return err
		}
	}
	if c.on("ha-managed") {
		if err := c.require("/", "Sys.Console"); err != nil {
			return err
		}
	}
	if c.on("start") {
		if err := c.requireOnGuest(c.VMID, pool, "VM.PowerMgmt"); err != nil {
			return err
		}
	}
	old := c.local(c.kind, c.VMID)
	overwrites := old != nil && c.archive != "" && c.on("force")
	if c.requireOnGuest(c.VMID, pool, "VM.Allocate") != nil && (!overwrites || !c.may(path, "VM.Backup")) {
		return errDenied
	}
	if c.kind == lxc && old != nil && !overwrites {
		return die("CT %d already exists on node '%s'", old.id, old.node)
	}
	if c.kind == lxc && overwrites && old.running() {
		return die("can't overwrite running container")
	}
	if source := cmp.Or(c.archive, c.Params["ostemplate"]); source != "" {
		if err := c.checkVolumeAccess(source, c.VMID); err != nil {
			return err
		}
	}
	for _, key := range c.set.keys() {
		if c.kind == qemu && c.archive != "" && isDrive(key) {
			return badParam(key, "option conflicts with option 'archive'")
		}
	}
	return c.checkOptions(c.kind, c.set, pool)
}

func (c *creation) run(p *proc, failure string) error {
	g, t := c.guest, p.timings.Load()
	timeout, restoringVM := t.CloneLockTimeout, c.kind == qemu && c.archive != ""
	if c.kind == lxc {
		timeout = t.ConfigLockTimeout
	}
	err := p.lockGuestFor(c.kind, g.id, false, timeout, func() error {
		if err := g.checkProtection(failure); err != nil {
			return err
		}
		if g.running() {
			return die("%s vm is running", failure)
		}
		var made []*Volume
		err := c.build(p, &made)
		if err != nil {
			p.cleanUp(made)
			if !restoringVM {
				err = die("%s %v", failure, err)
			}
		}
		return err
	})
	switch {
	case err != nil && restoringVM:
		p.unlockConfig(g)
		p.logf("error before or during data restore, some or all disks were not completely restored. VM %d state is NOT cleaned up.", g.id)
	case err != nil && c.existed:
		p.unlockConfig(g)
	case err != nil:
		if c.kind == lxc {
			delete(p.firewalls, g.id)
		}
		p.discard(g)
	default:
		c.finish(p)
	}
	return err
}

// finish hands the new guest to HA and starts it, if the call asked for that. It only logs a failure.
func (c *creation) finish(p *proc) {
	if c.on("ha-managed") {
		p.logf("Add as HA resource")
		options := conf{"state": "stopped"}
		if c.on("start") {
			options["state"] = "started"
		}
		if err := p.createResource(c.kind, c.VMID, options); err != nil {
			p.logf("%v", err)
		}
	}
	if c.on("start") {
		if c.kind == qemu {
			p.logf("Execute autostart")
		}
		if err := p.startLater(c.guest); err != nil {
			p.logf("%v", err)
		}
	}
}

func (c *creation) build(p *proc, made *[]*Volume) error {
	g, next := c.guest, conf{}
	if c.archive != "" {
		var err error
		if next, err = c.restoreDisks(p, made); err != nil {
			return err
		}
	}
	if c.set.template() {
		next["template"] = "1"
	}
	for _, key := range c.set.keys() {
		if c.archive != "" && isDrive(key) {
			continue
		}
		value, err := p.realise(g, next, key, c.set[key], made)
		if err != nil {
			return err
		}
		next = next.with(key, value)
	}
	switch {
	case c.archive != "":
	case c.kind == lxc:
		if err := c.unpack(p, next); err != nil {
			return err
		}
		next["hostname"], next["arch"] = cmp.Or(next["hostname"], fmt.Sprint("CT", g.id)), cmp.Or(next["arch"], "amd64")
	default:
		next["meta"] = fmt.Sprintf("creation-qemu=10.1.2,ctime=%d", p.task.start)
		next["smbios1"], next["vmgenid"] = cmp.Or(next["smbios1"], "uuid="+newUUID()), cmp.Or(next["vmgenid"], newUUID())
		next["boot"] = cmp.Or(next["boot"], defaultBoot(next))
	}
	if err := p.write(g, next); err != nil {
		return err
	}
	g.pool = cmp.Or(c.Params["pool"], g.pool)
	if next.template() {
		if c.archive != "" && c.kind == qemu {
			p.logf("Convert to template.")
		} else if c.archive != "" {
			p.logf("Convert restored container to template...")
		}
		return p.convertDisks(g, "")
	}
	return nil
}

func defaultBoot(c conf) string {
	var order []string
	for _, key := range []string{"scsi0", "virtio0", "sata0", "ide0", "ide2", "net0"} {
		if c[key] != "" {
			order = append(order, key)
		}
	}
	if order == nil {
		return " "
	}
	return "order=" + strings.Join(order, ";")
}

func (c *creation) unpack(p *proc, next conf) error {
	if _, _, err := p.volume(c.Params["ostemplate"]); err != nil {
		return err
	}
	st, _, err := p.volume(parseDrive(next["rootfs"]).volid())
	if err != nil {
		return err
	}
	p.logf("extracting archive '%s'", c.Params["ostemplate"])
	return p.fill(st)
}
