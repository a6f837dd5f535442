package pvesim

import (
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// kind holds what differs between VMs and containers.
type kind struct {
	name       string // in API paths
	noun       string // in errors
	dir        string
	lockFile   string
	taskPrefix string
	nameKey    string
	content    string
	options    schema
}

var (
	qemu = &kind{"qemu", "VM", "qemu-server", "/var/lock/qemu-server/lock-%d.conf", "qm", "name", "images", newSchema(qemuOptions)}
	lxc  = &kind{"lxc", "CT", "lxc", "/run/lock/lxc/pve-config-%d.lock", "vz", "hostname", "rootdir", newSchema(lxcOptions)}
)

// conf is a guest's configuration. It is never changed in place, so it can be shared.
type conf map[string]string

// with returns a copy with one option set, or removed if the value is empty.
func (c conf) with(key, value string) conf {
	out := make(conf, len(c)+1)
	maps.Copy(out, c)
	if out[key] = value; value == "" {
		delete(out, key)
	}
	return out
}

func (c conf) keys() []string { return slices.Sorted(maps.Keys(c)) }

func (c conf) template() bool { return c["template"] == "1" }

func (c conf) digest() string {
	sum := sha1.New()
	for _, key := range c.keys() {
		_, _ = fmt.Fprintf(sum, "%s: %s\n", key, c[key])
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

type guest struct {
	*kind
	id        int
	node      string
	conf      conf
	snapshots map[string]conf
	pool      string
	started   time.Time // zero while stopped
	paused    bool
	agent     AgentState
	execs     int
	madeBy    string
}

func (g *guest) running() bool { return !g.started.IsZero() }

func (g *guest) set(key, value string) { g.conf = g.conf.with(key, value) }

// volids lists the volumes of the config, and the memory that snapshots have saved.
func (g *guest) volids() []string {
	ids := g.conf.volids()
	for _, name := range slices.Sorted(maps.Keys(g.snapshots)) {
		if state := g.snapshots[name]["vmstate"]; state != "" {
			ids = append(ids, state)
		}
	}
	return ids
}

func (g *guest) checkLock() error {
	if lock := g.conf["lock"]; lock != "" {
		return die("%s is locked (%s)", g.noun, lock)
	}
	return nil
}

func (g *guest) checkProtection(action string) error {
	if g.conf["protection"] == "1" {
		return die("%s - protection mode enabled", action)
	}
	return nil
}

// local returns a guest only if it is of this kind and on this node.
func (p *proc) local(k *kind, id int) *guest {
	if g := p.guests[id]; g != nil && g.kind == k && g.node == p.host.name {
		return g
	}
	return nil
}

func (p *proc) load(k *kind, id int) (*guest, error) {
	if g := p.local(k, id); g != nil {
		return g, nil
	}
	return nil, die("Configuration file 'nodes/%s/%s/%d.conf' does not exist", p.host.name, k.dir, id)
}

func (p *proc) loadUnlocked(k *kind, id int) (*guest, error) {
	g, err := p.load(k, id)
	if err != nil {
		return nil, err
	}
	return g, g.checkLock()
}

// loadVM is load with the wording of the calls that first ask whether the VM runs.
func (p *proc) loadVM(id int) (*guest, error) {
	if g := p.local(qemu, id); g != nil {
		return g, nil
	}
	return nil, die("unable to find configuration file for VM %d on node '%s'", id, p.host.name)
}

func (p *proc) newGuest(k *kind, id int, c conf) *guest {
	g := &guest{kind: k, id: id, node: p.host.name, conf: c}
	p.guests[id] = g
	return g
}

func (s *Sim) removeGuest(g *guest) {
	if s.guests[g.id] == g {
		delete(s.guests, g.id)
	}
}

// claim writes a locked config for a new guest, or locks an existing one if it may be overwritten.
func (p *proc) claim(k *kind, id int, overwrite bool) (g *guest, existed bool, err error) {
	err = p.lockGuestFor(k, id, false, p.timings.Load().ConfigLockTimeout/2, func() error {
		if !p.host.quorate() { // lost while it waited
			return errNoQuorum
		}
		if g = p.local(k, id); g != nil && overwrite {
			if err := g.checkLock(); err != nil {
				return err
			}
			existed = true
			g.set("lock", "create")
			return nil
		}
		if other := p.guests[id]; other != nil {
			return die("%s %d already exists on node '%s'", other.noun, id, other.node)
		}
		g = p.newGuest(k, id, conf{"lock": "create"})
		return nil
	})
	return g, existed, err
}

// editGuest runs fn on a guest as it is once its lock file is held.
func (p *proc) editGuest(k *kind, id int, fn func(*guest) error) error {
	return p.lockGuest(k, id, func() error {
		g, err := p.load(k, id)
		if err != nil {
			return err
		}
		return fn(g)
	})
}

// forkLocked checks a guest now, and again in a task that then runs under the guest's lock.
func (r *request) forkLocked(k *kind, taskType string, check func(*guest) error, run func(*proc, *guest) error) (any, error) {
	g, err := r.load(k, r.VMID)
	if err == nil {
		err = check(g)
	}
	if err != nil {
		return nil, err
	}
	return r.fork(taskType, strconv.Itoa(r.VMID), r.VMID, func(p *proc) error {
		return p.editGuest(k, r.VMID, func(g *guest) error {
			if err := check(g); err != nil {
				return err
			}
			return run(p, g)
		})
	})
}

func (p *proc) sortedGuests() []*guest {
	return slices.SortedFunc(maps.Values(p.knownGuests()), func(a, b *guest) int { return a.id - b.id })
}
