package pvesim

import (
	"slices"
	"strings"
)

const remoteMigrateParams = "target-endpoint! target-storage! target-bridge! target-vmid:vmid online:bool delete:bool bwlimit:number "

// remoteMigrate sends a guest to another cluster. That cluster is not simulated: nothing is
// dialled, and it accepts whatever it is sent.
func (k *kind) remoteMigrate(r *request) (any, error) {
	g, err := r.loadUnlocked(k, r.VMID)
	if err != nil {
		return nil, err
	}
	if r.configured(k, g.id) != nil {
		return nil, badParam("vmid", "cannot remote-migrate %s that is configured for HA", k.noun)
	}
	if k == qemu && r.checkNotReplicated(g.id) != nil {
		return nil, die("cannot remote-migrate replicated VM")
	}
	if _, err := r.loadToMigrate(k); err != nil {
		return nil, err
	}
	if slices.Contains(splitList(r.Params["target-storage"]), "1") {
		return nil, die("remote migration requires explicit storage mapping!")
	}
	m, host := r.newMigration(k), props(strings.Split(r.Params["target-endpoint"], ",")).get("host")
	return m.start(r.proc, func() error { return m.moveAway(host, r.on("delete")) })
}

// moveAway leaves the guest stopped and locked, unless it deletes it. That frees the
// VMID, but unlike a destroy keeps its ACL and its firewall.
func (m *migration) moveAway(host string, remove bool) error {
	g := m.guest
	if err := m.checkGuest(); err != nil {
		return err
	}
	m.note("starting migration of %s %d to node 'remote' (%s)", g.noun, g.id, host)
	if err := m.save(g, "lock", "migrate"); err != nil {
		return err
	}
	err := m.mainStep(m.timings.Load().Copy)
	if err == nil && g.running() {
		err = m.switchPower(g, false, 0)
	}
	if err != nil {
		m.note("aborting phase 1 - cleanup resources")
		m.unlockConfig(g)
		return asSignal(err)
	}
	if !remove {
		return nil
	}
	switch err := m.freeDisks(g); {
	case err == nil:
		m.removeGuest(g)
	case m.kind == qemu:
		m.logf("Failed to remove source VM - %v", err)
	default:
		m.problem("%v", err)
	}
	return nil
}
