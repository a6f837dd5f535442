package pvesim

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// typed gives an option its JSON type.
func (k *kind) typed(key, value string) any {
	switch k.options.typeOf(key) {
	case "int", "bool":
		if n, err := strconv.Atoi(strings.TrimSpace(value)); err == nil {
			return n
		}
	case "number":
		if json.Valid([]byte(value)) {
			return json.RawMessage(value)
		}
	}
	if key == "cipassword" {
		return "**********"
	}
	return value
}

func (k *kind) readConfig(r *request) (any, error) {
	g, err := r.load(k, r.VMID)
	if err != nil {
		return nil, err
	}
	if !r.has("snapshot") {
		return k.typedConfig(g.conf), nil
	}
	snap, err := g.snapshot(r.Params["snapshot"])
	return k.typedConfig(snap), err
}

func (k *kind) typedConfig(c conf) object {
	out := object{"digest": c.digest()}
	for key, value := range c {
		out[key] = k.typed(key, value)
	}
	return out
}

// readPending never lists a pending value: every change applies at once.
func (k *kind) readPending(r *request) (any, error) {
	g, err := r.load(k, r.VMID)
	if err != nil {
		return nil, err
	}
	out := []object{{"key": "digest", "value": g.conf.digest()}}
	for _, key := range g.conf.keys() {
		out = append(out, object{"key": key, "value": k.typed(key, g.conf[key])})
	}
	return out, nil
}

// update is one write to a guest's config.
type update struct {
	*request
	kind    *kind
	set     conf
	deletes []string
}

func (k *kind) newUpdate(r *request, deletes string) (*update, error) {
	u := &update{r, k, r.options(k), splitList(deletes)}
	if len(u.set) == 0 && len(u.deletes) == 0 && r.Params["revert"] == "" {
		return nil, die("no options specified")
	}
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	for i, key := range u.deletes {
		if key == "cdrom" {
			key, u.deletes[i] = "ide2", "ide2"
		}
		if _, both := u.set[key]; both {
			return nil, badParam("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		}
		if k.options.typeOf(key) == "" {
			return nil, badParam("delete", "unknown option '%s'", key)
		}
		if !isDrive(key) {
			if err := r.checkOption(key, ""); err != nil {
				return nil, err
			}
		}
	}
	if err := r.checkOptions(k, u.set, ""); err != nil {
		return nil, err
	}
	if k == lxc { // it looks at the config only under the lock file
		return u, nil
	}
	_, err := u.check()
	return u, err
}

// checkRootOptions refuses the options that not even root's tokens may use.
func (r *request) checkRootOptions() error {
	for _, key := range []string{"skiplock", "keepActive", "stateuri", "migratedfrom"} {
		if value := r.Params[key]; value != "" && value != "0" && r.user != rootUser {
			return badParam(key, "Only root may use this option.")
		}
	}
	return nil
}

// checkWritable refuses a locked guest, or one that has changed since the caller read it.
func (r *request) checkWritable(g *guest) error {
	if digest := r.Params["digest"]; digest != "" && digest != g.conf.digest() {
		return die("checksum mismatch (file change by other user?)")
	}
	return r.checkLockBut(g)
}

func (u *update) check() (*guest, error) {
	g, err := u.load(u.kind, u.VMID)
	if err != nil {
		return nil, err
	}
	return g, u.checkWritable(g)
}

// apply writes option by option, so a failure keeps the changes made before it.
func (u *update) apply(p *proc) error {
	return p.lockGuest(u.kind, u.VMID, func() error {
		g, err := u.check()
		if err != nil {
			return err
		}
		// The values go into the log as they came, so a caller can write whole lines of it.
		for line := range strings.SplitSeq(fmt.Sprintf("update VM %d: %s", g.id, u.summary()), "\n") {
			p.logf("%s", line)
		}
		if err := p.mainStep(0); err != nil {
			return err
		}
		for _, key := range u.deletes {
			if err := p.deleteOption(g, key, u.on("force")); err != nil {
				return err
			}
		}
		for _, key := range u.set.keys() {
			if err := p.setOption(g, key, u.set[key]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (u *update) summary() string {
	var words []string
	if len(u.deletes) > 0 {
		words = append(words, "-delete", strings.Join(u.deletes, ","))
	}
	for _, key := range u.set.keys() {
		value := u.set[key]
		if key == "cipassword" {
			value = "<hidden>"
		}
		words = append(words, "-"+key, value)
	}
	return strings.Join(words, " ")
}

func (p *proc) deleteOption(g *guest, key string, force bool) error {
	value, unused := g.conf[key], family(key) == "unused#"
	if value == "" {
		p.logf("cannot delete '%s' - not set in current configuration!", key)
		return nil
	}
	if d := parseDrive(value); isDrive(key) || unused {
		if err := g.checkProtection("can't remove drive '" + key + "'"); err != nil {
			return err
		}
		if err := p.checkDriveChange(g.id, d); err != nil {
			return err
		}
		if !unused { // a drive is first written down as a pending deletion
			if err := p.write(g, g.conf); err != nil {
				return err
			}
		}
		if err := p.detach(g, d, force || unused); err != nil {
			if !unused { // a drive goes through the pending changes, whose errors are the option's
				if g.kind == qemu && !g.running() {
					err = die("unable to apply pending change %s : %v", key, err)
					p.logf("%v", err)
				}
				err = badParam(key, "%v\n", err)
			}
			return err
		}
	}
	return p.save(g, key, "")
}

func (p *proc) setOption(g *guest, key, value string) error {
	if isDrive(key) {
		if err := p.checkDriveChange(g.id, parseDrive(value)); err != nil {
			return err
		}
	}
	var made []*Volume
	value, err := p.realise(g, g.conf, key, value, &made)
	if err != nil {
		p.cleanUp(made)
		if g.kind == lxc { // its volumes are made with the pending changes, whose errors are the option's
			return badParam(key, "unable to apply pending change %s : %v\n", key, err)
		}
		return err
	}
	old := g.conf[key]
	if err := p.save(g, key, value); err != nil || !isDrive(key) {
		return err
	}
	volid := parseDrive(value).volid()
	for other, held := range g.conf {
		if family(other) == "unused#" && held == volid {
			g.set(other, "")
		}
	}
	if was := parseDrive(old); was.volid() != volid {
		return p.detach(g, was, false)
	}
	return nil
}

// putConfig does its work, lock waits included, inside one of pvedaemon's workers.
func (k *kind) putConfig(r *request) (any, error) {
	u, err := k.newUpdate(r, r.Params["delete"]+","+r.Params["idlist"])
	if err != nil {
		return nil, err
	}
	return nil, u.apply(r.proc)
}

func postConfig(r *request) (any, error) {
	u, err := qemu.newUpdate(r, r.Params["delete"])
	if err != nil {
		return nil, err
	}
	id, err := r.fork("qmconfig", strconv.Itoa(r.VMID), r.VMID, u.apply)
	if err != nil {
		return nil, err
	}
	return r.linger(id, r.number("background_delay", 0), "failed to update VM "+strconv.Itoa(r.VMID)+": ")
}

func regenerateCloudInit(r *request) (any, error) {
	return nil, r.editGuest(qemu, r.VMID, func(g *guest) error {
		if err := g.checkLock(); err != nil {
			return err
		}
		return r.writeCloudInit(g)
	})
}

// writeCloudInit takes the storage's lock only if the drive's volume is missing.
func (p *proc) writeCloudInit(g *guest) error {
	for _, key := range g.conf.disks(false) {
		d := parseDrive(g.conf[key])
		if !d.cloudInit() {
			continue
		}
		st, err := p.store(g.node, storageOf(d.volid()))
		if err == nil && st.volumes[cloudInitName(g.id)] == nil {
			_, err = p.allocate(st, disk{owner: g.id, content: "images", size: cloudInitSize, name: cloudInitName(g.id), format: "qcow2"})
		}
		if err != nil {
			return err
		}
		p.logf("generating cloud-init ISO")
	}
	return nil
}
