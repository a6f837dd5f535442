package pvesim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (p *proc) runs(k *kind, id int) bool {
	g := p.local(k, id)
	return g != nil && g.running()
}

// checkRunning is the check that some calls make before their task starts.
// A container that does not exist is merely not running.
func (p *proc) checkRunning(k *kind, id int, noun string) error {
	if k == qemu {
		if _, err := p.loadVM(id); err != nil {
			return err
		}
	}
	if !p.runs(k, id) {
		return die("%s %d not running", noun, id)
	}
	return nil
}

// checkLockBut refuses a locked guest, unless the caller skips locks or the lock is one of those named.
func (r *request) checkLockBut(g *guest, passed ...string) error {
	if r.on("skiplock") || slices.Contains(passed, g.conf["lock"]) {
		return nil
	}
	return g.checkLock()
}

// forkPower starts a task that holds the guest's lock file. Even a missing
// config is reported by the task, and not by the call.
func (r *request) forkPower(k *kind, action string, run func(*proc, *guest) error) (any, error) {
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	return r.fork(k.taskPrefix+action, strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		return p.editGuest(k, r.VMID, func(g *guest) error { return run(p, g) })
	})
}

func (k *kind) start(r *request) (any, error) {
	if k == lxc && r.runs(k, r.VMID) {
		return nil, die("CT %d already running", r.VMID)
	}
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	if r.underHA(k) && r.Params["stateuri"] == "" {
		return r.haStart(k, r.VMID)
	}
	return r.forkPower(k, "start", func(p *proc, g *guest) error { return p.startGuest(g, r.on("skiplock")) })
}

// startLater starts a guest as a create, a rollback and a VM's reboot do: in a
// task of its own, which is still running when the first one ends.
func (p *proc) startLater(g *guest) error {
	_, err := p.forkStart(g)
	return err
}

func (p *proc) forkStart(g *guest) (string, error) {
	if p.managed(g.kind, g.id) != nil {
		return p.haStart(g.kind, g.id)
	}
	return p.fork(g.taskPrefix+"start", strconv.Itoa(g.id), g.id, func(p *proc) error {
		return p.editGuest(g.kind, g.id, func(g *guest) error { return p.startGuest(g, false) })
	})
}

func (p *proc) startGuest(g *guest, skipLock bool) error {
	lock := g.conf["lock"]
	switch {
	case g.conf.template():
		return die("you can't start a %s if it's a template", strings.Replace(g.noun, "VM", "vm", 1))
	case g.kind == qemu && lock == "backup" && g.running():
		g.paused = false
		return nil
	case lock != "" && lock != "suspended" && lock != "mounted" && !skipLock:
		return g.checkLock()
	case g.running():
		return die("%s %d already running", g.noun, g.id)
	}
	if err := p.writeCloudInit(g); err != nil {
		return err
	}
	if err := p.activateVolumes(g); err != nil {
		return err
	}
	if err := p.switchPower(g, true, 0); err != nil {
		return err
	}
	state := g.conf["vmstate"]
	if state == "" {
		return nil
	}
	p.logf("Resumed VM, removing state")
	if err := p.free(state); err != nil {
		return err
	}
	return p.write(g, g.conf.with("vmstate", "").with("lock", ""))
}

// activateVolumes fails if a drive's volume is gone, such as an ISO that has been deleted.
func (p *proc) activateVolumes(g *guest) error {
	for _, key := range g.conf.keys() {
		if volid := parseDrive(g.conf[key]).volid(); isDrive(key) && strings.Contains(volid, ":") && volid[0] != '/' {
			if _, _, err := p.volume(volid); err != nil {
				return err
			}
		}
	}
	return nil
}

// switchPower takes d, or else Timings.Power.
func (p *proc) switchPower(g *guest, on bool, d time.Duration) error {
	if err := p.mainStep(cmp.Or(d, p.timings.Load().Power)); err != nil {
		return err
	}
	if g.paused, g.started = false, (time.Time{}); on {
		g.started = time.Now()
	}
	if h := p.managed(g.kind, g.id); h != nil { // HA undoes a change that it did not ask for
		p.wakeManager(h)
	}
	return nil
}

// stop waits for the lock file behind a shutdown, unless it is told to overrule that.
func (k *kind) stop(r *request) (any, error) {
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	if k == lxc && !r.runs(k, r.VMID) {
		return nil, die("CT %d not running", r.VMID)
	}
	if r.underHA(k) && !r.has("migratedfrom") {
		if r.on("overrule-shutdown") {
			return nil, badParam("overrule-shutdown", "Not applicable for HA resources.")
		}
		return r.haStop(k, r.VMID, "0")
	}
	return r.fork(k.taskPrefix+"stop", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		if r.on("overrule-shutdown") {
			p.abortTasks(k.taskPrefix+"shutdown", r.VMID)
		}
		return r.turnOff(p, k, 0, "mounted")
	})
}

func (p *proc) abortTasks(taskType string, vmid int) {
	for _, t := range p.host.active {
		if t.taskType == taskType && t.vmid == vmid && (t.ownedBy(p.user) || p.may("/nodes/"+p.host.name, "Sys.Modify")) {
			t.stop()
			p.logf("overruled %s tasks: %s", taskType, t.text)
		}
	}
}

func (k *kind) shutdown(r *request) (any, error) {
	if err := r.checkRootOptions(); err != nil {
		return nil, err
	}
	if k == lxc && !r.runs(k, r.VMID) {
		return nil, die("CT %d not running", r.VMID)
	}
	if g := r.local(k, r.VMID); g != nil && g.paused && !r.on("forceStop") {
		return nil, errPaused
	}
	if r.underHA(k) {
		return r.haStop(k, r.VMID, cmp.Or(r.Params["timeout"], "60"))
	}
	return r.fork(k.taskPrefix+"shutdown", strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		return r.turnOff(p, k, p.timings.Load().Shutdown)
	})
}

var errPaused = die("VM is paused - cannot shutdown")

// turnOff succeeds for a VM that is off already, whatever its config's lock.
func (r *request) turnOff(p *proc, k *kind, d time.Duration, passed ...string) error {
	return p.lockGuest(k, r.VMID, func() error {
		g, err := p.load(k, r.VMID)
		if k == qemu {
			g, err = p.loadVM(r.VMID)
		}
		if err != nil || k == qemu && !g.running() {
			return err
		}
		if err := r.checkLockBut(g, passed...); err != nil {
			return err
		}
		return p.switchPower(g, false, d)
	})
}

func (k *kind) reboot(r *request) (any, error) {
	if err := r.checkRunning(k, r.VMID, "VM"); err != nil { // it says VM of a container too
		return nil, err
	}
	if r.guests[r.VMID].paused {
		return nil, errPaused
	}
	return r.forkPower(k, "reboot", func(p *proc, g *guest) error {
		shutdown := p.timings.Load().Shutdown
		switch {
		case !g.running():
			return nil
		case k == lxc:
			return p.switchPower(g, true, shutdown)
		case g.checkLock() != nil:
			return g.checkLock()
		}
		if err := p.switchPower(g, false, shutdown); err != nil {
			return err
		}
		return p.restart(g)
	})
}

// restart stands for qmeventd, which notices that a rebooting VM has stopped, and starts it as root.
func (p *proc) restart(g *guest) error {
	gap := p.timings.Load().Restart
	if gap == 0 {
		return (&proc{Sim: p.Sim, host: p.host, user: rootUser}).startLater(g)
	}
	p.daemon(p.host, func(p *proc) {
		var never signal
		if _, err := p.await(&never, gap, func() bool { return false }); err == nil && p.local(qemu, g.id) == g {
			_ = p.startLater(g) // only the node's journal would say that it failed
		}
	})
	return nil
}

func reset(r *request) (any, error) {
	if err := r.checkRunning(qemu, r.VMID, "VM"); err != nil {
		return nil, err
	}
	return r.forkPower(qemu, "reset", func(p *proc, g *guest) error {
		if err := cmp.Or(r.checkLockBut(g), p.checkRunning(qemu, g.id, "VM")); err != nil {
			return err
		}
		return p.switchPower(g, true, 0)
	})
}
