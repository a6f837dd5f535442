package pvesim

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// backUp is vzdump. Its task names a guest only if there is just one, and its
// exit status never says what went wrong.
func backUp(r *request) (any, error) {
	storage := cmp.Or(r.Params["storage"], "local")
	ids, err := r.guestsToBackUp()
	if err := cmp.Or(err, r.require("/storage/"+storage, "Datastore.AllocateSpace")); err != nil {
		return nil, err
	}
	if len(ids) == 0 && !r.on("all") {
		return "OK", nil
	}
	id, vmid := "", 0
	if len(ids) == 1 {
		id, vmid = strconv.Itoa(ids[0]), ids[0]
	}
	return r.fork("vzdump", id, vmid, func(p *proc) error {
		st, err := p.store(p.host.name, storage)
		if err := cmp.Or(p.injectedFailure(), err); err != nil {
			return err
		}
		if !st.holds("backup") {
			return die("can't use storage '%s' for backups - wrong content type", storage)
		}
		if p.host.backingUp {
			p.logf("INFO: trying to get global lock - waiting...")
			if _, err := p.await(&p.host.backupEnded, forever, func() bool { return !p.host.backingUp }); err != nil {
				return err
			}
			p.logf("INFO: got global lock")
		}
		p.host.backingUp = true
		defer func() {
			p.host.backingUp = false
			p.host.backupEnded.fire()
		}()
		return r.backUpAll(p, ids, st)
	})
}

// guestsToBackUp leaves out the guests of other nodes. One that does not exist fails in the task.
func (r *request) guestsToBackUp() (ids []int, err error) {
	for _, text := range splitList(r.Params["vmid"]) {
		id := parseVMID(text)
		if id == 0 {
			return nil, badParam("vmid", "invalid format - value does not look like a valid VM ID\n")
		}
		if err := r.require(vmPath(id), "VM.Backup"); err != nil {
			return nil, err
		}
		if g := r.guests[id]; g == nil || g.node == r.host.name {
			ids = append(ids, id)
		}
	}
	if !r.on("all") {
		if !r.has("vmid") {
			return nil, badParam("vmid", "property is missing")
		}
		return ids, nil
	}
	ids = nil
	for _, g := range r.sortedGuests() {
		if g.node == r.host.name && r.may(vmPath(g.id), "VM.Backup") {
			ids = append(ids, g.id)
		}
	}
	return ids, nil
}

func (r *request) backUpAll(p *proc, ids []int, st *store) error {
	p.logf("INFO: starting new backup job: vzdump %s --storage %s", strings.Trim(fmt.Sprint(ids), "[]"), st.ID)
	var problem error
	for _, id := range ids {
		err := r.backUpGuest(p, id, st)
		if errors.Is(err, errInterrupted) {
			p.logf("ERROR: Backup of VM %d failed - interrupted by signal", id)
			return die("interrupted by signal")
		}
		if err != nil {
			p.logf("ERROR: Backup of VM %d failed - %v", id, err)
			problem = die("job errors")
		}
	}
	if problem != nil {
		p.logf("INFO: Backup job finished with errors")
	} else {
		p.logf("INFO: Backup job finished successfully")
	}
	return problem
}

// backUpGuest holds the lock file only to set the config's lock.
func (r *request) backUpGuest(p *proc, id int, st *store) error {
	g := p.guests[id]
	if g == nil {
		return die("unable to find VM '%d'", id)
	}
	p.logf("INFO: Starting Backup of VM %d (%s)", id, g.name)
	if _, err := p.setLock(g.kind, id, "backup"); err != nil {
		return err
	}
	defer p.unlockConfig(g)
	var images []*Volume
	defer func() { p.cleanUp(images) }()
	if err := r.allocateFleecing(p, g, &images); err != nil {
		return err
	}
	if err := p.mainStep(p.timings.Load().Backup); err != nil {
		return err
	}
	st.putBackup(g)
	p.logf("INFO: Finished Backup of VM %d (00:00:01)", id)
	return nil
}

func (r *request) allocateFleecing(p *proc, g *guest, made *[]*Volume) error {
	option := props(strings.Split(r.Params["fleecing"], ","))
	if g.kind != qemu || !g.running() || option[0] != "1" && option.get("enabled") != "1" {
		return nil
	}
	st, err := p.store(g.node, option.get("storage"))
	if err != nil {
		return err
	}
	for _, key := range g.conf.disks(false) {
		d := parseDrive(g.conf[key])
		if d.cloudInit() || key == "efidisk0" || key == "tpmstate0" {
			continue
		}
		size, _ := parseSize(d.get("size"), 1)
		v, err := p.allocate(st, disk{owner: g.id, content: "images", size: size, name: fmt.Sprintf("vm-%d-fleece-%d", g.id, len(*made))})
		if err != nil {
			return err
		}
		*made = append(*made, v)
	}
	return nil
}

func (st *store) putBackup(g *guest) *Volume {
	extension := "vma.zst"
	if g.kind == lxc {
		extension = "tar.zst"
	}
	name := fmt.Sprintf("vzdump-%s-%d-%s.%s", g.name, g.id, time.Now().Format("2006_01_02-15_04_05"), extension)
	v := st.putFile("backup", name, defaultDiskSize)
	v.VMID, v.backup = g.id, g.conf.withoutSnapshotOptions()
	return v
}
