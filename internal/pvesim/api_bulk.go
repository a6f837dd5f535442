package pvesim

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// addBulkRoutes adds the calls whose one task starts a task for each guest of a node, in the caller's name.
func addBulkRoutes(t *router) {
	const at, params = "POST /nodes/{node}/", "vms max-workers:uint "
	t.add(at+"startall", asRoot, nil, params+"force:bool", startAll)
	t.add(at+"stopall", asRoot, nil, params+"force-stop:bool timeout:uint", stopAll)
	t.add(at+"suspendall", asRoot, nil, params, suspendAll)
	t.add(at+"migrateall", asRoot, nil, params+"target! maxworkers:uint with-local-disks:bool", migrateAll)
}

const defaultBulkWorkers = 8

// checkBulk asks for every privilege on the root path, or else for the first on each guest that is listed.
func (r *request) checkBulk(privileges ...string) error {
	if !slices.ContainsFunc(privileges, func(name string) bool { return !r.may("/", name) }) {
		return nil
	}
	ids := splitList(r.Params["vms"])
	if len(ids) == 0 {
		return denied("/, " + strings.Join(privileges, " && "))
	}
	for _, id := range ids {
		if err := r.require("/vms/"+id, privileges[0]); err != nil {
			return err
		}
	}
	return nil
}

func (r *request) listedGuests() []*guest {
	ids := splitList(r.Params["vms"])
	return slices.DeleteFunc(r.sortedGuests(), func(g *guest) bool {
		return g.node != r.host.name || r.has("vms") && !slices.Contains(ids, strconv.Itoa(g.id))
	})
}

func (g *guest) startupOrder() int {
	p := props(strings.Split(g.conf["startup"], ","))
	if order, err := strconv.Atoi(cmp.Or(p.get("order"), p[0])); err == nil {
		return order
	}
	return math.MaxInt
}

// inStartupOrder leaves out templates, and HA's guests unless the call lists its guests.
func (r *request) inStartupOrder() []*guest {
	guests := slices.DeleteFunc(r.listedGuests(), func(g *guest) bool {
		return g.conf.template() || !r.has("vms") && r.managed(g.kind, g.id) != nil
	})
	slices.SortStableFunc(guests, func(a, b *guest) int { return cmp.Compare(a.startupOrder(), b.startupOrder()) })
	return guests
}

func (r *request) inShutdownOrder() []*guest {
	guests := r.inStartupOrder()
	slices.Reverse(guests)
	return guests
}

// runEach lets begin start a task for each guest, and returns those tasks once they have ended.
// A refusal is only logged. With byOrder, one startup order's tasks end before the next one's begin.
func (p *proc) runEach(guests []*guest, workers int, byOrder bool, begin func(*guest) (string, error)) ([]*task, error) {
	if err := p.injectedFailure(); err != nil {
		return nil, err
	}
	var tasks, running []*task
	waitForFewerThan := func(n int) error {
		_, err := p.await(&p.taskEnded, forever, func() bool {
			running = slices.DeleteFunc(running, func(t *task) bool { return t.exit != "" })
			return len(running) < n
		})
		return err
	}
	for i, g := range guests {
		limit := max(workers, 1)
		if byOrder && i > 0 && guests[i-1].startupOrder() != g.startupOrder() {
			limit = 1
		}
		if err := waitForFewerThan(limit); err != nil {
			return nil, err
		}
		if id, err := begin(g); err != nil {
			p.logf("%v", err)
		} else if id != "" {
			tasks, running = append(tasks, p.tasks[id]), append(running, p.tasks[id])
		}
	}
	return tasks, waitForFewerThan(1)
}

// startAll ends OK even if starts fail. Without force, it starts only the guests that have onboot.
func startAll(r *request) (any, error) {
	if err := r.checkBulk("VM.PowerMgmt"); err != nil {
		return nil, err
	}
	return r.fork("startall", "", 0, func(p *proc) error {
		tasks, err := p.runEach(r.inStartupOrder(), r.number("max-workers", defaultBulkWorkers), true, func(g *guest) (string, error) {
			if g.running() || !r.on("force") && g.conf["onboot"] != "1" {
				return "", nil
			}
			p.logf("Starting %s %d", g.noun, g.id)
			return p.callInside(withQuorum(g.start), g.id, nil)
		})
		for _, t := range tasks {
			if g := p.guests[t.vmid]; g != nil && t.failed() {
				p.logf("Starting %s %d failed: %s", g.noun, g.id, t.exit)
			}
		}
		return err
	})
}

func stopAll(r *request) (any, error) {
	if err := r.checkBulk("VM.PowerMgmt"); err != nil {
		return nil, err
	}
	params := map[string]string{"timeout": cmp.Or(r.Params["timeout"], "180"), "forceStop": cmp.Or(r.Params["force-stop"], "1")}
	return r.fork("stopall", "", 0, func(p *proc) error {
		_, err := p.runEach(r.inShutdownOrder(), r.number("max-workers", defaultBulkWorkers), true, func(g *guest) (string, error) {
			if !p.runs(g.kind, g.id) {
				return "", nil
			}
			p.logf("Stopping %s %d (timeout = %s seconds)", g.noun, g.id, params["timeout"])
			return p.callInside(g.shutdown, g.id, params)
		})
		return err
	})
}

// suspendAll hibernates the VMs.
func suspendAll(r *request) (any, error) {
	if err := r.checkBulk("VM.PowerMgmt", "VM.Config.Disk"); err != nil {
		return nil, err
	}
	return r.fork("suspendall", "", 0, func(p *proc) error {
		_, err := p.runEach(r.inShutdownOrder(), r.number("max-workers", defaultBulkWorkers), true, func(g *guest) (string, error) {
			switch {
			case g.kind == lxc:
				p.warnf("skipping %d, only VMs can be suspended", g.id)
			case !p.runs(qemu, g.id):
				p.logf("VM %d not running, skipping suspension", g.id)
			default:
				p.logf("Suspending VM %d", g.id)
				return p.callInside(qemu.suspend, g.id, map[string]string{"todisk": "1"})
			}
			return "", nil
		})
		return err
	})
}

// migrateAll takes templates and HA's guests too. It fails only if it could start no migration.
func migrateAll(r *request) (any, error) {
	target, workers := r.node(r.Params["target"]), cmp.Or(r.number("max-workers", 0), r.number("maxworkers", 0))
	if err := cmp.Or(r.checkBulk("VM.Migrate"), r.checkMigrationTarget(target)); err != nil {
		return nil, err
	}
	if workers == 0 {
		return nil, die("either 'max-workers' parameter or max_workers in datacenter.cfg must be set!")
	}
	return r.fork("migrateall", "", 0, func(p *proc) error {
		guests := r.listedGuests()
		if len(guests) == 0 {
			p.logf("no virtual guests matched, nothing to do..")
			return nil
		}
		tasks, err := p.runEach(guests, workers, false, func(g *guest) (string, error) {
			return p.migrateOne(g, target, r.Params["with-local-disks"])
		})
		switch {
		case err != nil:
			return err
		case len(tasks) == 0:
			return die("no migrations worker started...")
		}
		p.logf("All jobs finished, used %d workers in total.", len(tasks))
		return nil
	})
}

func (p *proc) migrateOne(g *guest, target *Node, withLocalDisks string) (string, error) {
	running := strconv.Itoa(flag(g.running()))
	if g.kind == lxc {
		p.logf("Migrating CT %d", g.id)
		return p.callInside(lxc.migrate, g.id, map[string]string{"target": target.name, "restart": running})
	}
	if _, err := p.loadUnlocked(qemu, g.id); err != nil {
		return "", die("Check VM %d: %v", g.id, err)
	}
	var local []string
	for _, use := range p.localUses(g) {
		if g.running() && withLocalDisks != "1" {
			local = append(local, use.volid)
		}
	}
	for _, obstacle := range []struct {
		what  string
		names []string
	}{{"local disks", local}, {"local resources", g.conf.localDevices()}, {"unavailable storages", p.storagesMissingOn(target, g.conf)}} {
		if len(obstacle.names) > 0 {
			p.logf("Check VM %d: skip VM %[1]d - precondition check failed:", g.id)
			return "", die("  Has %s: %s", obstacle.what, strings.Join(obstacle.names, ", "))
		}
	}
	p.logf("Check VM %d: precondition check passed", g.id)
	p.logf("Migrating VM %d", g.id)
	return p.callInside(qemu.migrate, g.id, map[string]string{"target": target.name, "online": running, "with-local-disks": withLocalDisks})
}
