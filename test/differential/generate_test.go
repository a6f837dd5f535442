package differential

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// planned is a guest as it will be if the script's calls so far succeed.
type planned struct {
	id                 int
	container, running bool
	storage            string
	// node is empty for pve1. managed means that it is under HA.
	node    string
	managed bool
	// maker is set until the round in which the guest is made has ended.
	maker     string
	disks     int
	snapshots []string
}

func (g *planned) on() string { return cmp.Or(g.node, "pve1") }

func (g *planned) path() string {
	if g.container {
		return fmt.Sprint(g.on(), "/lxc/", g.id)
	}
	return fmt.Sprint(g.on(), "/qemu/", g.id)
}

// generator draws scripts in rounds. Each sets up an obstacle, and makes a few calls, most of them on one guest.
// The calls mostly suit that guest's planned state. Whether Proxmox accepts them is for the direct run to find out.
type generator struct {
	*rand.Rand
	script   script
	callers  []string
	guests   []*planned
	focus    *planned
	twoNodes bool
}

func generate(seed uint64) script {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), guests: seededGuests(), twoNodes: onTwoNodes(seed)}
	if g.twoNodes {
		g.guests = movingGuests()
	}
	g.callers = []string{root, alice, bob}
	g.Shuffle(len(g.callers), func(i, j int) { g.callers[i], g.callers[j] = g.callers[j], g.callers[i] })
	g.callers = g.callers[:2+g.IntN(2)]
	for _, who := range g.callers {
		g.line("%s is %s", who, pick(g, slices.Sorted(maps.Keys(programs))...))
	}
	for range 3 {
		g.round()
	}
	return g.script
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

// choice is something that may be drawn, as often as its weight says.
type choice struct {
	weight int
	add    func()
}

func (g *generator) choose(choices ...choice) {
	var lots []func()
	for _, c := range choices {
		lots = append(lots, slices.Repeat([]func(){c.add}, c.weight)...)
	}
	pick(g, lots...)()
}

// serial is a number that no other step has, for IDs, names and values.
func (g *generator) serial() int { return 500 + len(g.script) }

func (g *generator) storage() string { return pick(g, "local-lvm", "local-lvm", "shared") }

func (g *generator) line(format string, args ...any) {
	g.script = append(g.script, parse(fmt.Sprintf(format, args...))...)
}

func (g *generator) round() {
	if g.focus == nil || g.chance(60) {
		g.focus = pick(g, g.guests...)
	}
	g.obstacle()
	calls := 3 + g.IntN(4)
	skipAfter := g.IntN(2 * calls)
	for i := range calls {
		g.anyCall()
		if i == skipAfter {
			g.line("skip %d", pick(g, 2, 11, 11))
		}
	}
	g.line("rest")
	if g.chance(50) {
		g.line("%s WATCH", pick(g, g.callers...))
	}
	for _, guest := range g.guests {
		guest.maker = ""
	}
}

func (g *generator) obstacle() {
	if g.twoNodes && (g.focus.managed || g.chance(35)) {
		g.obstacleToMoves()
		return
	}
	storage := pick(g, g.focus.storage, g.focus.storage, g.storage())
	occupy := func(who, hold string) {
		g.line("hold %s %s", hold, storage)
		g.line("%s POST pve1/qemu/9000/clone newid=%d&full=1&storage=%s%s", who, g.serial(), storage, poolOf(who))
	}
	g.choose(
		choice{8, func() { occupy(pick(g, g.callers[0], cloner), "allocations") }},
		choice{1, func() { occupy(outsider, "allocations") }},
		choice{1, func() { occupy(g.callers[0], "copies") }},
		choice{2, func() { g.line("hold storage %s", pick(g, storage, "local")) }},
		choice{3, func() { g.line("hold guest %d", g.focus.id) }},
		choice{1, func() { g.line("hold work vzdump\noutsider POST %s/vzdump vmid=%d", g.focus.on(), g.focus.id) }},
		choice{3, func() { g.line("hold work %s", pick(g, "", "", "qmshutdown", "qmshutdown", "qmstart", "imgcopy")) }},
		choice{1, func() {}},
	)
}

// poolOf puts alice's guests in her pool, the only place where she may make any.
func poolOf(who string) string {
	if who == alice {
		return "&pool=" + alice
	}
	return ""
}

// reader stands in for bob where a call needs to read its guest.
func reader(who string) string {
	if who == bob {
		return root
	}
	return who
}

// call adds a call, and sometimes spoils it. It reports whether the call is still as it was meant.
func (g *generator) call(who, verb, path, form string) (valid bool) {
	s := step{who, verb, path, form, pick(g, "", "", "", "", awaited, awaited, awaited, hangsUp)}
	flaw := pick(g, "colour=red", "digest=stale")
	switch {
	case verb == "UPLOAD" || verb == "ATTACH":
	case g.chance(4) && s.makes() == "":
		s.target = strings.Replace(path, "pve1", "pve2", 1)
	case g.chance(25) && s.isDestroy():
		s.form = pick(g, "purge=banana", flaw)
	case g.chance(15) && s.isStop():
		s.form = pick(g, "timeout=soon", flaw)
	case g.chance(5):
		s.form = strings.TrimPrefix(form+"&"+flaw, "&")
	case g.chance(2):
		s.who = cloner
	}
	g.script = append(g.script, s)
	return s.who == who && s.target == path && s.form == form
}

func (g *generator) anyCall() {
	if g.chance(15) {
		g.focus = pick(g, g.guests...)
	}
	guest, who := g.focus, pick(g, g.callers...)
	if guest.maker != "" && g.chance(85) {
		who = guest.maker
	}
	if g.twoNodes && (guest.managed || g.chance(35)) {
		g.callOnTwoNodes(who, guest)
		return
	}
	g.choose(
		choice{5, func() { g.makeGuest(who, g.serial()) }},
		choice{10, func() { g.power(who, guest) }},
		choice{3, func() { g.configure(who, guest, fmt.Sprint("memory=", g.serial())) }},
		choice{1, func() { g.configure(who, guest, fmt.Sprint("protection=", g.IntN(2))) }},
		choice{2, func() { g.attach(who, guest) }},
		choice{4, func() { g.changeDisks(who, guest) }},
		choice{3, func() { g.snapshot(who, guest) }},
		choice{4, func() { g.destroy(who, guest) }},
		choice{3, func() { g.firewall(who, guest) }},
		choice{3, func() { g.file(who, guest) }},
		choice{2, func() { g.call(reader(who), "GET", guest.path()+pick(g, "/config", "/status/current"), "") }},
		choice{1, func() { g.call(root, "PUT", "pve1/qemu/9000/config", fmt.Sprint("tags=t", g.serial())) }},
	)
}

func (g *generator) makeGuest(who string, id int) {
	guest := &planned{id: id, container: g.chance(25), storage: g.storage(), maker: who}
	source, create := "pve1/qemu/9000", fmt.Sprintf("scsi0=%s:1", guest.storage)
	if guest.container {
		source, create = "pve1/lxc/9001", fmt.Sprintf("ostemplate=%s&rootfs=%s:1", containerImage, guest.storage)
	} else if g.chance(40) {
		create += "&cdrom=local:iso/" + g.iso()
	}
	if !guest.container && !g.focus.container && g.chance(25) {
		source, guest.node = g.focus.path(), g.focus.node
	}
	path, form := source+"/clone", fmt.Sprintf("newid=%d&full=1&storage=%s", id, guest.storage)
	switch roll := g.IntN(4); {
	case roll == 0:
		path, form = source[:strings.LastIndex(source, "/")], fmt.Sprintf("vmid=%d&%s", id, create)
	case roll == 1 && strings.Contains(source, "/900"):
		guest.storage, form = "local-lvm", fmt.Sprint("newid=", id)
	}
	if g.call(who, "POST", path, form+poolOf(who)) {
		g.guests = append(g.guests, guest)
		g.focus = pick(g, guest, guest, g.focus)
	}
}

func (g *generator) power(who string, guest *planned) {
	action, form := "start", ""
	if guest.running == g.chance(75) {
		action = pick(g, "stop", "stop", "shutdown")
	}
	if action == "stop" && g.chance(30) {
		form = "overrule-shutdown=1"
	}
	if g.call(who, "POST", guest.path()+"/status/"+action, form) {
		guest.running = action == "start"
	}
}

func (g *generator) configure(who string, guest *planned, form string) {
	method := pick(g, "PUT", "POST")
	if guest.container {
		method = "PUT"
	}
	g.call(who, method, guest.path()+"/config", form)
}

// attach has one or two callers reach for the same slot, as the replicas of a volume driver do.
func (g *generator) attach(who string, guest *planned) {
	guest.disks++
	for writer := range 1 + g.IntN(2) {
		form := fmt.Sprintf("mp%d=%s:1", guest.disks, g.storage())
		if !guest.container {
			form = fmt.Sprintf("scsi%d=%s", guest.disks, pick(g, g.storage()+":1", spareVolume(writer)))
		}
		g.call(reader(who), "ATTACH", guest.path(), form)
		who = pick(g, g.callers...)
	}
}

func (g *generator) changeDisks(who string, guest *planned) {
	disk, slot, move := "scsi0", "scsi", "/move_disk disk"
	if guest.container {
		disk, slot, move = "rootfs", "mp", "/move_volume volume"
	}
	switch roll := g.IntN(6); {
	case roll == 0:
		g.call(who, "PUT", guest.path()+"/resize", "size=%2B1G&disk="+disk)
	case roll == 1:
		g.call(who, "PUT", guest.path()+"/resize", fmt.Sprintf("size=%dG&disk=%s", g.serial(), disk))
	case roll == 2 && guest.disks > 0:
		g.configure(who, guest, "delete="+pick(g, "unused0", fmt.Sprint(slot, guest.disks), fmt.Sprint(slot, guest.disks)))
	case roll <= 3:
		guest.disks++
		g.configure(who, guest, fmt.Sprintf("%s%d=%s:1", slot, guest.disks, g.storage()))
	default:
		call, key, _ := strings.Cut(move, " ")
		to := map[string]string{"local-lvm": "shared", "shared": "local-lvm"}[guest.storage]
		if g.call(who, "POST", guest.path()+call, fmt.Sprintf("%s=%s&storage=%s&delete=1", key, disk, to)) {
			guest.storage = to
		}
	}
}

// snapshot never deletes one that holds memory. If that times out, Proxmox leaves the guest locked for good.
func (g *generator) snapshot(who string, guest *planned) {
	name := fmt.Sprint("s", g.serial())
	switch {
	case len(guest.snapshots) > 0 && g.chance(30):
		g.call(who, "DELETE", guest.path()+"/snapshot/"+guest.snapshots[0], "")
		guest.snapshots = guest.snapshots[1:]
	case len(guest.snapshots) > 0 && g.chance(40):
		g.call(who, "POST", guest.path()+"/snapshot/"+guest.snapshots[0]+"/rollback", "")
		guest.running = false
	case !guest.container && g.chance(50):
		g.call(who, "POST", guest.path()+"/snapshot", "vmstate=1&snapname="+name)
	default:
		g.call(who, "POST", guest.path()+"/snapshot", "snapname="+name)
		guest.snapshots = append(guest.snapshots, name)
	}
}

// destroy may go on to make another guest with the same ID, as Terraform does when it replaces one.
func (g *generator) destroy(who string, guest *planned) {
	if !g.call(who, "DELETE", guest.path(), pick(g, "", "purge=1")) || guest.running || len(g.guests) == 1 {
		return
	}
	g.guests = slices.DeleteFunc(g.guests, func(other *planned) bool { return other == guest })
	g.focus = pick(g, guest, pick(g, g.guests...))
	// On two nodes many destroys are refused. A client that adopts would then be kept from the guest that it failed to replace.
	risksItsGuest := g.twoNodes && programs[g.script.programOf(who)].adopts
	if (guest.maker == "" || guest.maker == who) && !risksItsGuest && g.chance(30) {
		g.focus = pick(g, g.guests...)
		g.makeGuest(who, guest.id)
	}
}

func (g *generator) firewall(who string, guest *planned) {
	at := guest.path() + "/firewall/"
	g.choose(
		choice{2, func() { g.call(who, "PUT", at+"options", fmt.Sprint("enable=", g.IntN(2))) }},
		choice{2, func() { g.call(who, "POST", at+"rules", fmt.Sprint("type=in&action=ACCEPT&dport=", g.serial())) }},
		choice{1, func() { g.call(who, "POST", at+"aliases", fmt.Sprintf("name=a%d&cidr=10.0.0.1", g.serial())) }},
		choice{1, func() { g.call(who, "POST", at+"ipset", fmt.Sprint("name=set", g.serial())) }},
	)
}

func (g *generator) iso() string { return pick(g, seededISO, seededISO, "new.iso") }

// file makes one or two calls about one ISO.
func (g *generator) file(who string, guest *planned) {
	name := g.iso()
	for range 1 + g.IntN(2) {
		switch roll := g.IntN(7); {
		case roll < 2 && !guest.container:
			g.configure(who, guest, "cdrom=local:iso/"+name)
		case roll < 4:
			g.call(who, "DELETE", "pve1/storage/local/content/local:iso/"+name, "")
		case roll < 6:
			g.call(who, "UPLOAD", name, fmt.Sprint("content", g.serial()))
		default:
			g.call(root, "POST", "pve1/storage/local/download-url", fmt.Sprintf("content=iso&filename=%s&url=https://example.test/%d", name, g.serial()))
		}
	}
}
