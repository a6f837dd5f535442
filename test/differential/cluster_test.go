package differential

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pvegate/pvegate/internal/pvesim"
	"github.com/pvegate/pvegate/test/rig"
)

// The callers. Each has one token.
const (
	root     = "root"     // may do anything
	alice    = "alice"    // has capmox's least privileges, on her pool, which holds the seeded guests
	bob      = "bob"      // may change any guest, but not read one
	cloner   = "cloner"   // may only clone
	outsider = "outsider" // may do anything, and never goes through pvegate
)

var everyone = []string{root, alice, bob, cloner, outsider}

func tokenID(who string) string {
	return map[string]string{root: "root@pam!root", alice: "alice@pve!capi", bob: "bob@pve!t", cloner: "cloner@pve!t", outsider: "root@pam!outsider"}[who]
}

const (
	containerImage = "local:vztmpl/debian.tar.zst"
	seededISO      = "old.iso"
	spareVolumes   = 2

	// lockScale stretches Proxmox's lock timeouts so far that only a script's skip, which is stretched too, reaches them.
	lockScale = 1000
)

// spareVolume is a disk that belongs to none of a script's guests, as a volume driver's does.
func spareVolume(n int) string { return fmt.Sprintf("local:9999/vm-9999-disk-%d.qcow2", n) }

func seededGuests() []*planned {
	return []*planned{
		{id: 200, storage: "local-lvm"},
		{id: 201, storage: "local-lvm", running: true},
		{id: 202, storage: "shared", running: true},
		{id: 300, storage: "local-lvm", container: true},
		{id: 301, storage: "local-lvm", container: true, running: true},
	}
}

// movingGuests are for the scripts on two nodes.
func movingGuests() []*planned {
	return []*planned{
		{id: 210, storage: "local-lvm"},
		{id: 211, storage: "local-lvm", running: true},
		{id: 212, storage: "shared"},
		{id: 310, storage: "local-lvm", container: true},
		{id: 220, storage: "shared", managed: true},
		{id: 221, storage: "shared", managed: true, running: true},
		{id: 320, storage: "shared", managed: true, running: true, container: true},
	}
}

func templates() []*planned {
	return []*planned{
		{id: 9010, storage: "local-lvm"},
		{id: 9011, storage: "shared"},
		{id: 9012, storage: "local-lvm", container: true},
		{id: 9013, storage: "shared", container: true},
	}
}

func (g *planned) seed() pvesim.Guest {
	disk := map[bool]string{false: "scsi0", true: "rootfs"}[g.container]
	return pvesim.Guest{VMID: g.id, Container: g.container, Running: g.running, Pool: alice, Config: map[string]string{disk: g.storage + ":1"}}
}

// clusterConfig describes a cluster in which work takes no time unless a script holds it. It has workers to
// spare, as three calls that wait for a lock would otherwise keep the next from arriving at all.
func clusterConfig() pvesim.Config {
	real, t := pvesim.Real().Scaled(lockScale), pvesim.Fast().Scaled(0)
	t.StorageLockTimeout, t.ConfigLockTimeout, t.CloneLockTimeout = real.StorageLockTimeout, real.ConfigLockTimeout, real.CloneLockTimeout
	t.SharedLockPoll, t.RelayTimeout, t.IdleTimeout = time.Millisecond, time.Hour, time.Hour
	return pvesim.Config{Nodes: []string{"pve1", "pve2"}, Timings: t, Workers: 64, Journal: true}
}

// populate adds all that a script expects, except template 9000, and returns each caller's token.
func populate(sim *pvesim.Sim) map[string]pvesim.Token {
	tokens := map[string]pvesim.Token{root: sim.RootToken(), alice: sim.PoolToken(alice)}
	for _, who := range []string{bob, cloner, outsider} {
		tokens[who] = sim.AddToken(tokenID(who), false)
	}
	for user, privileges := range map[string]string{
		"cloner@pve": "VM.Clone VM.Allocate Datastore.AllocateSpace SDN.Use",
		"bob@pve": "VM.Clone VM.Allocate VM.PowerMgmt VM.Snapshot VM.Config.Disk VM.Config.CDROM VM.Config.Memory VM.Config.Network " +
			"Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate SDN.Use Sys.Audit",
	} {
		for privilege := range strings.FieldsSeq(privileges) {
			sim.Grant(user, "/", privilege, true)
		}
	}

	for _, g := range seededGuests() {
		sim.AddGuest(g.seed())
	}
	for _, g := range slices.Concat(movingGuests(), templates()) {
		guest := g.seed()
		guest.Name = fmt.Sprint("guest", g.id) // pvegate follows only a guest that it can tell from another.
		if g.id > rig.Template {
			guest.Template, guest.Pool = true, pvesim.TemplatePool
		}
		if sim.AddGuest(guest); g.managed {
			sim.Manage(g.id)
		}
	}
	sim.AddGuest(pvesim.Guest{VMID: 9001, Name: "template", Container: true, Template: true, Pool: pvesim.TemplatePool, Config: map[string]string{"rootfs": "local-lvm:1"}})
	spares := map[string]string{}
	for n := range spareVolumes {
		spares[fmt.Sprint("scsi", n)] = "local:1"
	}
	sim.AddGuest(pvesim.Guest{VMID: 9999, Config: spares})
	sim.AddFile("pve1", containerImage, 1<<20)
	sim.AddFile("pve1", "local:iso/"+seededISO, 1<<20)
	return tokens
}

// hold sets up one of a script's holds.
func hold(sim *pvesim.Sim, what, subject string) (release func()) {
	switch what {
	case "allocations":
		return sim.HoldAllocations(subject)
	case "copies":
		return sim.HoldCopies(subject)
	case "work":
		return sim.HoldWork(subject)
	case "handovers":
		return sim.HoldHandovers()
	case "ha":
		return map[string]func() func(){"manager": sim.HoldHA, "nodes": sim.HoldHAWork}[subject]()
	case "storage":
		if sim.StorageStats("pve1", subject).Locked { // by an earlier hold, which would never let go
			return func() {}
		}
		return sim.HoldLock("pve1", subject)
	case "guest":
		id, _ := strconv.Atoi(subject)
		if g, exists := sim.Guest(id); !exists || g.Config["lock"] != "" {
			return func() {}
		}
		sim.SetOption(id, "lock", "backup")
		return func() { sim.SetOption(id, "lock", "") }
	}
	panic("a script cannot hold " + what)
}

// state describes each guest and file, under the name that step.subjects gives it. It leaves out
// what is drawn at random or named by the time.
func state(sim *pvesim.Sim) map[string][]string {
	out := map[string][]string{}
	add := func(vmid int, words ...any) {
		id := strconv.Itoa(vmid)
		out[id] = append(out[id], strings.TrimSpace(fmt.Sprintln(words...)))
	}
	addConfig := func(vmid int, name string, config map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(config)) {
			if !slices.Contains([]string{"net0", "smbios1", "vmgenid", "meta", "snaptime"}, key) {
				value, _, _ := strings.Cut(config[key], ",media=cdrom") // An ISO's size is noted there, and means nothing.
				add(vmid, name, key, value)
			}
		}
	}
	for _, g := range sim.Guests() {
		add(g.VMID, "running:", g.Running, "on:", g.Node, "pool:", g.Pool, "HA:", sim.HAState(g.VMID))
		addConfig(g.VMID, "config", g.Config)
		for _, name := range g.Snapshots {
			config, _ := sim.Snapshot(g.VMID, name)
			addConfig(g.VMID, "snapshot "+name, config)
		}
	}
	for _, vmid := range sim.FirewallIDs() {
		add(vmid, "firewall", sim.Firewall(vmid))
	}
	for _, v := range sim.Volumes() {
		switch {
		case v.Content == "backup":
		case v.VMID != 0:
			add(v.VMID, "volume", v.ID, v.Size, v.Node)
		default:
			out[path.Base(v.ID)] = []string{fmt.Sprintf("%d bytes with SHA-256 %.8q", v.Size, v.SHA256)}
		}
	}
	return out
}
